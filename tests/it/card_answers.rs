//! Questions, and answers that are typed.

use std::time::Duration;

use nightjar_testkit::{
    TestHost,
    model::Answer,
    telegram::{Fault, OWNER, Shown},
};
use serde_json::json;

use crate::approvals::{draft, mailing_host, now, press, propose};

const A_MOMENT: Duration = Duration::from_secs(5);

async fn ask(host: &TestHost, choices: &[&str]) -> Shown {
    host.model.will([Answer::call("AskUser", json!({ "question": "Which day?", "choices": choices, "done": true }))]);
    host.chat("book it").await;
    host.clock.advance(A_MOMENT);
    host.telegram.shown().pop().unwrap()
}

fn reached_model_as_chat(host: &TestHost, text: &str) -> bool {
    let request = host.model.last_request();
    request.said_by("user").iter().any(|input| input.starts_with("[owner") && input.contains(&format!("]\n{text}")))
}

#[tokio::test]
async fn a_question_takes_a_choice_free_text_or_a_skip() {
    let (host, _) = mailing_host("").await;
    let answer = || host.model.last_request().last().lines().take(2).collect::<Vec<_>>().join(" ");

    let card = ask(&host, &["Monday", "Tuesday"]).await;
    assert_eq!((card.labels(), host.model.requests().len()), (vec!["Monday", "Tuesday", "Skip"], 1));
    press(&host, &card, "Tuesday").await;
    assert_eq!(answer(), "[card 1, telegram, Mon 2027-01-04 09:00 +01:00] The owner answered: Tuesday");
    assert!(host.model.last_request().last().contains("Which day?"));
    assert_eq!(now(&host, &card).text, "Question\nWhich day?\n\nAnswered: Tuesday");

    host.telegram.reply_to(&ask(&host, &["Monday"]).await, "Any day but Friday");
    host.settle().await;
    assert!(answer().ends_with("The owner answered: Any day but Friday"));
    for (choices, typed, meant) in
        [(&["Monday", "Tuesday"][..], "2", "Tuesday"), (&["2", "1"], "2", "2"), (&[], "1", "1")]
    {
        ask(&host, choices).await;
        host.chat(typed).await;
        assert!(answer().ends_with(&format!("The owner answered: {meant}")), "{}", answer());
    }
    press(&host, &ask(&host, &[]).await, "Skip").await;
    assert!(answer().ends_with("The owner skipped this:"));
}

#[tokio::test]
async fn each_way_of_typing_an_answer_is_read_by_the_host() {
    let (host, world) = mailing_host("").await;
    for (n, typed) in ["YES", "Yes.", "1", "CODE yes", "yes CODE", "code: approve", "reply"].into_iter().enumerate() {
        let card = propose(&host, json!({ "to": "a", "n": n })).await;
        host.clock.advance(A_MOMENT);
        match typed {
            "reply" => host.telegram.reply_to(&card, "ok"),
            _ => host.telegram.say(&typed.replace("CODE", card.code()).replace("code", &card.code().to_lowercase())),
        };
        host.settle().await;
        assert_eq!(world.effects().len(), n + 1, "{typed}");
    }
    let card = propose(&host, draft("Hi")).await;
    host.telegram.reply_to(&card, "No, too early");
    host.settle().await;
    assert!(now(&host, &card).text.ends_with("Denied: too early"));
    let request = host.model.last_request();
    assert!(
        request.said_by("user").iter().all(|input| !input.starts_with("[owner") || input.ends_with("write the mail"))
    );
}

#[tokio::test]
async fn a_bare_yes_that_may_mean_something_else_is_only_chat() {
    for doubt in ["too soon", "the Bot spoke since", "the owner spoke since", "a send without a receipt", "forwarded"] {
        let (host, world) = mailing_host("").await;
        let card = propose(&host, draft("Hi")).await;
        if doubt == "a send without a receipt" {
            host.telegram.fail("sendMessage", Fault::LoseAnswer);
            host.telegram.fail("sendMessage", Fault::Refuse(403, "Forbidden: bot was blocked by the user"));
        }
        match doubt {
            "the owner spoke since" => host.chat("by the way").await,
            "the Bot spoke since" | "a send without a receipt" => {
                let arguments = json!({ "messageId": "a", "text": "Tea?", "to": "telegram", "done": true });
                host.model.will([Answer::call("SendUser", arguments)]);
                host.write_in_app("k", "ask me there").await;
                host.settle().await;
            }
            _ => {}
        }
        host.clock.advance(if doubt == "too soon" { Duration::from_secs(1) } else { A_MOMENT });
        if doubt == "forwarded" {
            let origin = json!({ "type": "hidden_user", "date": 1, "sender_user_name": "X" });
            host.telegram.say_as(OWNER, json!({ "text": format!("{} yes", card.code()), "forward_origin": origin }));
            host.settle().await;
        } else {
            host.chat("yes").await;
            assert!(reached_model_as_chat(&host, "yes"), "{doubt}");
        }
        assert!(world.effects().is_empty() && !now(&host, &card).buttons.is_empty(), "{doubt}");
    }
}

#[tokio::test]
async fn a_yes_is_judged_by_when_it_was_written_not_when_it_is_read() {
    for (read_for, approves) in [(A_MOMENT, true), (Duration::ZERO, false)] {
        let (mut host, world) = mailing_host("").await;
        propose(&host, draft("Hi")).await;
        host.stop().await;
        host.clock.advance(read_for);
        host.telegram.say("yes");
        host.clock.advance(Duration::from_secs(600));
        host.boot().await;
        host.settle().await;
        assert_eq!(world.effects().len(), usize::from(approves));
    }
}
