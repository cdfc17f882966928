//! The poll loop: commit, then advance. teloxide's own loop advances first, and would lose messages.

use std::{convert::Infallible, sync::PoisonError, time::Duration};

use nightjar_store::Backoff;
use teloxide::{
    payloads::{DeleteWebhook, GetUpdates},
    requests::Payload,
    types::AllowedUpdate,
};

use super::{Telegram, api, inbound::Update};
use crate::Trouble;

const LONG_POLL_SECONDS: u32 = 50;
const STALL_LIMIT: Duration = Duration::from_secs(LONG_POLL_SECONDS as u64 + 15);
const NAME_RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));

/// The purpose of the wait after which a poll counts as stalled.
pub const STALL_WAIT: &str = "telegram stall";
/// The purpose of the wait after a poll has failed.
pub const RETRY_WAIT: &str = "telegram retry";

impl Telegram {
    pub(super) async fn poll_for_ever(&self) -> Result<Infallible, Trouble> {
        // The first poll does not wait, so that health is known at once.
        self.poll(0).await?;
        self.link.connected().await?;
        loop {
            self.poll(LONG_POLL_SECONDS).await?;
        }
    }

    async fn poll(&self, seconds: u32) -> Result<(), Trouble> {
        let offset = || self.offset.lock().unwrap_or_else(PoisonError::into_inner);
        let mut request = GetUpdates::new();
        request.offset = *offset();
        request.timeout = Some(seconds);
        // Left out, Telegram would keep what the token's previous program asked for.
        request.allowed_updates =
            Some(vec![AllowedUpdate::Message, AllowedUpdate::EditedMessage, AllowedUpdate::CallbackQuery]);
        let polling = api::result(self.api.request(GetUpdates::NAME).json(&request));
        let answer = self.link.db.clock().within(STALL_WAIT, STALL_LIMIT, polling).await;
        let updates: Vec<Update> = match answer.ok_or(Trouble::Deaf)? {
            Err(Trouble::Refused(why)) if why.starts_with("Conflict") => return Err(self.conflict(&why).await),
            answer => answer?,
        };
        let next = updates.last().map(|update| update.update_id.saturating_add(1));
        self.receive(updates).await?;
        // A crash before the next poll only makes Telegram repeat what is already stored.
        *offset() = next;
        Ok(())
    }

    async fn conflict(&self, why: &str) -> Trouble {
        if !why.to_lowercase().contains("webhook") {
            return Trouble::Refused("another program is polling with this token. Stop it".into());
        }
        // This keeps the pending updates. If it fails, the next poll meets the webhook again.
        let _ = self.api.call(DeleteWebhook::new()).await;
        Trouble::Refused("a webhook was set for this token; removing it".into())
    }

    /// Beside the poll, which does not need it.
    pub(super) async fn learn_name(&self) -> Result<(), Trouble> {
        let mut failures = 0;
        while self.link.health().identity.is_none() {
            failures += 1;
            match self.api.identify().await {
                Ok(identity) => self.link.identified(identity),
                Err(_) => self.link.db.clock().sleep("telegram name", NAME_RETRY.after(failures)).await,
            }
        }
        Ok(())
    }
}
