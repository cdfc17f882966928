//! The poll loop: commit, then advance. teloxide's own loop advances first, and would lose messages.

use std::time::Duration;

use nightjar_outbox::HealthState;
use nightjar_store::Backoff;
use teloxide::{ApiError, RequestError, requests::Requester, types::AllowedUpdate};

use super::{Telegram, send::describe};

const LONG_POLL_SECONDS: u32 = 50;
const STALL_LIMIT: Duration = Duration::from_secs(LONG_POLL_SECONDS as u64 + 15);
const RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));

/// The purpose of the wait after which a poll counts as stalled.
pub const STALL_WAIT: &str = "telegram stall";
/// The purpose of the wait after a poll has failed.
pub const RETRY_WAIT: &str = "telegram retry";

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error("Telegram did not answer a poll")]
    Stalled,
    #[error("Telegram refused the token. Get a new one from @BotFather")]
    TokenRefused,
    #[error("another program is polling with this token. Stop it")]
    OtherPoller,
    #[error("a webhook was set for this token; removing it")]
    Webhook,
    #[error("{}", describe(.0))]
    Request(RequestError),
    #[error("{0}")]
    Store(#[from] nightjar_store::Error),
}

impl From<RequestError> for Trouble {
    fn from(error: RequestError) -> Self {
        match &error {
            RequestError::Api(ApiError::InvalidToken) => Self::TokenRefused,
            RequestError::Api(ApiError::TerminatedByOtherGetUpdates) => Self::OtherPoller,
            RequestError::Api(ApiError::CantGetUpdates) => Self::Webhook,
            RequestError::Api(ApiError::Unknown(text)) => match text.split(':').next() {
                Some("Unauthorized") => Self::TokenRefused,
                Some("Conflict") if text.contains("webhook") => Self::Webhook,
                Some("Conflict") => Self::OtherPoller,
                _ => Self::Request(error),
            },
            _ => Self::Request(error),
        }
    }
}

impl Telegram {
    pub async fn listen(&self) {
        tokio::join!(self.poll_for_ever(), self.learn_name());
    }

    async fn poll_for_ever(&self) {
        // No offset is stored: Telegram repeats what was not confirmed, and source keys drop the repeats.
        let (mut offset, mut failures) = (None, 0);
        loop {
            // Until one has succeeded a poll does not wait, so that health is known at once.
            let waits = self.health_mut().state == HealthState::Connected;
            match self.poll(&mut offset, waits).await {
                Ok(()) => {
                    self.set_health(HealthState::Connected, None);
                    // A rival poller ends only polls that wait, so only they show that the trouble is over.
                    failures = if waits { 0 } else { failures };
                }
                Err(trouble) => {
                    failures += 1;
                    self.recover_from(trouble, failures).await;
                }
            }
        }
    }

    async fn poll(&self, offset: &mut Option<i32>, waits: bool) -> Result<(), Trouble> {
        let mut request = self.poller.get_updates();
        request.offset = *offset;
        request.timeout = Some(if waits { LONG_POLL_SECONDS } else { 0 });
        // Left out, Telegram would keep what the token's previous program asked for.
        request.allowed_updates =
            Some(vec![AllowedUpdate::Message, AllowedUpdate::EditedMessage, AllowedUpdate::CallbackQuery]);
        let answer = self.db.clock().within(STALL_WAIT, STALL_LIMIT, request.into_future()).await;
        let updates = answer.ok_or(Trouble::Stalled)??;
        let next = updates.last().map(|update| update.id.as_offset());
        self.receive(updates).await?;
        // A crash before the next poll only makes Telegram repeat what is already stored.
        *offset = next;
        Ok(())
    }

    async fn recover_from(&self, trouble: Trouble, failures: u32) {
        let state =
            if matches!(trouble, Trouble::TokenRefused) { HealthState::NeedsLogin } else { HealthState::Degraded };
        self.set_health(state, Some(trouble.to_string()));
        let delay = match trouble {
            Trouble::Stalled => return,
            Trouble::Request(RequestError::RetryAfter(delay)) => delay.duration(),
            Trouble::Webhook => {
                // This keeps the pending updates. If it fails, the next poll meets the webhook again.
                let _ = self.sender.delete_webhook().await;
                RETRY.after(failures)
            }
            _ => RETRY.after(failures),
        };
        self.db.clock().sleep(RETRY_WAIT, delay).await;
    }

    fn set_health(&self, state: HealthState, detail: Option<String>) {
        let mut health = self.health_mut();
        match &detail {
            Some(trouble) if health.detail != detail => tracing::warn!(trouble, "telegram"),
            None if health.state != state => tracing::info!("telegram is connected"),
            _ => {}
        }
        (health.state, health.detail) = (state, detail);
    }

    async fn learn_name(&self) {
        for failures in 1.. {
            if let Ok(me) = self.sender.get_me().await {
                self.health_mut().identity = me.user.username;
                return;
            }
            self.db.clock().sleep("telegram name", RETRY.after(failures)).await;
        }
    }
}
