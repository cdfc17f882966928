//! A large file must not pass through memory.

use std::fs;

use nightjar_store::{ChannelName, Clock};
use nightjar_testkit::{TestHost, model::Answer};
use serde_json::json;

use crate::{
    measure::report,
    process::{Process, figure},
};

const FILE_SIZE: usize = 45_000_000;

pub async fn run() {
    // Discord takes no file of this size.
    for channel in [ChannelName::Telegram, ChannelName::Slack] {
        memory_for_a_file(channel).await;
    }
}

/// With the Host in a process of its own, because the stand-in keeps the whole file.
async fn memory_for_a_file(channel: ChannelName) {
    let host = TestHost::builder().channel(channel).at(Clock::System.now()).prepare();
    fs::create_dir_all(host.home.workspace()).unwrap();
    fs::write(host.home.workspace().join("large.bin"), vec![7; FILE_SIZE]).unwrap();
    let process = Process::serve(&host.home).await;
    let app = host.app(channel);
    app.all_confirmed().await;
    app.say("hello");
    app.showing("Re: hello").await;
    let before = process.mebibytes("VmRSS");

    let arguments =
        json!({ "messageId": "a", "attachments": [{ "ref": "large.bin" }], "more": ["sent"], "done": true });
    host.model.will([Answer::call("SendUser", arguments)]);
    app.say("the file?");
    app.showing("sent").await;
    // Its answer follows the file.
    app.say("thanks");
    app.showing("Re: thanks").await;
    assert!(app.shown().iter().any(|shown| shown.file.as_ref().is_some_and(|(_, bytes)| bytes.len() == FILE_SIZE)));
    let extra = process.mebibytes("VmHWM").zip(before).map(|(peak, before)| peak - before);
    report(&format!("extra memory to send 45 MB on {channel} (MiB)"), figure(extra, 1));
}
