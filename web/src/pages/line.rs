//! One line of the conversation, with its files and its card.

use askama::Template;
use nightjar_agent::gate::audit;
use nightjar_outbox::{
    DeliveryState,
    cards::{Answer, Card, CardKind, CardState, Scope, visible},
};
use nightjar_store::{Attachment, ChannelName, Conn, RunId, secret::redact, text::shorten};

use super::wording::{self, Time, Word};
use crate::{
    error::ApiError,
    lines::{Line, Speaker},
    markdown,
};

const LONGEST_QUOTE: usize = 1500;

#[derive(Template)]
#[template(path = "line.html")]
struct View<'a> {
    line: &'a Line,
    html: String,
    quoted: Vec<(&'a str, String)>,
    files: Vec<FileView>,
    card: Option<CardView<'a>>,
    channel: Option<String>,
    run: Option<RunId>,
    /// It may still change, so the page asks for it again.
    unsettled: bool,
    fate: &'static str,
}

pub(super) struct FileView {
    pub sha256: String,
    pub name: String,
    pub size: String,
    /// `image`, `audio`, `video`, or anything else for a download.
    pub kind: String,
}

struct CardView<'a> {
    card: &'a Card,
    heading: &'static str,
    is_open: bool,
    is_approval: bool,
    takes_text: bool,
    fields: Vec<FieldView>,
    buttons: Vec<Button<'a>>,
}

struct FieldView {
    name: String,
    shown: String,
    /// The text to begin an edit from, if it can be edited.
    draft: Option<String>,
}

struct Button<'a> {
    number: usize,
    label: &'a str,
    detail: Option<&'a str>,
    class: &'static str,
}

pub(super) async fn render(conn: &mut Conn, line: &Line) -> Result<String, ApiError> {
    let (mut text, mut shown_card) = (line.text.as_str(), None);
    let mut unsettled = line.undelivered.is_some() || (line.speaker == Speaker::Owner && line.run.is_none());
    if let Some((card, message)) = &line.card {
        let view = CardView::of(conn, card).await?;
        // The view has its own heading, and shows an approval's content as fields.
        let rest =
            message.strip_prefix(view.heading).map_or(&message[..], |rest| rest.trim_start_matches([':', ' ', '\n']));
        text = if view.fields.is_empty() { rest } else { rest.lines().next().unwrap_or_default() };
        unsettled |= view.is_open || (matches!(card.answer, Some(Answer::Approve(_))) && card.outcome.is_none());
        shown_card = Some(view);
    }
    let view = View {
        line,
        html: if line.speaker == Speaker::Bot { markdown::to_html(text) } else { markdown::plain_to_html(text) },
        quoted: line.quoted.iter().map(|data| (data.label.as_str(), shorten(&data.text, LONGEST_QUOTE))).collect(),
        files: line.attachments.iter().map(FileView::of).collect(),
        card: shown_card,
        channel: (line.channel != ChannelName::App).then(|| line.channel.title()),
        run: line.run.filter(|run| *run != RunId::HOST),
        unsettled,
        fate: match line.undelivered.as_ref().map(|part| part.state) {
            Some(DeliveryState::Failed) => "Not delivered",
            Some(DeliveryState::Unknown) => "May not have arrived",
            _ => "Sending",
        },
    };
    Ok(view.render()?)
}

impl FileView {
    pub fn of(file: &Attachment) -> Self {
        let media = mime_guess::from_path(&file.name).first_or_octet_stream();
        // A browser cannot draw every image, and must not be given an SVG.
        let is_drawn = ["png", "jpeg", "gif", "webp", "avif"].contains(&media.subtype().as_str());
        let kind = if media.type_() == "image" && !is_drawn { String::new() } else { media.type_().to_string() };
        Self { sha256: file.sha256.clone(), name: visible(&file.name), size: wording::size(file.size), kind }
    }
}

impl<'a> CardView<'a> {
    async fn of(conn: &mut Conn, card: &'a Card) -> Result<Self, ApiError> {
        let (is_open, is_approval) = (card.state == CardState::Open, card.kind == CardKind::Approval);
        let mut fields = Vec::new();
        if is_approval && let Some(call) = audit::of_card(conn, card.id).await? {
            let proposal = call.proposal;
            let field = |name: &str, value: &str, editable: bool| {
                let value = redact(value);
                FieldView { name: visible(name), shown: visible(&value), draft: editable.then(|| value.into()) }
            };
            let is_hidden = |place: &&String| proposal.fields.iter().all(|field| field.value != **place);
            fields.extend(proposal.destination.iter().filter(is_hidden).map(|place| field("To", place, false)));
            fields.extend(proposal.fields.iter().map(|own| field(&own.name, &own.value, is_open && own.editable)));
        }
        let buttons = card.choices.iter().enumerate().filter_map(|(number, choice)| {
            let class = match choice.answer {
                // Each field has an editor of its own.
                Answer::BeginEdit(_) => return None,
                Answer::Approve(Scope::Once) => "primary",
                Answer::Deny { .. } => "danger",
                _ => "",
            };
            Some(Button { number, label: &choice.label, detail: choice.detail.as_deref(), class })
        });
        let heading = match card.kind {
            CardKind::Approval => "Approval needed",
            CardKind::Question => "Question",
            CardKind::Prompt => "Your answer",
            CardKind::Notice => "Notice",
            CardKind::Connection => "Connection needed",
            CardKind::HandOff => "Your turn in the browser",
        };
        let takes_text = matches!(card.kind, CardKind::Question | CardKind::Prompt);
        Ok(Self { card, heading, is_open, is_approval, takes_text, fields, buttons: buttons.collect() })
    }
}
