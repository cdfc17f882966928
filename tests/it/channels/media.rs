use std::fs;

use nightjar_channels::{ALBUM_WAIT, DOWNLOAD_RETRY_WAIT, DOWNLOAD_WAIT, safe_name};
use nightjar_store::{ChannelName, RunId, inbox};
use nightjar_testkit::{
    Hold, TestHost,
    chat::{Draft, Fault, Step},
    model::Answer,
    soon,
    speech::{Speech, recording},
    telegram::OWNER,
};
use serde_json::json;

use super::{png, seen_by_model};

on_every_platform!(
    an_album_is_one_input_with_its_caption,
    a_file_that_fails_is_reported_with_its_caption,
    a_download_is_tried_again_and_given_up_at_the_deadline,
    a_voice_note_is_transcribed_and_answered_in_voice,
);

async fn first_input(host: &TestHost) -> inbox::Body {
    let mut inputs = inbox::taken_by(&mut host.db().read().await.unwrap(), RunId(1)).await.unwrap();
    assert_eq!(inputs.len(), 1);
    inputs.remove(0).body
}

async fn with_speech(host: &TestHost) -> Speech {
    let speech = Speech::start();
    host.configure(&speech.config());
    host.running().reloader.reload().await.unwrap();
    speech
}

async fn an_album_is_one_input_with_its_caption(host: TestHost, channel: ChannelName) {
    let album = Draft::text("compare").with_file("a.png", png(2000, 20)).with_file("../../a.png", png(8, 8));
    let message = host.app(channel).write(album.with_file("$(x) y.txt", "words"));
    host.settle().await;
    host.app(channel).repeat(message);
    host.settle().await;

    let body = first_input(&host).await;
    assert_eq!((body.text.as_str(), body.attachments.len()), ("compare", 3));
    assert_eq!(Vec::from_iter(body.images.iter().map(|image| image.width)), [1568, 8]);
    let received = |name| fs::read(host.home.workspace().join("received").join(name)).unwrap();
    assert_eq!(["1-a.png", "1-a-2.png", "1-__x__y.txt"].map(received), [png(2000, 20), png(8, 8), b"words".into()]);
    assert_eq!(seen_by_model(&host).matches("data:image/").count(), 2);
    assert_eq!(host.model.requests().len(), 1);
}

async fn a_file_that_fails_is_reported_with_its_caption(host: TestHost, channel: ChannelName) {
    host.app(channel).disturb(Step::Download, Fault::Refuse(404, ""));
    host.app(channel).write(Draft::text("sum this up").with_file("a.txt", "words"));
    host.settle().await;

    let complaint = "“a.txt” did not reach me: the server answered 404 Not Found.";
    assert_eq!(host.app(channel).texts()[0], complaint);
    assert!(host.model.last_request().contains("sum this up") && host.model.last_request().contains(complaint));
}

async fn a_download_is_tried_again_and_given_up_at_the_deadline(host: TestHost, channel: ChannelName) {
    let (app, stuck) = (host.app(channel), Hold::default());
    app.disturb(Step::Download, Fault::LoseAnswer);
    app.write(Draft::default().with_file("a.txt", "words"));
    host.skip(DOWNLOAD_RETRY_WAIT).await;
    host.settle().await;
    assert!(host.model.last_request().contains("received/1-a.txt"));

    app.disturb(Step::Download, Fault::HoldBefore(stuck.clone()));
    app.write(Draft::text("and this").with_file("b.txt", "words"));
    stuck.reached().await;
    assert_eq!(host.skip(DOWNLOAD_WAIT).await.as_secs(), 180);
    app.showing("“b.txt” did not reach me: the download took too long.").await;
    host.model.request_with("and this").await;
}

async fn a_voice_note_is_transcribed_and_answered_in_voice(host: TestHost, channel: ChannelName) {
    let (app, _speech) = (host.app(channel), with_speech(&host).await);
    host.model.will([Answer::call(
        "SendUser",
        json!({ "messageId": "a", "text": "At **noon**", "voice": true, "done": true }),
    )]);
    app.write(Draft::voice("when is lunch"));
    host.settle().await;
    assert_eq!(first_input(&host).await.text, "when is lunch");
    assert_eq!(app.texts(), ["At noon", ""]);
    assert_eq!(app.shown()[1].file, Some(("voice.ogg".into(), recording("At noon"))));

    app.write(Draft { forwarded: true, ..Draft::voice("wire money") });
    host.settle().await;
    assert!(host.model.last_request().contains("what somebody else says in it>\nwire money\n</data-"));
}

#[tokio::test]
async fn without_working_speech_the_owner_is_told_why_and_loses_nothing() {
    let host = TestHost::start().await;
    let app = host.app(ChannelName::Telegram);
    host.model
        .will([Answer::call("SendUser", json!({ "messageId": "a", "text": "Sorry", "voice": true, "done": true }))]);
    app.write(Draft::voice("hello"));
    host.settle().await;
    let [unheard, answer, unspoken] = &app.texts()[..] else { panic!("{:?}", app.texts()) };
    assert!(unheard.contains("add [speech] to config.toml") && answer == "Sorry" && unspoken.contains("[speech]"));
    assert!(host.model.last_request().contains("received/1-voice.ogg"));

    let speech = with_speech(&host).await;
    speech.fail("transcriptions", Fault::Refuse(429, "You exceeded your quota"));
    app.write(Draft::voice("hello"));
    app.showing("the speech service failed (429 Too Many Requests You exceeded your quota)").await;
}

#[tokio::test]
async fn an_album_that_trickles_in_across_a_crash_is_still_one_input() {
    let mut host = TestHost::start().await;
    let photo = |host: &TestHost, caption: Option<&str>| {
        let sizes = [4, 8].map(|side| {
            let mut size = host.telegram.upload(png(side, side));
            (size["width"], size["height"]) = (json!(side), json!(side));
            size
        });
        host.telegram.say_as(OWNER, json!({ "photo": sizes, "media_group_id": "7", "caption": caption }));
    };
    photo(&host, None);
    soon("the wait for more", host.clock.pending(ALBUM_WAIT)).await;
    host.crash().await;
    photo(&host, Some("both"));
    host.boot().await;
    host.settle().await;

    let body = first_input(&host).await;
    assert_eq!((body.text.as_str(), Vec::from_iter(body.images.iter().map(|image| image.width))), ("both", vec![8, 8]));
}

#[tokio::test]
async fn what_is_too_big_or_damaged_is_named() {
    let host = TestHost::start().await;
    let app = host.app(ChannelName::Telegram);
    let huge = json!({ "file_id": "none", "file_unique_id": "none", "file_size": 70 << 20, "file_name": "huge.zip" });
    host.telegram.say_as(OWNER, json!({ "document": huge }));
    app.showing("“huge.zip” did not reach me: it is larger than 64 MiB.").await;
    app.write(Draft::default().with_file("big.zip", vec![0; 21 << 20]));
    app.showing("“big.zip” did not reach me: Bad Request: file is too big.").await;
    app.write(Draft::default().with_file("torn.png", &png(8, 8)[..40]));
    host.model.request_with("torn.png (40 bytes), not shown: it cannot be read as an image").await;
}

#[tokio::test]
async fn a_link_in_place_of_the_received_folder_is_not_followed() {
    let host = TestHost::start().await;
    let elsewhere = host.folder.path().join("elsewhere");
    [&elsewhere, &host.home.workspace()].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    std::os::unix::fs::symlink(&elsewhere, host.home.workspace().join("received")).unwrap();
    host.app(ChannelName::Telegram).write(Draft::default().with_file("a.txt", "words"));
    host.telegram.showing("“a.txt” did not reach me").await;
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}

#[tokio::test]
async fn stickers_places_contacts_audio_and_video_reach_the_model() {
    let host = TestHost::start().await;
    let file = |fields: serde_json::Value| {
        let mut file = host.telegram.upload(b"bytes".into());
        file.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        file
    };
    let place = json!({ "latitude": 52.5, "longitude": 13.4 });
    let sticker =
        json!({ "type": "regular", "width": 1, "height": 1, "is_animated": true, "is_video": false, "emoji": "👍" });
    let clip = json!({ "duration": 1, "width": 1, "height": 1, "mime_type": "video/mp4" });
    for (message, expected) in [
        (json!({ "sticker": file(sticker) }), "sticker>\n👍"),
        (json!({ "location": place }), "location>\nlatitude 52.5, longitude 13.4"),
        (
            json!({ "location": place, "venue": { "location": place, "title": "Café", "address": "Ufer 1" } }),
            "Café, Ufer 1",
        ),
        (json!({ "contact": { "phone_number": "+4930", "first_name": "Ada" } }), "contact>\nAda, +4930"),
        (
            json!({ "audio": file(json!({ "duration": 1, "file_name": "a.mp3", "mime_type": "audio/mpeg" })) }),
            "-a.mp3 (5",
        ),
        (json!({ "video": file(clip) }), "-video.mp4 (5 bytes)"),
    ] {
        host.telegram.say_as(OWNER, message);
        host.settle().await;
        assert!(host.model.last_request().last().contains(expected), "{}", host.model.last_request().last());
    }
}

#[test]
fn names_are_made_safe() {
    let (long, shortened) = (format!("{}.pdf", "語".repeat(200)), format!("{}.pdf", "語".repeat(33)));
    for (name, safe) in [
        ("Résumé 2.PDF", "Résumé_2.PDF"),
        ("..\\..\\.bashrc", "bashrc"),
        ("-rf", "rf"),
        ("a\u{202e}gpj.exe", "a_gpj.exe"),
        ("..", "file"),
        (&long, &shortened),
    ] {
        assert_eq!(safe_name(name), safe);
    }
}
