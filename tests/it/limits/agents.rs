//! Workers whose commands, files, diffs and agents give far too much.

use std::fs;

use nightjar_testkit::{TestHost, model::Answer};
use serde_json::{Value, json};

use super::{
    Capped,
    tools::{bot_answers, model_reads},
};
use crate::crew::{broken_site, last_call, order, shell};

/// Starts a Host, and a worker that makes these calls.
async fn work(host: &TestHost, more: Value, calls: Vec<Answer>) -> Capped {
    let capped = Capped::serve(host).await;
    host.model.script(move |request| match request.offers("SendUser") {
        true => bot_answers(request),
        false => calls.get(request.said_by("tool").len()).cloned().unwrap_or_else(|| Answer::prose("done")),
    });
    host.model.will([last_call("SessionCreate", order("work", more))]);
    host.telegram.say("go on");
    capped
}

/// Waits for the report, which must be of an ordinary size.
async fn report(host: &TestHost, capped: &mut Capped) -> String {
    let report = model_reads(host, capped, "Cost so far").await.last().to_owned();
    assert!(report.len() < 30_000, "{}", report.len());
    capped.still_answers(host).await;
    report
}

#[tokio::test]
async fn endless_output_and_huge_files_are_cut_short() {
    let host = TestHost::builder().prepare();
    let workspace = host.home.workspace();
    fs::create_dir_all(&workspace).unwrap();
    fs::File::create(workspace.join("huge")).unwrap().set_len(8 << 30).unwrap();
    fs::write(workspace.join("line"), "a".repeat(40 << 20)).unwrap();
    fs::write(workspace.join("lines"), "a\n".repeat(1 << 20)).unwrap();
    let edit = |path, new: String| Answer::call("Edit", json!({ "path": path, "old": "a", "new": new, "all": true }));
    let grep = |path| Answer::call("Grep", json!({ "pattern": "a", "path": path }));
    let (calls, expected): (Vec<_>, Vec<_>) = [
        (shell("yes"), "It printed 256 MiB, so its output was closed"),
        (Answer::call("Read", json!({ "path": "huge" })), "larger than 32 MiB"),
        (Answer::call("Read", json!({ "path": "lines" })), "Go on with offset 2001"),
        (edit("huge", "b".into()), "larger than 32 MiB"),
        (edit("lines", "b".repeat(1000)), "would be larger than 32 MiB"),
        (grep("line"), "not searched to its end"),
        (grep("lines"), "stopped early"),
    ]
    .into_iter()
    .unzip();
    let mut capped = work(&host, json!({ "verify": "yes" }), calls).await;
    assert!(report(&host, &mut capped).await.contains("did not pass: exit status 141"));
    let request = crate::crew::worker_requests(&host).pop().unwrap();
    assert_eq!(request.said_by("tool").len(), expected.len());
    for (result, expected) in request.said_by("tool").into_iter().zip(expected) {
        assert!(result.contains(expected) && result.len() < 45_000, "{expected}: {result:.500}");
    }
}

#[tokio::test]
async fn a_huge_diff_is_measured_but_neither_attached_nor_published() {
    let host = TestHost::builder().prepare();
    broken_site(&host);
    let make = "seq -f '%0100g' 200000 > built.txt; seq -f 'file-%0200g' 300 | xargs touch";
    let mut capped = work(&host, json!({ "project": "site" }), vec![shell(make)]).await;
    let report = report(&host, &mut capped).await;
    assert!(report.contains("larger than 16 MiB") && report.contains("301 files changed"), "{report}");
    assert!(!host.home.workspace().join("reports").exists());

    host.model.will([Answer::tool_call("SessionPublish", json!({ "id": 2 }))]);
    host.telegram.say("publish it");
    model_reads(&host, &mut capped, "Error: The diff is larger than 16 MiB").await;
}

/// The report of an agent that runs the script `then` once it is prompted.
async fn report_of_agent(then: &str) -> String {
    let script = format!(
        r#"many() {{ yes "$1" | head -n "$2" | tr -d '\n'; }}
        answer() {{ echo '{{"jsonrpc":"2.0","id":'"$id"',"result":'"$1}}"; }}
        update='{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"s","update":{{"sessionUpdate":'
        chunk=$update'"agent_message_chunk","content":{{"type":"text","text":"'
        while read -r line; do
          id=${{line#*'"id":'}}; id=${{id%%[,\}}]*}}
          case $line in
            *'"initialize"'*) answer '{{"protocolVersion":1}}' ;;
            *'"session/new"'*) answer '{{"sessionId":"s"}}' ;;
            *'"session/prompt"'*) {then} ;;
          esac
        done"#
    );
    let config = toml::to_string(&json!({ "workers": { "other": { "command": ["sh", "-c", script] } } })).unwrap();
    let host = TestHost::builder().config(&config).prepare();
    let mut capped = work(&host, json!({ "profile": "other" }), Vec::new()).await;
    report(&host, &mut capped).await
}

#[tokio::test]
async fn an_agent_that_says_too_much_fails_with_the_reason() {
    for (then, expected) in [
        ("cat /dev/zero", "more than 16 MiB in a message"),
        ("many '{\"a\":' 100000; echo", "nests more than 100 deep"),
        ("printf '{\"a\":['; many 0, 4000000; echo '0]}'", "more than 250000 values"),
        ("yes", "more than 256 MiB or 1000000 lines"),
        ("yes {", "it left 1000 messages unread"),
        (r#"yes '{"jsonrpc":"2.0","id":1,"method":"fs/list"}'"#, "it left 1000 messages unread"),
        ("exec yes oops >&2", "It printed 256 MiB"),
    ] {
        let report = report_of_agent(then).await;
        assert!(report.contains("failed") && report.contains(expected), "{then}: {report}");
    }
}

#[tokio::test]
async fn an_agent_that_floods_is_read_only_as_fast_as_it_is_recorded() {
    let calls = r#"yes "$update"'"tool_call","toolCallId":"a","title":"A","status":"completed"}}}'"#;
    let report = report_of_agent(calls).await;
    assert!(report.contains("more than 3000 steps"), "{report}");
}

#[tokio::test]
async fn an_agent_that_says_much_and_exits_at_once_is_heard_to_the_end() {
    let end = r#"answer '{"stopReason":"end_turn"}'; exit"#;
    let chunks = format!(r#"yes "$chunk"'ab"}}}}}}}}' | head -n 2000; echo "$chunk"'end"}}}}}}}}'; {end}"#);
    assert!(report_of_agent(&chunks).await.contains(&format!("claims>\n{}end\n", "ab".repeat(2000))));
    let long = format!(r#"printf %s "$chunk"; many abcdefghij 800000; echo '"}}}}}}}}'; {end}"#);
    assert!(report_of_agent(&long).await.contains("abcdefghij…"));
}
