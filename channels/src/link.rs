//! What is known about one platform: its owner, the chat with them, and how the connection fares.

use std::sync::{Mutex, MutexGuard, PoisonError};

use nightjar_outbox::{Health, HealthState};
use nightjar_store::{ChannelName, Db, Result, Route, Secret, Timestamp, Tx};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Identity, Trouble, UserId, owner::Owner};

/// Of one reading of a chat's history. Months of heavy use take fewer.
const MOST_PAGES: usize = 500;

pub(crate) struct Link {
    pub db: Db,
    pub name: ChannelName,
    pub owner: Owner,
    /// Tells these tokens from others, without holding them.
    pub credentials: String,
    /// The purpose of the wait before the next connection.
    pub retry_wait: &'static str,
    pub started: Timestamp,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub health: Health,
    /// The private chat with the owner, on a platform that gives it an id of its own.
    pub chat: Option<String>,
    pub connected_since: Option<Timestamp>,
    /// When the last connection was found to be deaf, until another has taken its place.
    pub deaf_since: Option<Timestamp>,
    /// There is a row in `reconnects`.
    pub backing_off: bool,
}

impl Link {
    pub async fn load(
        db: Db,
        name: ChannelName,
        owner: Option<UserId>,
        tokens: &[&Secret],
        retry_wait: &'static str,
    ) -> Result<Self> {
        let owner = Owner::load(&db, name, owner).await?;
        let chat = sqlx::query_scalar("SELECT chat FROM owner_chats WHERE channel = ? AND user_id = ?");
        let chat = chat.bind(name).bind(owner.id()).fetch_optional(&mut *db.read().await?).await?;
        let digest = tokens.iter().fold(Sha256::new(), |digest, token| digest.chain_update(token.expose()));
        let credentials = hex::encode(&digest.finalize()[..8]);
        let state = Mutex::new(State { chat, ..State::default() });
        Ok(Self { started: db.clock().now(), db, name, owner, credentials, retry_wait, state })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self) -> Health {
        let (health, code) = (self.state().health.clone(), self.owner.pairing_code());
        Health { pairing_code: code.map(Into::into), invite_link: code.and(health.invite_link), ..health }
    }

    pub fn identified(&self, identity: Identity) {
        let health = &mut self.state().health;
        (health.identity, health.invite_link) = (Some(identity.name), identity.invite_link);
    }

    pub fn owner_route(&self) -> Option<Route> {
        self.state().chat.as_ref().map(|chat| Route::new(self.name, chat))
    }

    /// Call when real traffic has shown that messages get through.
    pub async fn connected(&self) -> Result<()> {
        if self.state().backing_off {
            let mut tx = self.db.write().await?;
            sqlx::query("DELETE FROM reconnects WHERE channel = ?").bind(self.name).execute(tx.conn()).await?;
            tx.commit().await?;
        }
        let mut state = self.state();
        if state.connected_since.is_none() {
            tracing::info!("{} is connected", self.name);
            let gap = |at: Timestamp| format!("a silent connection was replaced at {}", at.utc().format("%F %R UTC"));
            (state.health.state, state.health.detail) = (HealthState::Connected, state.deaf_since.take().map(gap));
            (state.connected_since, state.backing_off) = (Some(self.db.clock().now()), false);
        }
        Ok(())
    }

    /// The place in `chat` up to which nothing has been missed. A chat that is new to the Host is read from `start`:
    /// what is older was written to some other program.
    pub async fn cursor(&self, owner: &UserId, chat: &str, start: i64) -> Result<i64> {
        let stored = sqlx::query_scalar("SELECT cursor FROM owner_chats WHERE channel = ? AND chat = ?");
        let stored = stored.bind(self.name).bind(chat).fetch_optional(&mut *self.db.read().await?).await?;
        if stored.is_none() {
            let mut tx = self.db.write().await?;
            self.set_cursor(&mut tx, owner, chat, start).await?;
            tx.commit().await?;
        }
        self.state().chat = Some(chat.into());
        Ok(stored.unwrap_or(start))
    }

    /// The messages of every page from `place` on. A page names the place of the next, unless it is the last.
    pub async fn pages<P: Clone, F>(&self, mut place: P, page: impl Fn(P) -> F) -> Result<Vec<Value>, Trouble>
    where
        F: Future<Output = Result<(Vec<Value>, Option<P>), Trouble>>,
    {
        let mut messages = Vec::new();
        for _ in 0..MOST_PAGES {
            let (found, next) = loop {
                match page(place.clone()).await {
                    // A long catch-up that began again after each rate limit would never finish.
                    Err(Trouble::Limited(Some(delay))) if !delay.is_zero() => {
                        self.db.clock().sleep(self.retry_wait, delay).await
                    }
                    outcome => break outcome?,
                }
            };
            messages.extend(found);
            let Some(next) = next else { return Ok(messages) };
            place = next;
        }
        Err(Trouble::Refused(format!("the chat's history has more than {MOST_PAGES} pages")))
    }

    pub async fn set_cursor(&self, tx: &mut Tx, owner: &UserId, chat: &str, cursor: i64) -> Result<()> {
        let query = sqlx::query("REPLACE INTO owner_chats (channel, user_id, chat, cursor) VALUES (?, ?, ?, ?)");
        query.bind(self.name).bind(owner).bind(chat).bind(cursor).execute(tx.conn()).await?;
        Ok(())
    }
}
