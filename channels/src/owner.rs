//! Who the owner is on a platform, and how they prove it the first time.

use std::{
    collections::HashMap,
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use nightjar_outbox::{NewMessage, intake::OwnerMessage, messages};
use nightjar_store::{
    ChannelName, Db, Result, SessionId, Timestamp, Tx,
    inbox::{self, Body, NewInput},
};
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// Without the characters that are mistaken for one another.
const ALPHABET: &[u8] = b"23456789ABCDEFGHJKMNPQRSTUVWXYZ";
/// About 59 bits.
const CODE_LENGTH: usize = 12;
const GUESSES_PER_SENDER: u32 = 5;
const MOST_SENDERS: usize = 1000;
const GUESSING_PERIOD: Duration = Duration::from_secs(3600);

/// A platform's id of a person. In the configuration it is a number or a string.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, sqlx::Type)]
#[serde(from = "WrittenId")]
#[sqlx(transparent)]
pub struct UserId(pub String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the owner's user id, as a number or a string")]
enum WrittenId {
    Number(u64),
    Text(String),
}

impl From<WrittenId> for UserId {
    fn from(id: WrittenId) -> Self {
        match id {
            WrittenId::Number(number) => Self(number.to_string()),
            WrittenId::Text(text) => Self(text.trim().into()),
        }
    }
}

pub(crate) struct Owner {
    channel: ChannelName,
    id: OnceLock<UserId>,
    code: String,
    guesses: Mutex<Guesses>,
}

#[derive(Default)]
struct Guesses {
    since: Timestamp,
    by_sender: HashMap<UserId, u32>,
}

impl Owner {
    /// The configured owner, or else the one who paired earlier.
    pub async fn load(db: &Db, channel: ChannelName, configured: Option<UserId>) -> Result<Self> {
        let paired = sqlx::query_scalar("SELECT user_id FROM paired_owners WHERE channel = ?").bind(channel);
        let id = match configured {
            Some(id) => Some(id),
            None => paired.fetch_optional(&mut *db.read().await?).await?,
        };
        let code = (0..CODE_LENGTH).map(|_| char::from(ALPHABET[rand::random_range(0..ALPHABET.len())])).collect();
        Ok(Self { channel, id: id.map(OnceLock::from).unwrap_or_default(), code, guesses: Mutex::default() })
    }

    pub fn id(&self) -> Option<&UserId> {
        self.id.get()
    }

    pub fn is(&self, user: &UserId) -> bool {
        self.id() == Some(user)
    }

    pub fn pairing_code(&self) -> Option<&str> {
        self.id().is_none().then_some(&self.code)
    }

    /// Whether a stranger's message is the code. A stranger gets no other answer.
    pub fn is_proved_by(&self, sender: &UserId, text: &str, now: Timestamp) -> bool {
        // A `t.me` link sends the code after "/start".
        let guess = text.trim_start_matches("/start").trim().to_ascii_uppercase();
        let plausible = self.id().is_none() && guess.len() == CODE_LENGTH;
        plausible && self.may_guess(sender, now) && bool::from(guess.as_bytes().ct_eq(self.code.as_bytes()))
    }

    /// Commits `tx`, with the sender of `message` as the owner.
    pub async fn pair(&self, mut tx: Tx, sender: UserId, message: OwnerMessage) -> Result<()> {
        let pair = sqlx::query("INSERT INTO paired_owners (channel, user_id, paired_at) VALUES (?, ?, ?)");
        pair.bind(self.channel).bind(&sender).bind(tx.now()).execute(tx.conn()).await?;
        // Under the message's own key, so that a redelivery after a crash is not taken for chat.
        let note = NewInput::note(SessionId::BOT, Body::text(format!("The owner has connected {}.", self.channel)));
        inbox::push(&mut tx, NewInput { source_key: Some(message.source_key), ..note }).await?;
        let notice = NewMessage::notice(message.route, "Paired. From now on I listen only to you.");
        messages::queue(&mut tx, notice).await?;
        tx.commit().await?;
        let _ = self.id.set(sender);
        Ok(())
    }

    fn may_guess(&self, sender: &UserId, now: Timestamp) -> bool {
        let mut guesses = self.guesses.lock().unwrap_or_else(PoisonError::into_inner);
        if now.since(guesses.since) >= GUESSING_PERIOD {
            *guesses = Guesses { since: now, ..Guesses::default() };
        }
        if guesses.by_sender.len() >= MOST_SENDERS {
            return false;
        }
        let count = guesses.by_sender.entry(sender.clone()).or_default();
        *count = count.saturating_add(1);
        *count <= GUESSES_PER_SENDER
    }
}
