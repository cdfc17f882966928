//! Whatever the order of answers, edits, expiry and crashes, only an approved version runs, and at most once.

use std::time::Duration;

use nightjar_testkit::{TestHost, telegram::Shown};
use proptest::prelude::*;
use serde_json::json;

use crate::approvals::{draft, mailing_host, propose};

/// `usize` picks one of the versions shown so far.
#[derive(Clone, Debug)]
enum Step {
    Answer { version: usize, approves: bool, by: Way },
    Edit { version: usize },
    Expire,
    Crash,
}

#[derive(Clone, Copy, Debug)]
enum Way {
    TelegramPress,
    TelegramReply,
    TelegramCode,
    AppCode,
    Api,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use Way::{Api, AppCode, TelegramCode, TelegramPress, TelegramReply};
    let way = proptest::sample::select(vec![TelegramPress, TelegramReply, TelegramCode, AppCode, Api]);
    let answer = (0..4_usize, proptest::bool::weighted(0.8), way);
    let step = prop_oneof![
        5 => answer.prop_map(|(version, approves, by)| Step::Answer { version, approves, by }),
        5 => (0..4_usize).prop_map(|version| Step::Edit { version }),
        1 => Just(Step::Expire),
        3 => Just(Step::Crash),
    ];
    proptest::collection::vec(step, 2..9)
}

/// Returns once the answer is stored. What follows from it races with the next step.
async fn answer(host: &TestHost, card: &Shown, approves: bool, by: Way, key: usize) {
    let word = if approves { "yes" } else { "no" };
    let typed = format!("{} {word}", card.code());
    match by {
        Way::TelegramPress => host.telegram.press(card, if approves { "Approve once" } else { "Deny" }),
        Way::TelegramReply => drop(host.telegram.reply_to(card, word)),
        Way::TelegramCode => drop(host.telegram.say(&typed)),
        Way::AppCode => drop(host.write_in_app(&key.to_string(), &typed).await),
        Way::Api => {
            let decision = json!({ "decision": if approves { "approve" } else { "deny" }, "scope": "once" });
            host.post(&format!("approvals/{}", card.code()), decision).await;
        }
    }
    host.telegram.all_confirmed().await;
}

/// A send that a crash cut off may be tried again after a delay.
async fn settle(host: &TestHost) {
    loop {
        tokio::select! {
            () = host.settle() => return,
            _ = host.clock.skip(nightjar_outbox::RETRY_WAIT) => {}
        }
    }
}

async fn play(steps: Vec<Step>) {
    let (mut host, world) = mailing_host("").await;
    let mut versions = vec![propose(&host, draft("version 0")).await];
    // What should hold: the newest version is open until it is answered or expires.
    let (mut open, mut approved, mut crashed_since) = (true, None, false);
    for (key, step) in steps.into_iter().enumerate() {
        let newest = versions.len() - 1;
        match step {
            Step::Answer { version, approves, by } => {
                let version = newest.saturating_sub(version / 2);
                answer(&host, &versions[version], approves, by, key).await;
                if open && version == newest {
                    (open, approved, crashed_since) = (false, approves.then_some(version), false);
                }
            }
            Step::Edit { version } => {
                let (version, text) = (newest.saturating_sub(version / 3), format!("version {}", newest + 1));
                let edit = json!({ "decision": "edit", "field": "body", "text": text });
                host.post(&format!("approvals/{}", versions[version].code()), edit).await;
                if open && version == newest {
                    settle(&host).await;
                    versions.push(host.telegram.showing(&text).await);
                }
            }
            Step::Expire => {
                // An approved call that is under way must not meet the Run's time limit.
                settle(&host).await;
                host.clock.advance(Duration::from_secs(24 * 3600));
                open = false;
            }
            Step::Crash => {
                host.crash_and_boot().await;
                crashed_since = true;
            }
        }
        assert!(approved.is_some() || world.effects().is_empty(), "ran without approval");
    }
    settle(&host).await;
    let expected: Vec<_> = approved.iter().map(|version| draft(&format!("version {version}"))).collect();
    let cut_off_before_its_effect = crashed_since && world.effects().is_empty();
    assert!(world.effects() == expected || cut_off_before_its_effect, "{:?}", world.effects());
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn an_action_runs_at_most_once_and_only_as_approved(steps in steps()) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play(steps));
    }
}
