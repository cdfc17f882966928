//! What a Telegram message holds besides words.

use teloxide::types::{FileMeta, Location, Message};

use crate::media::{RemoteFile, Speaker};

pub(super) fn file(message: &Message) -> Option<RemoteFile> {
    let remote = |file: &FileMeta, name: Option<&str>, usual_name: &str| RemoteFile {
        source: file.id.0.clone(),
        name: name.unwrap_or(usual_name).into(),
        // teloxide's word for a size that Telegram left out.
        size: (file.size != u32::MAX).then_some(file.size.into()),
        voice: None,
    };
    let speaker = if message.forward_origin().is_some() { Speaker::Other } else { Speaker::Owner };
    let spoken = |file, name| RemoteFile { voice: Some(speaker), ..remote(file, None, name) };
    let largest_photo = message.photo().and_then(|sizes| sizes.iter().max_by_key(|size| size.width));
    let found = [
        largest_photo.map(|photo| remote(&photo.file, None, "photo.jpg")),
        message.document().map(|document| remote(&document.file, document.file_name.as_deref(), "document")),
        message.audio().map(|audio| remote(&audio.file, audio.file_name.as_deref(), "audio.mp3")),
        message.video().map(|video| remote(&video.file, video.file_name.as_deref(), "video.mp4")),
        message.animation().map(|clip| remote(&clip.file, clip.file_name.as_deref(), "animation.mp4")),
        message.sticker().filter(|sticker| sticker.is_static()).map(|it| remote(&it.file, None, "sticker.webp")),
        message.voice().map(|voice| spoken(&voice.file, "voice.ogg")),
        message.video_note().map(|note| spoken(&note.file, "video-note.mp4")),
    ];
    found.into_iter().flatten().next()
}

/// What is neither words nor a file, as a label and a text.
pub(super) fn other(message: &Message) -> Option<(&'static str, String)> {
    let place = |location: &Location| format!("latitude {}, longitude {}", location.latitude, location.longitude);
    if let Some(venue) = message.venue() {
        Some(("place", format!("{}, {} ({})", venue.title, venue.address, place(&venue.location))))
    } else if let Some(location) = message.location() {
        Some(("location", place(location)))
    } else if let Some(contact) = message.contact() {
        let name = format!("{} {}", contact.first_name, contact.last_name.as_deref().unwrap_or_default());
        let card = contact.vcard.as_deref().unwrap_or_default();
        Some(("contact", format!("{}, {}\n{card}", name.trim(), contact.phone_number).trim_end().into()))
    } else if let Some(sticker) = message.sticker() {
        Some(("sticker", sticker.emoji.clone().unwrap_or_default()))
    } else if let Some(poll) = message.poll() {
        let options: String = poll.options.iter().map(|option| format!("\n- {}", option.text)).collect();
        Some(("poll", format!("{}{options}", poll.question)))
    } else {
        let is_unreadable = message.text().is_none() && file(message).is_none();
        is_unreadable.then(|| ("attachment", "The message is of a kind that cannot be read.".into()))
    }
}
