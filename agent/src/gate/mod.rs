//! The approval gate, which every tool call of every Session passes.

pub mod audit;
mod card;
pub mod grants;
mod permission;
mod proposal;
mod rules;

use nightjar_store::{Db, Result};

pub(crate) use card::{Replaces, ask, write_card};
pub use permission::{Kind, Permission};
pub use proposal::{Field, Proposal};
pub use rules::Settings;

use crate::Call;
use grants::Holder;

pub(crate) enum Decision {
    /// Within bounds that need no approval.
    Free,
    /// By the rule or grant that is named.
    Allowed(Proposal, String),
    Denied(Proposal, String),
    Ask(Proposal),
}

/// Deny rules come first, then ask rules, then allow rules and grants.
pub(crate) async fn decide(
    db: &Db,
    rules: &Settings,
    call: &Call,
    proposal: Option<Proposal>,
    touched: &[Permission],
) -> Result<Decision> {
    let by_name = Permission::tool(&call.tool);
    let wanted = || proposal.iter().flat_map(|proposal| &proposal.permissions).chain(touched).chain([&by_name]);
    let shown = || proposal.clone().unwrap_or_else(|| Proposal::of_call(&call.tool, &call.arguments));
    if let Some(rule) = wanted().find_map(|permission| rules.denying(permission)) {
        return Ok(Decision::Denied(shown(), rule));
    }
    if wanted().any(|permission| rules.asks(permission)) {
        // No grant would be honoured, so none is offered.
        return Ok(Decision::Ask(Proposal { permissions: Vec::new(), ..shown() }));
    }
    let Some(proposal) = proposal else { return Ok(Decision::Free) };
    let (mut conn, mut reasons) = (db.read().await?, Vec::new());
    for permission in &proposal.permissions {
        let by_grant = grants::find(&mut conn, Holder::asking(call), permission).await?.map(|id| format!("grant {id}"));
        reasons.extend(rules.allowing(permission).or(by_grant));
    }
    let covered = !reasons.is_empty() && reasons.len() == proposal.permissions.len();
    Ok(if covered { Decision::Allowed(proposal, reasons.join(", ")) } else { Decision::Ask(proposal) })
}
