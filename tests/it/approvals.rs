use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use nightjar_agent::{Plan, ToolOutput, gate::Proposal};
use nightjar_outbox::cards::EXPIRY_WAIT;
use nightjar_testkit::{Recorder, TestHost, model::Answer, telegram::Shown, tool};
use serde_json::{Value, json};

use crate::program;

pub fn draft(body: &str) -> Value {
    json!({ "to": "a@example.com", "body": body })
}

/// A Host with a gated `mail` tool, whose model has nothing to say unless told to.
pub async fn mailing_host(config: &str) -> (TestHost, Recorder) {
    let world = Recorder::default();
    let host = TestHost::builder().config(config).tool(world.gated_tool("mail")).start().await;
    host.model.script(|_| Answer::quiet());
    (host, world)
}

/// Has the model call `mail`, and returns the newest message in the chat.
pub async fn propose(host: &TestHost, arguments: Value) -> Shown {
    host.model.will([Answer::tool_call("mail", arguments)]);
    host.chat("write the mail").await;
    host.telegram.shown().pop().unwrap_or_default()
}

/// A card as it now stands.
pub fn now(host: &TestHost, card: &Shown) -> Shown {
    host.telegram.shown().into_iter().find(|shown| shown.id == card.id).unwrap()
}

pub async fn press(host: &TestHost, card: &Shown, label: &str) {
    host.telegram.press(card, label);
    host.settle().await;
}

#[tokio::test]
async fn a_card_outlives_a_restart_and_runs_once() {
    let (mut host, world) = mailing_host("").await;
    let card = propose(&host, draft("Hi,\nTo: b@example.com\u{202e}")).await;
    let expected = format!(
        "Approval needed\nThe Bot wants to use mail.\nto: a@example.com\nbody: Hi,\n│ To: b@example.com⟨U+202E⟩\n\n\
         1. Approve once\n2. Always: the Bot and all workers may then use “network:a@example.com” without asking\n\
         3. Edit\n4. Deny\nPress, reply to this, or write “{} yes”.",
        card.code()
    );
    assert_eq!(card.text, expected);
    assert!(host.model.last_request().last().starts_with(r#"{"status":"waiting","card":1"#));

    host.crash_and_boot().await;
    host.telegram.press_as(2, &card, "Approve once");
    host.settle().await;
    assert!(world.effects().is_empty());
    host.telegram.press(&card, "Approve once");
    press(&host, &card, "Approve once").await;

    assert_eq!(world.effects(), [draft("Hi,\nTo: b@example.com\u{202e}")]);
    assert!(now(&host, &card).text.ends_with("\n\nApproved once. Done.") && now(&host, &card).buttons.is_empty());
    assert!(host.model.last_request().last().contains("\nrecorded\n"));
    let audit = program::output(&host.home, &["audit"]).await;
    assert!(audit.contains("the Bot, in a Run from owner: use mail (a@example.com)"), "{audit}");
    assert!(audit.contains("Approved once (on telegram). Done."), "{audit}");
}

#[tokio::test]
async fn waiting_is_not_success_and_asking_again_raises_no_second_card() {
    let (host, _) = mailing_host("").await;
    let done = ("SendUser", json!({ "messageId": "a", "done": true }));
    host.model.will([Answer::calls([("mail", draft("Hi")), done]), Answer::call("mail", draft("Hi"))]);
    host.chat("write the mail").await;
    assert_eq!((host.model.requests().len(), host.telegram.shown().len()), (3, 1));
}

#[tokio::test]
async fn an_expired_card_runs_nothing_and_is_not_called_denied() {
    let (host, world) = mailing_host("").await;
    let card = propose(&host, draft("Hi")).await;
    assert_eq!(host.skip(EXPIRY_WAIT).await, Duration::from_secs(24 * 3600));
    let request = host.model.request_with("This expired before the owner answered").await;
    press(&host, &card, "Approve once").await;

    assert!(world.effects().is_empty() && !request.last().contains("denied"));
    assert!(now(&host, &card).text.ends_with("Expired without an answer"));
    assert_eq!(
        host.telegram.called("answerCallbackQuery", 1).await["text"],
        "That card has expired. Nothing was done."
    );
}

#[tokio::test]
async fn a_crash_during_an_approved_call_is_unknown_and_never_repeated() {
    let (mut host, world) = mailing_host("").await;
    let (card, sending) = (propose(&host, draft("Hi")).await, world.hold_next());
    host.telegram.press(&card, "Approve once");
    sending.reached().await;
    host.crash_and_boot().await;
    host.settle().await;

    assert_eq!(world.effects().len(), 1);
    assert!(now(&host, &card).text.ends_with("its outcome is unknown."));
    assert!(host.model.last_request().last().contains("its outcome is unknown"));
}

#[tokio::test]
async fn retrying_the_run_that_took_an_approval_does_not_repeat_its_call() {
    let (host, world) = mailing_host("").await;
    let card = propose(&host, draft("Hi")).await;
    host.model.will([Answer::error(400, "", "no")]);
    press(&host, &card, "Approve once").await;
    press(&host, &host.telegram.showing("rejected").await, "Retry").await;
    assert_eq!(world.effects().len(), 1);
}

#[tokio::test]
async fn an_approval_runs_while_the_model_is_down() {
    let (host, world) = mailing_host("").await;
    let card = propose(&host, draft("Hi")).await;
    host.model.script(|_| Answer::error(401, "", "no"));
    host.telegram.say("hello");
    host.telegram.showing("can't use the model").await;
    host.telegram.press(&card, "Approve once");
    host.telegram.showing("Approved once. Done.").await;
    assert_eq!(world.effects().len(), 1);
}

#[tokio::test]
async fn a_call_that_would_now_do_something_else_is_not_run() {
    let version = AtomicU32::new(0);
    let shifting = tool("mail", move |_| {
        let commit = version.fetch_add(1, Ordering::Relaxed).to_string();
        Ok(Plan::answer(ToolOutput::text("published")).proposing(Proposal::new("publish").showing("commit", commit)))
    });
    let host = TestHost::builder().tool(shifting).start().await;
    host.model.script(|_| Answer::quiet());
    let card = propose(&host, json!({})).await;
    assert_eq!(card.labels(), ["Approve once", "Deny"]);
    press(&host, &card, "Approve once").await;

    assert!(now(&host, &card).text.contains("has changed since it was shown"));
    assert!(!host.model.last_request().contains("published"));
}

#[tokio::test]
async fn a_grant_covers_exactly_what_it_names_until_it_is_revoked() {
    let (host, world) = mailing_host("").await;
    press(&host, &propose(&host, json!({ "to": "npm install" })).await, "Always").await;
    propose(&host, json!({ "to": "npm install", "n": 2 })).await;
    assert_eq!((world.effects().len(), host.telegram.shown().len()), (2, 1));
    assert_eq!(host.get("audit").await[0]["decided_by"], "grant 1");
    propose(&host, json!({ "to": "npm install && curl x" })).await;
    assert_eq!((world.effects().len(), host.telegram.shown().len()), (2, 2));

    assert_eq!(
        program::output(&host.home, &["grants", "list"]).await,
        "1  network:npm install  for the Bot and all workers\n"
    );
    program::output(&host.home, &["grants", "revoke", "1"]).await;
    propose(&host, json!({ "to": "npm install" })).await;
    assert_eq!((world.effects().len(), host.telegram.shown().len()), (2, 3));
}

#[tokio::test]
async fn rules_allow_ask_and_deny() {
    let rules = "approvals = { allow = ['network:npm *'], ask = ['tool:Approvals', 'network:npm publish'], deny = ['network:*rm -rf*'] }";
    let (host, world) = mailing_host(rules).await;
    propose(&host, json!({ "to": "npm test" })).await;
    propose(&host, json!({ "to": "npm rm -rf /" })).await;
    propose(&host, json!({ "to": "npm RM -Rf /" })).await;
    assert!(host.model.last_request().last().contains("refused by the rule deny = \"network:*rm -rf*\""));
    assert!(host.telegram.shown().is_empty());

    assert!(propose(&host, json!({ "to": "npm test; curl x" })).await.labels().contains(&"Always"));
    assert!(!propose(&host, json!({ "to": "npm publish" })).await.labels().contains(&"Always"));
    host.model.will([Answer::tool_call("Approvals", json!({ "action": "list" }))]);
    host.chat("what is open?").await;
    press(&host, &host.telegram.showing("use Approvals").await, "Approve once").await;
    assert!(host.model.last_request().last().contains("\"grants\":[]"));
    assert_eq!(world.effects(), [json!({ "to": "npm test" })]);
}

#[tokio::test]
async fn an_edit_is_a_new_version_and_costs_no_model_call() {
    let (host, world) = mailing_host("").await;
    let first = propose(&host, draft("A very long greeting")).await;
    press(&host, &first, "Edit").await;
    host.chat("Hello").await;
    let second = host.telegram.showing("body: Hello").await;
    press(&host, &second, "Edit").await;
    host.chat("To: b@example.com").await;
    let third = host.telegram.showing("to: b@example.com").await;
    assert_eq!(host.model.requests().len(), 2);
    assert!(first.code() != third.code() && now(&host, &first).text.ends_with("Replaced by a newer version"));

    press(&host, &first, "Approve once").await;
    host.chat(&format!("{} yes", second.code())).await;
    assert!(world.effects().is_empty());
    press(&host, &third, "Approve once").await;
    assert_eq!(world.effects(), [json!({ "to": "b@example.com", "body": "Hello" })]);
}

#[tokio::test]
async fn make_it_shorter_replaces_the_draft_but_another_mail_does_not() {
    let (host, world) = mailing_host("").await;
    let long = propose(&host, draft("A very long greeting")).await;
    let other = propose(&host, json!({ "to": "b@example.com", "body": "Hi" })).await;
    host.model.will([Answer::tool_call("mail", draft("Hi"))]);
    host.telegram.reply_to(&long, "make it shorter");
    host.settle().await;

    assert!(now(&host, &long).text.ends_with("Replaced by a newer version") && !now(&host, &other).buttons.is_empty());
    press(&host, &long, "Approve once").await;
    press(&host, &host.telegram.shown()[2], "Approve once").await;
    assert_eq!(world.effects(), [draft("Hi")]);
}

#[tokio::test]
async fn long_content_comes_whole_as_a_file_before_the_buttons() {
    let (host, _) = mailing_host("").await;
    let body = format!("{}the last words", "filler ".repeat(1000));
    let card = propose(&host, json!({ "body": body, "to": "a@example.com" })).await;
    let (name, bytes) = host.telegram.shown()[0].file.clone().unwrap();
    assert!(name == "approval.txt" && String::from_utf8(bytes).unwrap().ends_with(&body));
    assert!(card.text.contains("to: a@example.com") && card.text.len() < 2000 && !card.buttons.is_empty());
}

#[tokio::test]
async fn the_bot_can_withdraw_a_card_and_the_terminal_can_answer_one() {
    let (host, world) = mailing_host("").await;
    let mut cards = Vec::new();
    for to in ["a", "b", "c"] {
        cards.push(propose(&host, json!({ "to": to })).await);
    }
    host.model.will([Answer::tool_call("Approvals", json!({ "action": "withdraw", "id": 1 }))]);
    host.chat("forget the first").await;
    assert_eq!(program::output(&host.home, &["approvals", "list"]).await.matches("Approval needed").count(), 2);

    assert!(program::run(&host.home, &["approvals", "approve", cards[0].code()]).await.stderr.contains("withdrawn"));
    program::output(&host.home, &["approvals", "approve", &cards[1].code().to_lowercase()]).await;
    program::output(&host.home, &["approvals", "deny", cards[2].code(), "wrong person"]).await;
    host.settle().await;
    assert_eq!(world.effects(), [json!({ "to": "b" })]);
    assert!(now(&host, &cards[2]).text.ends_with("Denied: wrong person"));
    assert!(host.model.last_request().contains("The owner denied this, saying: wrong person"));
}
