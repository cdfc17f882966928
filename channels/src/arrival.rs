//! From what was written or pressed in a private chat, on any platform, to the inbox.

use nightjar_outbox::{
    cards::Answered,
    intake::{self, OwnerMessage},
};
use nightjar_store::{
    Result, Route, Tx,
    inbox::{self, Body},
    text::shorten,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    UserId,
    link::Link,
    media::{self, RemoteFile},
};

/// How much of an earlier message is repeated with a reply to it.
pub(crate) const LONGEST_QUOTE: usize = 500;

pub(crate) struct Arrival {
    pub sender: UserId,
    /// Its source key is that of the message as first written.
    pub message: OwnerMessage,
    /// Tells this edit of the message from any other.
    pub edit: Option<String>,
    pub files: Vec<RemoteFile>,
    /// Shared by messages that the owner sent as one.
    pub album: Option<String>,
}

impl Arrival {
    pub fn new(sender: UserId, message: OwnerMessage) -> Self {
        Self { sender, message, edit: None, files: Vec::new(), album: None }
    }
}

/// A message in a form that cannot be read is passed on as it came, rather than lost.
pub(crate) fn unknown_kind(raw: &Value) -> Body {
    Body::default().with_data("a message of an unknown kind", shorten(&raw.to_string(), 8000))
}

impl Link {
    /// When this returns, all of it is stored and the platform may be told so.
    pub async fn receive(&self, arrivals: impl IntoIterator<Item = Arrival>) -> Result<()> {
        let mut owners = Vec::new();
        for arrival in arrivals {
            if self.owner.is(&arrival.sender) {
                owners.push(arrival);
            } else if self.owner.is_proved_by(&arrival.sender, &arrival.message.body.text, self.db.clock().now()) {
                self.pair(arrival).await?;
            }
        }
        if owners.is_empty() {
            return Ok(());
        }
        // Messages that came together are stored together, so that one model call answers them.
        let mut tx = self.db.write().await?;
        for arrival in owners {
            accept(&mut tx, arrival).await?;
        }
        tx.commit().await
    }

    /// Stores what a chat's history held up to `cursor`. Only this moves the cursor: a live message says nothing
    /// about those before it.
    pub async fn caught_up(&self, owner: &UserId, chat: &str, mut missed: Vec<Arrival>, cursor: i64) -> Result<()> {
        missed.sort_by_key(|arrival| arrival.message.body.order);
        let mut tx = self.db.write().await?;
        for arrival in missed.into_iter().filter(|arrival| arrival.sender == *owner) {
            accept(&mut tx, arrival).await?;
        }
        self.set_cursor(&mut tx, owner, chat, cursor).await?;
        tx.commit().await
    }

    /// `None` unless it was the owner who pressed.
    pub async fn press(&self, sender: &UserId, data: &str, from: &Route) -> Result<Option<Answered>> {
        if !self.owner.is(sender) {
            return Ok(None);
        }
        let Ok(press) = data.parse() else { return Ok(Some(Answered::NoSuchButton)) };
        let mut tx = self.db.write().await?;
        let answered = intake::press(&mut tx, press, from).await?;
        tx.commit().await.map(|()| Some(answered))
    }

    async fn pair(&self, Arrival { sender, message, .. }: Arrival) -> Result<()> {
        let chat = message.route.chat.clone();
        let mut tx = self.db.write().await?;
        self.set_cursor(&mut tx, &sender, &chat, message.body.order.unwrap_or_default()).await?;
        self.owner.pair(tx, sender, message).await?;
        self.state().chat = Some(chat);
        Ok(())
    }
}

async fn accept(tx: &mut Tx, Arrival { mut message, edit, mut files, album, .. }: Arrival) -> Result<()> {
    if let Some(edit) = edit {
        // If the edit came first, the words that it replaced must not follow it.
        if !inbox::spend_key(tx, message.source_key.clone()).await? {
            // They came with the message as first written.
            files.clear();
        }
        // Platforms date an edit to the second, which two can share.
        message.source_key += &format!(":edit:{edit}:{}", hex::encode(&Sha256::digest(&message.body.text)[..4]));
        message.body.edited = true;
    }
    if files.is_empty() {
        intake::accept(tx, message).await.map(drop)
    } else {
        media::hold(tx, message, files, album).await
    }
}
