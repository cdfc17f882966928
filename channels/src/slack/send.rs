use nightjar_outbox::{Receipt, SendError, Sending};
use nightjar_store::{Attachment, text::shorten};
use serde_json::{Value, json};

use super::{
    RichText, Slack,
    inbound::{Ts, list},
};
use crate::{
    Trouble,
    markdown::{Dialect, Span, Style},
};

/// Escaped, it still fits the 4,000 characters that an update takes.
const LONGEST_NOTIFICATION: usize = 700;
const LONGEST_LABEL: usize = 75;
const BUTTONS_IN_A_BLOCK: usize = 25;

impl Slack {
    pub(super) async fn post(&self, sending: &Sending) -> Result<Receipt, Trouble> {
        let mut message = message(sending);
        message["thread_ts"] = json!(sending.route.thread);
        // A preview makes Slack fetch an address that a model wrote, which could carry data out.
        (message["unfurl_links"], message["unfurl_media"]) = (json!(false), json!(false));
        message["metadata"] = json!({ "event_type": "nightjar_message", "event_payload": { "nonce": sending.nonce } });
        let posted = self.api.post("chat.postMessage", &without_nulls(message)).await?;
        Ts::read(&posted["ts"]).map(receipt).ok_or_else(Trouble::unreadable)
    }

    pub(super) async fn update(&self, ts: &str, sending: &Sending) -> Result<(), Trouble> {
        let mut message = message(sending);
        message["ts"] = json!(ts);
        self.api.post("chat.update", &message).await.map(drop)
    }

    pub(super) async fn share(&self, sending: &Sending, file: &Attachment) -> Result<Receipt, Trouble> {
        let id = self.api.upload(self.link.db.blobs(), file).await.map_err(Trouble::harmless)?;
        let (route, files) = (&sending.route, json!([{ "id": id, "title": file.name }]));
        let request = json!({ "files": files, "channel_id": route.chat, "thread_ts": route.thread });
        self.api.post("files.completeUploadExternal", &without_nulls(request)).await?;
        // The answer does not name the message, which may not even exist yet. It will follow all that does.
        let (before, since) = match self.since_last_receipt(sending).await {
            Ok(history) => history,
            Err(_) => (Ts(self.link.place_before(sending, Ts::order_at).await?), Vec::new()),
        };
        let shared = since.iter().find(|message| list(&message["files"]).iter().any(|file| file["id"] == *id));
        let newest = since.iter().filter_map(|message| Ts::read(&message["ts"])).fold(before, Ts::max);
        let pending = Receipt { id, order: newest.0 + 1, at: None };
        Ok(shared.and_then(|message| Ts::read(&message["ts"])).map_or(pending, receipt))
    }
}

/// What a new message and an update share.
fn message(sending: &Sending) -> Value {
    let plain = sending.part.plain();
    let unstyled = || RichText::render(&[Span { text: plain, style: &Style::default() }]);
    let block = sending.part.markup().map_or_else(unstyled, Into::into);
    let mut blocks = vec![serde_json::from_str(&block).unwrap_or_default()];
    for buttons in sending.buttons.chunks(BUTTONS_IN_A_BLOCK) {
        let buttons = buttons.iter().map(|(label, press)| {
            let label = json!({ "type": "plain_text", "text": shorten(label, LONGEST_LABEL - 1), "emoji": false });
            json!({ "type": "button", "text": label, "action_id": press.to_string(), "value": press.to_string() })
        });
        blocks.push(json!({ "type": "actions", "elements": Value::from_iter(buttons) }));
    }
    // Slack looks for mentions in this text, so it is escaped.
    let notification = html_escape::encode_text(&shorten(plain, LONGEST_NOTIFICATION)).into_owned();
    json!({ "channel": sending.route.chat, "text": notification, "blocks": blocks, "parse": "none" })
}

pub(super) fn without_nulls(mut request: Value) -> Value {
    request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    request
}

pub(super) fn receipt(ts: Ts) -> Receipt {
    Receipt { id: ts.to_string(), order: ts.0, at: Some(ts.time()) }
}

pub(super) fn classify(trouble: Trouble) -> SendError {
    let Trouble::Refused(code) = &trouble else { return trouble.into() };
    match code.as_str() {
        "invalid_blocks" | "invalid_blocks_format" | "msg_blocks_too_long" => SendError::MarkupRefused,
        "thread_not_found" | "invalid_thread_ts" | "cannot_reply_to_message" => SendError::ThreadGone,
        _ => trouble.into(),
    }
}
