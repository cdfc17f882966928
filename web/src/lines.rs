//! The conversation as one sequence: the owner's messages and the outbox, from every channel.

use nightjar_outbox::{Composed, DeliveryState, Message, MessageId, MessageKind, cards::Card};
use nightjar_scheduler::ScheduleId;
use nightjar_store::{
    Attachment, ChannelName, Conn, Result, RunId, Timestamp, id_type,
    inbox::{Data, Input},
    secret::redact,
};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

id_type!(
    /// A line's place in the conversation. Later lines have higher ones.
    Position
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    #[default]
    Owner,
    /// Its text is Markdown.
    Bot,
    Host,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Line {
    pub position: Position,
    pub speaker: Speaker,
    pub channel: ChannelName,
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub created_at: Timestamp,
    /// The Run that sent it, or took it.
    pub run: Option<RunId>,
    /// The schedule that sent it as it was, without a Run.
    pub schedule: Option<ScheduleId>,
    /// The client's key, if the owner wrote it in the app.
    pub key: Option<String>,
    /// What came with the owner's words: forwarded text, a transcript, a file's content.
    pub quoted: Vec<Data>,
    /// Absent from the owner's lines.
    pub message: Option<MessageId>,
    pub buttons: Vec<String>,
    /// Absent once every part has been delivered.
    pub undelivered: Option<Undelivered>,
    /// The card, and its message without the instructions for a chat.
    #[serde(skip)]
    pub(crate) card: Option<(Card, String)>,
}

#[derive(Debug, Serialize, Deserialize, sqlx::FromRow, ToSchema)]
pub struct Undelivered {
    pub state: DeliveryState,
    pub trouble: Option<String>,
    /// The notice whose first button sends it again.
    pub resend: Option<MessageId>,
}

#[derive(sqlx::FromRow)]
struct Written {
    position: Position,
    source_key: Option<String>,
    #[sqlx(flatten)]
    input: Input,
}

#[derive(sqlx::FromRow)]
struct Said {
    position: Position,
    key: Option<String>,
    is_delivered: bool,
    #[sqlx(flatten)]
    message: Message,
}

pub(crate) async fn latest(conn: &mut Conn) -> Result<Position> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(position), 0) FROM lines").fetch_one(conn).await?)
}

/// The newest positions before one, or of all.
pub(crate) async fn before(conn: &mut Conn, before: Option<Position>, limit: u32) -> Result<Vec<Position>> {
    let query = sqlx::query_scalar("SELECT position FROM lines WHERE position < ? ORDER BY position DESC LIMIT ?");
    Ok(query.bind(before.unwrap_or(Position(i64::MAX))).bind(limit).fetch_all(conn).await?)
}

pub async fn after(conn: &mut Conn, after: Position, limit: u32) -> Result<Vec<Position>> {
    let query = sqlx::query_scalar("SELECT position FROM lines WHERE position > ? ORDER BY position LIMIT ?");
    Ok(query.bind(after).bind(limit).fetch_all(conn).await?)
}

pub(crate) async fn of_messages(conn: &mut Conn, messages: &[MessageId]) -> Result<Vec<Position>> {
    let sql = "SELECT position FROM json_each(?) JOIN lines ON message_id = value";
    Ok(sqlx::query_scalar(sql).bind(Json(messages)).fetch_all(conn).await?)
}

pub(crate) async fn of_source(conn: &mut Conn, source_key: &str) -> Result<Option<Position>> {
    let sql = "SELECT position FROM lines JOIN inputs ON inputs.id = input_id WHERE source_key = ?";
    Ok(sqlx::query_scalar(sql).bind(source_key).fetch_optional(conn).await?)
}

/// The lines at these positions, oldest first.
pub async fn read(conn: &mut Conn, positions: &[Position]) -> Result<Vec<Line>> {
    if positions.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "SELECT position, inputs.* FROM lines JOIN inputs ON inputs.id = input_id
               WHERE position IN (SELECT value FROM json_each(?))";
    let written: Vec<Written> = sqlx::query_as(sql).bind(Json(positions)).fetch_all(&mut *conn).await?;
    let sql = "SELECT lines.position, messages.*, NOT EXISTS (
                   SELECT 1 FROM deliveries d WHERE d.message_id = messages.id AND +d.state IS NOT 'delivered'
               ) AS is_delivered
               FROM lines JOIN messages ON messages.id = lines.message_id
               WHERE lines.position IN (SELECT value FROM json_each(?))";
    let said: Vec<Said> = sqlx::query_as(sql).bind(Json(positions)).fetch_all(&mut *conn).await?;
    let mut lines: Vec<_> = written.into_iter().map(Line::written).collect();
    for said in said {
        lines.push(Line::said(conn, said).await?);
    }
    lines.sort_by_key(|line| line.position);
    Ok(lines)
}

impl Line {
    fn written(Written { position, source_key, input }: Written) -> Self {
        let mut quoted = input.body.data;
        // The file itself is shown.
        quoted.retain(|data| !["attached file", "voice note"].contains(&data.label.as_str()));
        quoted.iter_mut().for_each(|data| data.text = redact(&data.text).into_owned());
        Self {
            position,
            speaker: Speaker::Owner,
            channel: input.route.map_or(ChannelName::App, |route| route.channel),
            text: redact(&input.body.text).into_owned(),
            attachments: input.body.attachments,
            created_at: input.created_at,
            run: input.run_id,
            schedule: None,
            key: source_key.and_then(|key| Some(key.strip_prefix("app:")?.into())),
            quoted,
            message: None,
            buttons: Vec::new(),
            undelivered: None,
            card: None,
        }
    }

    async fn said(conn: &mut Conn, Said { position, key, is_delivered, message }: Said) -> Result<Self> {
        // In the app, to be read here is to have arrived.
        let has_arrived = is_delivered || message.route.channel == ChannelName::App;
        let undelivered = if has_arrived { None } else { undelivered(conn, message.id).await? };
        let composed = Composed::of(conn, message).await?;
        let (text, buttons) = (composed.text(), composed.buttons());
        let Composed { message, card } = composed;
        Ok(Self {
            position,
            speaker: if message.kind == MessageKind::Speech { Speaker::Bot } else { Speaker::Host },
            channel: message.route.channel,
            text,
            attachments: message.attachments,
            created_at: message.created_at,
            run: message.run_id,
            schedule: key.as_deref().and_then(nightjar_scheduler::sender_of),
            key: None,
            quoted: Vec::new(),
            message: Some(message.id),
            buttons,
            undelivered,
            card: card.map(|card| (card, message.text)),
        })
    }
}

/// The first part that has not arrived.
async fn undelivered(conn: &mut Conn, message: MessageId) -> Result<Option<Undelivered>> {
    let sql = "SELECT state, trouble, (
                   SELECT message_id FROM cards WHERE state = 'open' AND choices ->> '$[0].answer.resend' = d.id
               ) AS resend
               FROM deliveries d WHERE message_id = ? AND +state IS NOT 'delivered' ORDER BY position LIMIT 1";
    Ok(sqlx::query_as(sql).bind(message).fetch_optional(conn).await?)
}
