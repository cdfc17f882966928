//! What the Bot may do about cards and grants: see them and take them back, never approve or grant.

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError, ToolOutput, ToolResult,
    gate::grants::{self, GrantId},
};
use nightjar_model::ToolSpec;
use nightjar_outbox::{
    cards::{self, CardId, CardKind, CardState},
    messages,
};
use nightjar_store::{SessionId, Tx, text::shorten};
use serde::Deserialize;
use serde_json::json;

/// Of each, the newest.
const MOST_LISTED: usize = 50;

pub(crate) struct Approvals;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Arguments {
    List,
    Withdraw { id: CardId },
    Revoke { id: GrantId },
}

#[async_trait]
impl Tool for Approvals {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Approvals".into(),
            description: "List open cards (questions, approvals) and lasting grants (permissions), withdraw a card \
                          of yours, or revoke a grant."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": { "action": { "enum": ["list", "withdraw", "revoke"] }, "id": { "type": "integer" } },
                "required": ["action"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let arguments = call.parse()?;
        Ok(Plan::write(move |tx| Box::pin(apply(tx, arguments))))
    }
}

async fn apply(tx: &mut Tx, arguments: Arguments) -> ToolResult {
    let found = match arguments {
        Arguments::List => return list(tx).await,
        Arguments::Revoke { id } => grants::revoke(tx, id).await?,
        Arguments::Withdraw { id } => {
            // A worker would wait for ever for a card that was taken from it.
            let is_own = cards::get(tx, id).await?.is_some_and(|card| card.session_id == Some(SessionId::BOT));
            is_own && cards::withdraw(tx, id, CardState::Withdrawn).await?
        }
    };
    found
        .then(|| ToolOutput::text("done"))
        .ok_or_else(|| ToolError::failed("no grant or open card of yours has that id; `list` shows them"))
}

async fn list(tx: &mut Tx) -> ToolResult {
    let mut open = Vec::new();
    for card in
        cards::open(tx, None).await?.into_iter().rev().filter(|card| card.kind != CardKind::Notice).take(MOST_LISTED)
    {
        let text = shorten(&messages::get(tx, card.message_id).await?.text, 200);
        open.push(json!({ "id": card.id, "code": card.code, "text": text }));
    }
    let grants = grants::list(tx, Some(MOST_LISTED as u32)).await?;
    Ok(ToolOutput::text(json!({ "cards": open, "grants": grants }).to_string()))
}
