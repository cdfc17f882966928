//! The owner's side of the app channel: send, press, and follow what the Bot says.

use axum::{
    Json,
    extract::{Path, Query, State},
    response::{
        IntoResponse, Sse,
        sse::{self, KeepAlive},
    },
};
use futures_util::{StreamExt, stream};
use nightjar_agent::{Outcome, runs};
use nightjar_outbox::{
    Composed, MessageId, MessageKind, app_order,
    cards::Answered,
    intake::{self, OwnerMessage, Press},
    messages,
};
use nightjar_store::{
    ChannelName, Conn, Db, Result, Route, SessionId, Timestamp, Watch,
    inbox::{self, Body},
};
use serde::{Deserialize, Serialize};

use crate::{
    App,
    error::{ApiError, ApiResult},
};

const LONGEST_TEXT: usize = 100_000;
const LONGEST_KEY: usize = 100;
const PAGE: u32 = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Send {
    /// Chosen by the client. A repeat with the same key is accepted, and does nothing.
    pub key: String,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    /// The answer will come after this message.
    pub after: MessageId,
}

pub(crate) async fn send(State(app): State<App>, Json(Send { key, text }): Json<Send>) -> ApiResult<Sent> {
    if text.trim().is_empty() || text.len() > LONGEST_TEXT {
        return Err(ApiError::bad_request(format!("a message must have text, and at most {LONGEST_TEXT} bytes of it")));
    }
    if key.is_empty() || key.len() > LONGEST_KEY {
        return Err(ApiError::bad_request(format!("`key` must have 1 to {LONGEST_KEY} bytes")));
    }
    let mut tx = app.db.write().await?;
    let after = messages::latest_id(&mut tx).await?;
    let body = Body { order: Some(app_order(after)), ..Body::text(text) };
    let message = OwnerMessage { source_key: format!("app:{key}"), route: Route::app(), sent_at: tx.now(), body };
    intake::accept(&mut tx, message).await?;
    tx.commit().await?;
    Ok(Json(Sent { after }))
}

pub(crate) async fn press(
    State(app): State<App>,
    Path((message, button)): Path<(MessageId, usize)>,
) -> ApiResult<Answered> {
    let mut tx = app.db.write().await?;
    let pressed = intake::press(&mut tx, Press { message, button }, &Route::app()).await?;
    tx.commit().await?;
    Ok(Json(pressed))
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Message(Shown),
    /// Nothing that was written in the app is still waiting or being worked on.
    Idle {
        failed: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shown {
    pub id: MessageId,
    pub kind: MessageKind,
    pub channel: ChannelName,
    pub text: String,
    pub buttons: Vec<String>,
    pub created_at: Timestamp,
}

impl From<Composed> for Shown {
    fn from(composed: Composed) -> Self {
        let (text, buttons, message) = (composed.text(), composed.buttons(), composed.message);
        let (id, kind, created_at) = (message.id, message.kind, message.created_at);
        Self { id, kind, channel: message.route.channel, text, buttons, created_at }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Cursor {
    /// Without it, the stream begins with the latest few messages.
    after: Option<MessageId>,
}

pub(crate) async fn events(
    State(app): State<App>,
    Query(cursor): Query<Cursor>,
) -> Result<impl IntoResponse, ApiError> {
    const RECENT: i64 = 10;
    let after = match cursor.after {
        Some(after) => after,
        None => MessageId(messages::latest_id(&mut *app.db.read().await?).await?.0 - RECENT),
    };
    let (queued, ended) = (app.db.watch(nightjar_outbox::QUEUED), app.db.watch(runs::ENDED));
    let follower = Follower { db: app.db, queued, ended, after, caught_up: false };
    let batches = stream::unfold(follower, |mut follower| async move {
        let events = follower.next().await.inspect_err(|error| tracing::error!(%error, "event stream")).ok()?;
        Some((stream::iter(events), follower))
    });
    let events = batches.flatten().map(|event| sse::Event::default().json_data(event));
    Ok(Sse::new(events.take_until(app.stop.cancelled_owned())).keep_alive(KeepAlive::default()))
}

struct Follower {
    db: Db,
    queued: Watch,
    ended: Watch,
    after: MessageId,
    caught_up: bool,
}

impl Follower {
    async fn next(&mut self) -> Result<Vec<Event>> {
        if self.caught_up {
            tokio::select! {
                () = self.queued.changed() => {}
                () = self.ended.changed() => {}
            }
        }
        let mut conn = self.db.read().await?;
        // Read first: whatever was said before the Bot went idle is then among the messages.
        let idle = idle(&mut conn).await?;
        let messages = messages::after(&mut conn, self.after, PAGE).await?;
        self.after = messages.last().map_or(self.after, |message| message.id);
        self.caught_up = messages.len() < PAGE as usize;
        let mut events = Vec::new();
        for message in messages {
            events.push(Event::Message(Composed::of(&mut conn, message).await?.into()));
        }
        events.extend(idle.filter(|_| self.caught_up));
        Ok(events)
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
