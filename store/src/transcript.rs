//! What a Session has read, said and done, in a form that belongs to no provider. It only grows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Conn, EntryId, InputId, Result, RunId, SessionId, Timestamp, Topic, Tx, images::Image, json_column, secret,
};

pub const CHANGED: Topic = Topic("transcript");

/// Text is stored as the model saw it, so that later requests repeat it byte for byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Input {
        input: InputId,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// A word from the Run loop itself, such as a reminder.
    Note {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    Reply(Reply),
    ToolResult(ToolResult),
}

json_column!(Entry);

impl Entry {
    pub fn note(text: impl Into<String>) -> Self {
        Self::Note { text: text.into(), images: Vec::new() }
    }

    pub fn text(&self) -> &str {
        let (Self::Input { text, .. }
        | Self::Note { text, .. }
        | Self::Reply(Reply { text, .. })
        | Self::ToolResult(ToolResult { text, .. })) = self;
        text
    }

    pub fn images(&self) -> &[Image] {
        match self {
            Self::Input { images, .. } | Self::Note { images, .. } | Self::ToolResult(ToolResult { images, .. }) => {
                images
            }
            Self::Reply(_) => &[],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The API, server and model that wrote it.
    pub by: String,
    /// What that model needs back as it gave it, such as its reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verbatim: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, ToSchema)]
pub struct Record {
    pub id: EntryId,
    pub run_id: RunId,
    pub created_at: Timestamp,
    pub entry: Entry,
}

/// For the Run loop only. Secrets are removed here because this is the only way into a model request.
pub async fn append(tx: &mut Tx, session: SessionId, run: RunId, mut entry: Entry) -> Result<Record> {
    if let Entry::Input { text, .. } | Entry::Note { text, .. } | Entry::ToolResult(ToolResult { text, .. }) =
        &mut entry
    {
        *text = secret::redact(text).into_owned();
    }
    let inserted = sqlx::query("INSERT INTO entries (session_id, run_id, created_at, entry) VALUES (?, ?, ?, ?)")
        .bind(session)
        .bind(run)
        .bind(tx.now())
        .bind(&entry)
        .execute(tx.conn())
        .await?;
    tx.announce(CHANGED);
    Ok(Record { id: EntryId(inserted.last_insert_rowid()), run_id: run, created_at: tx.now(), entry })
}

/// The last `count` entries before `end`, or of all, oldest first.
pub async fn page(conn: &mut Conn, session: SessionId, end: Option<EntryId>, count: u32) -> Result<Vec<Record>> {
    let sql =
        "SELECT * FROM (SELECT * FROM entries WHERE session_id = ? AND id < ? ORDER BY id DESC LIMIT ?) ORDER BY id";
    Ok(sqlx::query_as(sql).bind(session).bind(end.unwrap_or(EntryId(i64::MAX))).bind(count).fetch_all(conn).await?)
}

pub async fn after(conn: &mut Conn, session: SessionId, after: EntryId) -> Result<Vec<Record>> {
    let sql = "SELECT * FROM entries WHERE session_id = ? AND id > ? ORDER BY id";
    Ok(sqlx::query_as(sql).bind(session).bind(after).fetch_all(conn).await?)
}
