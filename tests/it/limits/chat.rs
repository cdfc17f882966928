//! What the platforms answer and deliver, and the files that come through them.

use std::{io::Write, time::Duration};

use flate2::{Compression, Crc, write::ZlibEncoder};
use nightjar_store::{ChannelName, Clock};
use nightjar_testkit::{
    Detour, Script, TestHost,
    chat::{ChatApp, Draft, PLATFORMS},
    model::Answer,
};
use serde_json::json;

use super::Capped;
use crate::channels::{attachments, png};

/// The platforms' clocks are ahead of the program's, so that it takes whatever they hold as new.
pub fn on_platforms() -> TestHost {
    let builder = TestHost::builder().at(Clock::System.now() + Duration::from_secs(3600));
    builder.channel(ChannelName::Slack).channel(ChannelName::Discord).prepare()
}

fn detour(host: &TestHost, channel: ChannelName) -> Detour {
    let app = host.app(channel);
    let detour = Detour::to(app.server());
    host.configure(&app.config(true).replace(&app.server().url(), &detour.server.url()));
    detour
}

async fn answers(capped: &mut Capped, app: &dyn ChatApp) {
    let text = format!("hello {}", app.channel());
    app.say(&text);
    capped.survives(app.showing(&format!("Re: {text}"))).await;
}

/// The log's lines about a channel hold this trouble.
fn assert_logged(capped: &Capped, channel: ChannelName, trouble: &str) {
    assert!(
        capped.log().lines().any(|line| line.contains(&channel.to_string()) && line.contains(trouble)),
        "{channel}"
    );
}

#[tokio::test]
async fn an_answer_without_end_is_refused() {
    let host = on_platforms();
    let detours = PLATFORMS.map(|channel| detour(&host, channel));
    for (detour, call) in detours.iter().zip(["GetUpdates", "apps.connections.open", "gateway/bot"]) {
        detour.answer(call, 200, Script::endless("{\"result\":[", "0,"));
    }
    let mut capped = Capped::serve(&host).await;
    for channel in PLATFORMS {
        answers(&mut capped, host.app(channel)).await;
        assert_logged(&capped, channel, "larger than 16 MiB");
    }
}

#[tokio::test]
async fn a_history_without_end_is_refused() {
    let host = on_platforms();
    let detour = detour(&host, ChannelName::Slack);
    let page = json!({ "ok": true, "messages": [{ "text": "a" }], "response_metadata": { "next_cursor": "again" } });
    (0..500).for_each(|_| detour.answer("conversations.history", 200, Script::whole(page.to_string())));
    let mut capped = Capped::serve(&host).await;
    answers(&mut capped, &host.slack).await;
    assert_logged(&capped, ChannelName::Slack, "more than 500 pages");
}

#[tokio::test]
async fn a_deep_event_is_skipped_and_a_huge_one_replaces_the_connection() {
    let host = on_platforms();
    let mut capped = Capped::serve(&host).await;
    let deep = (0..200).fold(json!([]), |inner, _| json!([inner]));
    for app in [&host.slack as &dyn ChatApp, &host.discord] {
        app.all_confirmed().await;
    }
    for event in [deep, json!("x".repeat(5 << 20))] {
        host.slack.dispatch(event.clone());
        host.discord.dispatch("MESSAGE_CREATE", event);
    }
    for channel in [ChannelName::Slack, ChannelName::Discord] {
        answers(&mut capped, host.app(channel)).await;
        assert_logged(&capped, channel, "larger than 4 MiB");
    }
    assert_eq!([host.slack.sockets.opened(), host.discord.sockets.opened()], [2, 2]);
}

#[tokio::test]
async fn a_flood_from_strangers_costs_nothing_and_one_from_the_owner_loses_nothing() {
    let host = TestHost::builder().prepare();
    (0..1000).for_each(|stranger| drop(host.telegram.say_as(10_000 + stranger, json!({ "text": "x".repeat(4096) }))));
    let mut capped = Capped::serve(&host).await;
    capped.still_answers(&host).await;
    assert_eq!(host.model.requests().len(), 1);

    (0..300).for_each(|number| drop(host.telegram.say(&format!("note {number}."))));
    capped.still_answers(&host).await;
    let prompt = host.model.last_request().said_by("user").concat();
    assert!((0..300).all(|number| prompt.matches(&format!("note {number}.")).count() == 1));
}

#[tokio::test]
async fn a_file_or_a_transcript_without_end_is_refused() {
    let host = on_platforms();
    let detour = Detour::to(host.discord.server());
    let url = detour.server.url();
    host.configure(&format!("speech.base_url = '{url}'"));
    detour.answer("/file", 200, Script::endless("", "x"));
    detour.answer("/transcriptions", 200, Script::endless("{\"text\":\"", "la "));
    let mut capped = Capped::serve(&host).await;

    let file = json!({ "id": "1", "filename": "small.txt", "size": 1, "url": format!("{url}/file"), "proxy_url": url });
    host.discord.dispatch("MESSAGE_CREATE", host.discord.write_unannounced(json!({ "attachments": [file] })));
    capped.survives(host.discord.showing("“small.txt” did not reach me: it is larger than 64 MiB")).await;
    host.discord.write(Draft::voice("la"));
    capped.survives(host.discord.showing("its answer is larger than 16 MiB")).await;
    capped.still_answers(&host).await;
}

#[tokio::test]
async fn too_many_files_are_refused_and_a_long_album_is_divided() {
    let host = on_platforms();
    let mut capped = Capped::serve(&host).await;
    let many = |count| (0..count).fold(Draft::default(), |draft, n| draft.with_file(&format!("{n}.txt"), "a"));
    let received = || host.home.workspace().join("received").read_dir().unwrap().count();

    host.discord.write(many(1000));
    capped.survives(host.discord.showing("I take 30 files at a time. Send the other 970 again.")).await;
    answers(&mut capped, &host.discord).await;
    assert_eq!(received(), 30);

    host.telegram.write(many(40));
    capped.still_answers(&host).await;
    assert_eq!(received(), 70);
}

#[tokio::test]
async fn a_small_image_of_very_many_pixels_is_not_decoded() {
    let host = TestHost::builder().prepare();
    let mut capped = Capped::serve(&host).await;
    let (mut png, mut checksum) = (png(1, 1), Crc::new());
    png[16..24].copy_from_slice(&[12_000_u32.to_be_bytes(); 2].concat());
    checksum.update(&png[12..29]);
    png[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    let gif = b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\xff\xff\xff\xff\0\x02\x02D\x01\0;";
    for (bomb, side) in [(png, 12_000), (gif.into(), 65_535)] {
        host.telegram.write(Draft::default().with_file("bomb", bomb));
        let refusal = format!("not shown: its {side}×{side} pixels would take more than 256 MiB");
        capped.survives(host.model.request_with(&refusal)).await;
    }
    capped.still_answers(&host).await;
}

/// Inflates to two gibibytes.
fn zlib_bomb() -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let [start, block] = [(); 2].map(|()| {
        encoder.write_all(&vec![b' '; 1 << 20]).and_then(|()| encoder.flush()).unwrap();
        std::mem::take(encoder.get_mut())
    });
    [start, block.repeat(2047)].concat()
}

#[tokio::test]
async fn a_pdf_that_explodes_loops_or_nests_ends_only_its_reader() {
    let host = TestHost::builder().prepare();
    let mut capped = Capped::serve(&host).await;
    let pdfs = [
        attachments::pdf("/Filter /FlateDecode", &zlib_bomb()),
        attachments::pdf("", b"/X Do"),
        attachments::pdf(&format!("/Deep {}{}", "[".repeat(100_000), "]".repeat(100_000)), b""),
        attachments::pdf("", "[".repeat(100_000).as_bytes()),
    ];
    for (number, pdf) in pdfs.iter().enumerate() {
        attachments::put(&host, &format!("{number}.pdf"), pdf);
        host.model.will([attachments::read(&format!("{number}.pdf")), Answer::say(&format!("tried {number}"))]);
        host.telegram.say("read it");
        capped.survives(host.telegram.showing(&format!("tried {number}"))).await;
        let request = host.model.last_request();
        assert!(request.last().contains(&format!("{number}.pdf: this PDF")), "{}", request.last());
    }
    capped.still_answers(&host).await;
}
