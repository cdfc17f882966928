//! The daily caps. At one, a Run waits where it stands: for the owner to raise it, or for midnight.

use std::fmt;

use chrono::Days;
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardId, CardState, NewCard},
    messages,
};
use nightjar_store::{Conn, RECONFIGURED, Result, Timestamp, Tx, inbox};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Budget, Of,
    report::{date, start_of},
    spent,
};
use crate::{Agent, runner::Runner};

/// The purpose of the wait for the next day's allowance.
pub const CAP_WAIT: &str = "daily cap";

/// `[limits]`, each for one of the owner's days.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Schedules, webhooks, workers and their reports.
    pub unattended: Budget,
    /// Everything, answers to the owner included.
    pub total: Budget,
}

impl Default for Limits {
    fn default() -> Self {
        Self { unattended: Budget::dollars(5.0), total: Budget::UNLIMITED }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Daily cap on unattended work: {}; on everything: {}.", self.unattended, self.total)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(rename_all = "snake_case")]
enum Cap {
    Unattended,
    Total,
}

pub(crate) struct Reached {
    cap: Cap,
    usual: Budget,
    raises: u32,
    day: Timestamp,
    day_end: Timestamp,
}

impl Agent {
    pub(crate) async fn cap_reached(&self, conn: &mut Conn, attended: bool) -> Result<Option<Reached>> {
        let (limits, zone) = (self.settings.limits.get(), *self.settings.zone.get());
        let today = date(self.db.clock().now(), zone);
        let (day, day_end) = (start_of(today, zone), start_of(today + Days::new(1), zone));
        let unattended = (!attended).then_some((Cap::Unattended, limits.unattended, Of::UnattendedSince(day)));
        let caps = [(Cap::Total, limits.total, Of::Since(day))].into_iter().chain(unattended);
        for (cap, usual, calls) in caps.filter(|(_, usual, _)| *usual != Budget::UNLIMITED).collect::<Vec<_>>() {
            let spent = spent(conn, calls).await?;
            if !usual.is_reached(&spent) {
                continue;
            }
            let offers =
                sqlx::query_scalar("SELECT card_id FROM cap_cards WHERE cap = ? AND day = ?").bind(cap).bind(day);
            let (offers, mut raises): (Vec<CardId>, _) = (offers.fetch_all(&mut *conn).await?, 0);
            for card in offers {
                raises +=
                    u32::from(cards::get(conn, card).await?.is_some_and(|card| card.state == CardState::Answered));
            }
            if usual.raised(raises).is_reached(&spent) {
                return Ok(Some(Reached { cap, usual, raises, day, day_end }));
            }
        }
        Ok(None)
    }
}

impl Runner<'_> {
    /// If a cap is reached, waits until something has changed and returns `true`. Inputs join or displace the Run
    /// meanwhile as they always do, which is how the owner is still answered.
    pub async fn wait_at_cap(&mut self) -> Result<bool> {
        let (db, attended) = (&self.agent.db, self.run.answers_owner());
        if attended && self.agent.settings.limits.get().total == Budget::UNLIMITED {
            return Ok(false);
        }
        let [mut answers, mut arrivals, mut edits] =
            [cards::CHANGED, inbox::CHANGED, RECONFIGURED].map(|topic| db.watch(topic));
        let Some(reached) = self.agent.cap_reached(&mut *db.read().await?, attended).await? else { return Ok(false) };
        let (mut tx, inputs) = (db.write().await?, self.run.progress.inputs);
        self.offer_raise(&mut tx, &reached).await?;
        self.prepare_next_call(&mut tx).await?;
        self.commit(tx).await?;
        if self.run.outcome.is_none() && self.run.progress.inputs == inputs {
            tokio::select! {
                () = answers.changed() => {}
                () = arrivals.changed() => {}
                () = edits.changed() => {}
                () = db.clock().sleep_until(CAP_WAIT, reached.day_end) => {}
            }
        }
        self.context.catch_up(&mut *db.read().await?, self.session.id).await?;
        Ok(true)
    }

    async fn offer_raise(&self, tx: &mut Tx, reached: &Reached) -> Result<()> {
        let Reached { cap, usual, raises, day, day_end } = *reached;
        let (now, next) = (usual.raised(raises), usual.raised(raises + 1));
        let paused = match cap {
            Cap::Unattended => "Schedules and workers are paused until midnight. I still answer you",
            Cap::Total => "Everything is paused until midnight, answers to you too",
        };
        let text = format!(
            "Today's cap of {now} is reached. {paused}. You can raise it for today to {next}, or for good under \
             [limits] in config.toml."
        );
        let notice = |text: &str| NewMessage::notice(self.run.route.clone(), text);
        let key = format!("cap:{cap:?}:{}:{now}", day.0);
        let card = NewCard::notice(notice(&text), "Raise it", Answer::Text("Raise it".into()));
        if let Some(card) = cards::raise_once(tx, key.clone(), NewCard { expires_at: Some(day_end), ..card }).await? {
            let query = sqlx::query("INSERT INTO cap_cards VALUES (?, ?, ?)").bind(card).bind(cap).bind(day);
            query.execute(tx.conn()).await?;
        } else if self.run.answers_owner() {
            // The card may be in another chat, or long out of sight.
            let text = "Nothing is lost: I will answer once today's cap is raised, or after midnight.";
            messages::queue_once(tx, format!("{key}:{}", self.run.route), notice(text)).await?;
        }
        Ok(())
    }
}
