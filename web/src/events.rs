//! The event stream. It is read from the database, so a client that resumes misses nothing.

use axum::{
    Extension,
    extract::{Query, State},
    http::{HeaderMap, HeaderName, StatusCode},
    response::{
        IntoResponse, Sse,
        sse::{self, KeepAlive},
    },
};
use futures_util::{FutureExt, StreamExt, future::select_all, stream};
use nightjar_agent::{Outcome, runs};
use nightjar_outbox::{cards, deliveries};
use nightjar_store::{Conn, Db, Result, Route, SessionId, Topic, Watch, inbox, transcript};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use utoipa::ToSchema;

use crate::{
    App,
    auth::Caller,
    devices,
    error::ApiError,
    guard,
    lines::{self, Line, Position},
};

/// Half of the connections, so that streams cannot shut out everything else.
pub(crate) const MOST_STREAMS: usize = crate::listen::MOST_CONNECTIONS / 2;
const BATCH: u32 = 100;
const RECENT: i64 = 10;

const TOPICS: &[Topic] = &[
    nightjar_outbox::QUEUED,
    inbox::CHANGED,
    runs::ENDED,
    transcript::CHANGED,
    cards::CHANGED,
    deliveries::CHANGED,
    devices::CHANGED,
    nightjar_scheduler::CHANGED,
    nightjar_workers::worker::CHANGED,
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A new line. The event's id is its position.
    Message(Box<Line>),
    /// Something other than a new line may have changed, such as a card, a delivery or a Run.
    Changed,
    /// Nothing that was written in the app is still waiting or being worked on.
    Idle { failed: bool },
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Cursor {
    /// `Last-Event-ID` overrides it. With neither, the stream begins with the latest ten lines.
    after: Option<Position>,
}

pub(crate) async fn follow(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(cursor): Query<Cursor>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let full = |_| ApiError(StatusCode::TOO_MANY_REQUESTS, format!("{MOST_STREAMS} event streams are open. Close one"));
    let place = app.door.streams.clone().try_acquire_owned().map_err(full)?;
    let resumed = guard::text(&headers, HeaderName::from_static("last-event-id")).and_then(|id| id.parse().ok());
    let latest = lines::latest(&mut *app.db.read().await?).await?;
    // A Host that was restored from a backup may be behind its client.
    let after = resumed.or(cursor.after).unwrap_or(Position(latest.0 - RECENT)).min(latest);
    let watches = TOPICS.iter().map(|topic| app.db.watch(*topic)).collect();
    let follower = Follower { db: app.db, caller, watches, after, caught_up: false, _place: place };
    let batches = stream::unfold(follower, |mut follower| async move {
        let events = follower.next().await.inspect_err(|error| tracing::error!(%error, "event stream")).ok()??;
        Some((stream::iter(events), follower))
    });
    let events = batches.flatten().map(|event| match &event {
        Event::Message(line) => sse::Event::default().id(line.position.to_string()).json_data(&event),
        _ => sse::Event::default().json_data(&event),
    });
    let stream = Sse::new(events.take_until(app.stop.cancelled_owned())).keep_alive(KeepAlive::default());
    // Without this, nginx holds events back until it has a buffer full.
    Ok(([("x-accel-buffering", "no")], stream))
}

struct Follower {
    db: Db,
    caller: Caller,
    watches: Vec<Watch>,
    after: Position,
    caught_up: bool,
    _place: OwnedSemaphorePermit,
}

impl Follower {
    /// `None` once the device has been revoked.
    async fn next(&mut self) -> Result<Option<Vec<Event>>> {
        if self.caught_up {
            let changes: Vec<_> = self.watches.iter_mut().map(|watch| watch.changed().boxed()).collect();
            select_all(changes).await;
            // One commit announces several topics, and one look covers them all.
            for watch in &mut self.watches {
                watch.changed().now_or_never();
            }
        }
        let mut conn = self.db.read().await?;
        if let Some(device) = self.caller.device
            && !devices::exists(&mut conn, device).await?
        {
            return Ok(None);
        }
        // Read first: whatever was said before the Bot went idle is then among the lines.
        let idle = idle(&mut conn).await?;
        let positions = lines::after(&mut conn, self.after, BATCH).await?;
        self.after = positions.last().copied().unwrap_or(self.after);
        self.caught_up = positions.len() < BATCH as usize;
        let lines = lines::read(&mut conn, &positions).await?.into_iter().map(|line| Event::Message(Box::new(line)));
        Ok(Some(lines.chain([Event::Changed]).chain(idle.filter(|_| self.caught_up)).collect()))
    }
}

async fn idle(conn: &mut Conn) -> Result<Option<Event>> {
    let app = Route::app();
    // Inputs before Runs, because an input becomes a Run.
    let waiting = inbox::waiting(conn, SessionId::BOT).await?;
    if waiting.iter().any(|input| input.wakes && input.route.as_ref() == Some(&app)) {
        return Ok(None);
    }
    Ok(match runs::latest_on(conn, SessionId::BOT, &app).await?.map(|run| run.outcome) {
        Some(None | Some(Outcome::GaveWay)) => None,
        None | Some(Some(Outcome::Done)) => Some(Event::Idle { failed: false }),
        Some(Some(_)) => Some(Event::Idle { failed: true }),
    })
}
