//! `approvals`, `grants` and `audit`.

use anyhow::{Result, ensure};
use clap::Subcommand;
use nightjar_agent::gate::{
    audit::GatedCall,
    grants::{Grant, GrantId},
};
use nightjar_outbox::cards::{Answered, Scope};
use nightjar_web::approvals::{Decision, OpenApproval};

use super::{
    client::Client,
    terminal::{Output, local_time, say},
};

#[derive(Subcommand)]
pub(super) enum Approvals {
    /// Show the approvals that wait for an answer
    List(Output),
    /// Approve one, by default once
    Approve {
        code: String,
        /// Also for later calls of the worker or schedule that asks
        #[arg(long, conflicts_with = "always")]
        for_asker: bool,
        /// Also for every later call
        #[arg(long)]
        always: bool,
    },
    /// Deny one
    Deny { code: String, reason: Option<String> },
}

impl Approvals {
    pub async fn run(self, client: Client) -> Result<()> {
        let (code, decision) = match self {
            Self::List(output) => {
                let open: Vec<OpenApproval> = client.get("approvals").await?;
                return output
                    .list(&open, "Nothing waits for approval.", |card| format!("{}  {}\n", card.code, card.text));
            }
            Self::Approve { code, always: true, .. } => (code, Decision::Approve { scope: Scope::Always }),
            Self::Approve { code, for_asker: true, .. } => (code, Decision::Approve { scope: Scope::Asker }),
            Self::Approve { code, .. } => (code, Decision::Approve { scope: Scope::Once }),
            Self::Deny { code, reason } => (code, Decision::Deny { reason }),
        };
        ensure!(code.chars().all(|c| c.is_ascii_alphanumeric()), "a code has only letters and digits");
        let answered: Answered = client.post(&format!("approvals/{code}"), &decision).await?;
        ensure!(answered == Answered::Taken, "{answered}");
        Ok(say(&answered.to_string())?)
    }
}

#[derive(Subcommand)]
pub(super) enum Grants {
    /// Show what is allowed without asking
    List(Output),
    /// Take a grant back
    Revoke { id: GrantId },
}

impl Grants {
    pub async fn run(self, client: Client) -> Result<()> {
        match self {
            Self::List(output) => {
                let line = |grant: &Grant| format!("{}  {}  for {}", grant.id, grant.permission, grant.holder);
                output.list(&client.get::<Vec<_>>("grants").await?, "There are no grants.", line)
            }
            Self::Revoke { id } => {
                client.delete(&format!("grants/{id}")).await?;
                Ok(say("Revoked.")?)
            }
        }
    }
}

pub(super) async fn audit(client: Client, limit: u32, output: Output) -> Result<()> {
    let line = |call: &GatedCall| {
        format!(
            "{}  {}, in a Run from {}: {}{}\n    {}. {}",
            local_time(call.created_at),
            call.asker.map_or("the Bot".into(), |asker| asker.to_string()),
            call.origin,
            call.proposal.action,
            call.proposal.destination.as_ref().map(|place| format!(" ({place})")).unwrap_or_default(),
            call.decided_by.as_deref().unwrap_or_default(),
            call.outcome.as_deref().unwrap_or("Not run."),
        )
    };
    output.list(&client.get::<Vec<_>>(&format!("audit?limit={limit}")).await?, "No call has needed a decision.", line)
}
