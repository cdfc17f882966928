//! Writes an approval card, and raises it.

use std::{cmp::Reverse, io::Cursor, time::Duration};

use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardId, CardKind, CardState, Choice, NewCard, Scope, visible},
};
use nightjar_store::{Db, Result, Tx, inbox::Origin, secret::redact, sessions::SessionKind, text::shorten};

use super::{
    Proposal,
    audit::{self, Decider},
    grants::Holder,
};
use crate::{Call, Plan, ToolOutput};

/// With the choices and the outcome, a card must fit one message on every platform.
const LONGEST_INLINE: usize = 1000;
const LONGEST_LINE: usize = 200;

/// The open card that a call is a new version of.
#[derive(Clone, Copy)]
pub(crate) enum Replaces {
    /// Whichever looks like an earlier draft.
    Unsaid,
    Nothing,
    Card(CardId),
}

/// Plans the raising of a card.
pub(crate) async fn ask(
    db: &Db,
    call: Call,
    proposal: Proposal,
    replaces: Replaces,
    lifetime: Duration,
) -> Result<Plan> {
    let card = write_card(db, &call, &proposal, lifetime).await?;
    Ok(Plan::write(move |tx| Box::pin(async move { Ok(raise(tx, &call, &proposal, card, replaces).await?) })))
}

pub(crate) async fn write_card(db: &Db, call: &Call, proposal: &Proposal, lifetime: Duration) -> Result<NewCard> {
    let heading = format!("Approval needed\n{} wants to {}.", asker(call), one_line(&proposal.action));
    let content = content(proposal);
    let mut message = NewMessage::notice(call.run.route.clone(), format!("{heading}\n{content}").trim_end());
    message.attachments.clone_from(&proposal.attachments);
    if content.chars().count() > LONGEST_INLINE {
        let whole = Cursor::new(redact(&message.text).into_owned());
        message.attachments.push(db.blobs().put("approval.txt", whole).await?);
        message.text =
            format!("{heading}\n{}\nThe whole of it is in approval.txt.", shorten(&content, LONGEST_INLINE / 2));
    }
    Ok(NewCard {
        session: Some(call.session.id),
        expires_at: Some(db.clock().now() + lifetime),
        ..NewCard::new(CardKind::Approval, message.of_run(call.run.id), choices(call, proposal))
    })
}

async fn raise(tx: &mut Tx, call: &Call, proposal: &Proposal, card: NewCard, replaces: Replaces) -> Result<ToolOutput> {
    let mut replaced = None;
    for open in cards::open(tx, Some(call.session.id)).await? {
        let Some(earlier) = audit::of_card(tx, open.id).await? else { continue };
        let same_tool = earlier.tool == call.tool;
        if same_tool && earlier.proposal == *proposal {
            return Ok(waiting(open.id, None));
        }
        // "Make it shorter": the owner has spoken since, and the same draft goes to the same place.
        let is_draft = proposal.destination.is_some() && proposal.fields.iter().any(|field| field.editable);
        let revises = is_draft && same_tool && earlier.proposal.destination == proposal.destination;
        let is_replaced = match replaces {
            Replaces::Unsaid => revises && call.run.attended() && earlier.run_id != call.run.id,
            Replaces::Nothing => false,
            Replaces::Card(id) => id == open.id,
        };
        if is_replaced {
            replaced = Some(open.id);
        }
    }
    if let Some(earlier) = replaced {
        cards::withdraw(tx, earlier, CardState::Replaced).await?;
    }
    let card = cards::raise(tx, card).await?;
    audit::record(tx, call, proposal, Decider::Card(card)).await?;
    Ok(waiting(card, replaced))
}

fn waiting(card: CardId, replaced: Option<CardId>) -> ToolOutput {
    let note = "Not done. The owner has been shown a card. Do not call again: the outcome will come as an input.";
    ToolOutput::waiting(card, &replaced.map_or(note.into(), |replaced| format!("{note} It replaces card {replaced}.")))
}

fn asker(call: &Call) -> String {
    match (call.session.kind, Holder::asking(call)) {
        (SessionKind::Worker, _) => format!("Worker {} (“{}”)", call.session.id, one_line(&call.session.title)),
        (SessionKind::Bot, Some(schedule)) => format!("The Bot, woken by {schedule},"),
        (SessionKind::Bot, None) if call.run.answers_owner() => "The Bot".into(),
        (SessionKind::Bot, None) if call.run.origin == Origin::Host => "The Bot, woken by the Host,".into(),
        (SessionKind::Bot, None) => format!("The Bot, woken by a {},", call.run.origin),
    }
}

/// Further lines of a value are marked, so that no value can pass for a line of the Host's.
fn content(proposal: &Proposal) -> String {
    let shown_as_field = |place: &&String| proposal.fields.iter().any(|field| field.value == **place);
    let destination = proposal.destination.iter().filter(|place| !shown_as_field(place)).map(|place| ("To", place));
    // Short fields first: they say where it goes, and a long one must not push them out of sight.
    let mut fields: Vec<_> = proposal.fields.iter().map(|field| (field.name.as_str(), &field.value)).collect();
    fields.sort_by_key(|(_, value)| value.len() > LONGEST_LINE);
    let files = proposal.attachments.iter().map(|file| ("Attached", &file.name));
    let line = |(name, value): (&str, &String)| {
        format!("{}: {}\n", visible(name).replace('\n', "⏎"), visible(value).replace('\n', "\n│ "))
    };
    destination.chain(files).chain(fields).map(line).collect()
}

fn one_line(text: &str) -> String {
    shorten(&visible(text).replace('\n', "⏎"), LONGEST_LINE)
}

/// The first approves once, and the last denies.
fn choices(call: &Call, proposal: &Proposal) -> Vec<Choice> {
    let mut choices = vec![Choice::new("Approve once", Answer::Approve(Scope::Once))];
    let permissions: Vec<_> = proposal.permissions.iter().map(|permission| permission.as_str()).collect();
    let scope = visible(&permissions.join(", ")).replace('\n', "⏎");
    // A grant that is too long to spell out is not offered.
    if !scope.is_empty() && scope.chars().count() <= LONGEST_LINE {
        let lasting = |label: String, who: &str, scope_of_answer| Choice {
            detail: Some(format!("{who} may then use “{scope}” without asking")),
            ..Choice::new(label, Answer::Approve(scope_of_answer))
        };
        choices.extend(Holder::asking(call).map(|holder| lasting(format!("For {holder}"), "it", Scope::Asker)));
        choices.push(lasting("Always".into(), &Holder::Everyone.to_string(), Scope::Always));
    }
    let mut editable: Vec<_> = proposal.fields.iter().filter(|field| field.editable).collect();
    editable.sort_by_key(|field| Reverse(field.value.len()));
    if !editable.is_empty() {
        choices.push(Choice::new("Edit", Answer::BeginEdit(editable.iter().map(|field| field.name.clone()).collect())));
    }
    choices.push(Choice::new("Deny", Answer::Deny { reason: None }));
    choices
}
