//! Replaces a connection that has ended, after a delay that outlasts a restart.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use nightjar_outbox::{Channels, HealthState, NewMessage, messages};
use nightjar_store::{Backoff, Result, Timestamp};

use crate::{Trouble, link::Link, platforms::Platform};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(60));
/// The end of a connection that lasted this long is no failure, and the next one opens at once.
const STEADY: Duration = Duration::from_secs(30);

#[derive(Default, sqlx::FromRow)]
struct Reconnect {
    failures: u32,
    not_before: Timestamp,
    needs_login: bool,
    detail: String,
}

pub(crate) async fn keep_listening(platform: Arc<dyn Platform>, channels: Channels) {
    let link = platform.link();
    let mut next = Reconnect::default();
    if let Ok(Some(stored)) = load(link).await {
        next = stored;
        show(link, &next);
        link.state().backing_off = true;
    }
    loop {
        link.db.clock().sleep_until(link.retry_wait, next.not_before).await;
        let began = link.db.clock().now();
        let trouble = match AssertUnwindSafe(platform.listen()).catch_unwind().await {
            Ok(Err(trouble)) => trouble,
            Err(_) => Trouble::Unanswered("its connection crashed".into()),
        };
        let now = link.db.clock().now();
        let was_steady = link.state().connected_since.take().is_some_and(|since| now.since(since) >= STEADY);
        next = after(&trouble, if was_steady { 0 } else { next.failures + 1 }, began, now);
        match trouble {
            // Slack and Discord both ask for a new connection every few hours.
            Trouble::Closed if was_steady => {
                link.state().health.state = HealthState::Connecting;
                continue;
            }
            Trouble::Deaf => link.state().deaf_since = Some(now),
            _ => {}
        }
        show(link, &next);
        if let Err(error) = store(link, &next, &channels).await {
            tracing::error!(%error, "the state of {} could not be stored", link.name);
        }
    }
}

/// The backoff is from start to start, so an attempt that hung has already done its waiting.
fn after(trouble: &Trouble, failures: u32, began: Timestamp, now: Timestamp) -> Reconnect {
    let asked = if let Trouble::Limited(Some(delay)) = trouble { *delay } else { Duration::ZERO };
    let not_before = (began + RETRY.after(failures)).max(now + asked);
    let needs_login = matches!(trouble, Trouble::Login(_));
    Reconnect { failures, not_before, needs_login, detail: trouble.to_string() }
}

fn show(link: &Link, reconnect: &Reconnect) {
    let health = &mut link.state().health;
    if health.detail.as_ref() != Some(&reconnect.detail) {
        tracing::warn!(trouble = reconnect.detail, "{}", link.name);
    }
    health.state = if reconnect.needs_login { HealthState::NeedsLogin } else { HealthState::Degraded };
    health.detail = Some(reconnect.detail.clone());
}

async fn load(link: &Link) -> Result<Option<Reconnect>> {
    let query = sqlx::query_as("SELECT * FROM reconnects WHERE channel = ? AND credentials = ?");
    Ok(query.bind(link.name).bind(&link.credentials).fetch_optional(&mut *link.db.read().await?).await?)
}

async fn store(link: &Link, reconnect: &Reconnect, channels: &Channels) -> Result<()> {
    let Reconnect { failures, not_before, needs_login, detail } = reconnect;
    link.state().backing_off = true;
    let mut tx = link.db.write().await?;
    let query = sqlx::query(
        "REPLACE INTO reconnects (channel, credentials, failures, not_before, needs_login, detail)
         VALUES (?, ?, ?, ?, ?, ?)",
    );
    let query = query.bind(link.name).bind(&link.credentials).bind(failures).bind(not_before);
    query.bind(needs_login).bind(detail).execute(tx.conn()).await?;
    if *needs_login {
        let text = format!("I need a new login on {}: {detail}.", link.name);
        let notice = NewMessage::notice(channels.route_other_than(link.name), text);
        messages::queue_once(&mut tx, format!("login:{}:{}", link.name, link.credentials), notice).await?;
    }
    tx.commit().await
}
