use std::{fs, time::Duration};

use nightjar_agent::{COMPACTION_WAIT, Plan, ToolOutput};
use nightjar_testkit::{
    Hold, Observed, TestHost,
    model::{Answer, Request},
    month::{self, USES, Use},
    soon, tool,
};
use serde_json::json;

use crate::{
    crew::{last_call, order, reports, worker_requests},
    providers::{PROVIDERS, speaking},
};

const SUMMARY: &str = "The owner sent many numbered pages, and each was acknowledged.";

/// With this window the Bot compacts after a reply from 19,200 tokens, and before a call from 25,600.
async fn start(provider: &str, summarise: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> TestHost {
    let dump = tool("Dump", |call| {
        Ok(Plan::answer(ToolOutput::text(page(call.arguments["tokens"].as_u64().unwrap() as usize))))
    });
    let host = speaking(provider).config("model.context_window = 32000").tool(dump).start().await;
    host.model.script(move |request| if is_compaction(request) { summarise(request) } else { Answer::say("ok") });
    host
}

fn well(_: &Request) -> Answer {
    Answer::prose(&format!("<think>a secret plan</think>{SUMMARY}"))
}

fn is_compaction(request: &Request) -> bool {
    request.last().starts_with("[compact]")
}

fn attempts(host: &TestHost) -> usize {
    host.model.requests().iter().filter(|request| is_compaction(request)).count()
}

fn page(tokens: usize) -> String {
    "abc ".repeat(tokens)
}

fn dump(tokens: usize) -> (&'static str, serde_json::Value) {
    ("Dump", json!({ "tokens": tokens }))
}

/// Chats until the context has 16,000 to 17,000 tokens.
async fn fill(host: &TestHost) {
    host.chat("the first words").await;
    while host.model.last_request().tokens() < 16_000 {
        host.chat(&page(900)).await;
    }
}

/// One more turn, of 4,500 tokens.
async fn overfill(host: &TestHost) {
    host.model.will([Answer::calls([dump(4500)])]);
    host.chat("the last words").await;
}

async fn until(host: &TestHost, sql: &'static str) {
    soon(sql, async { while host.count(sql).await == 0 {} }).await;
}

async fn summary_is_ready(host: &TestHost) {
    until(host, "SELECT count(*) FROM contexts WHERE head ->> 'ready' IS NOT NULL").await;
}

fn notices(host: &TestHost) -> Vec<String> {
    host.telegram.texts().into_iter().filter(|text| text != "ok").collect()
}

#[tokio::test]
async fn only_the_newest_open_cards_are_carried_over() {
    let host = start(PROVIDERS[0], well).await;
    let ask = |number| ("AskUser", json!({ "question": format!("Number {number}?"), "done": true }));
    for numbers in [1..=11, 12..=21] {
        host.model.will([Answer::calls(numbers.map(ask))]);
        host.chat("ask me").await;
    }
    fill(&host).await;
    overfill(&host).await;
    summary_is_ready(&host).await;
    host.chat("hello").await;

    let request = host.model.last_request();
    let opening = request.said_by("user")[0];
    assert!(opening.contains("Number 2?") && opening.contains("Number 21?") && !opening.contains("Number 1?"));
}

#[tokio::test]
async fn a_compaction_reuses_the_prefix_keeps_the_latest_turn_and_folds_changes_in() {
    for provider in PROVIDERS {
        let mut host = start(provider, well).await;
        host.model.think();
        let reminder = json!({ "action": "create", "name": "Water the fern", "in": "2h", "text": "Water it" });
        host.model.will([Answer::call("ScheduledTask", reminder)]);
        let question = ("AskUser", json!({ "question": "Tea or coffee?", "done": true }));
        host.model.will([Answer::calls([("Memory", json!({ "action": "append", "text": "Likes tea" })), question])]);
        fill(&host).await;
        overfill(&host).await;
        summary_is_ready(&host).await;
        host.settle().await;
        let stored = host.count("SELECT count(*) FROM entries").await;
        host.crash_and_boot().await;
        host.chat("hello").await;
        host.chat("again").await;

        let [.., before, compaction, after, next] = &host.model.requests()[..] else { unreachable!() };
        assert!(is_compaction(compaction) && compaction.prompt().starts_with(&before.prompt()), "{provider}");
        assert!(next.prompt().starts_with(&after.prompt()) && after.tokens() < before.tokens() / 2);
        let opening = after.said_by("user")[0];
        assert!(opening.contains(SUMMARY) && opening.contains("Tea or coffee?") && !opening.contains("secret plan"));
        assert!(opening.contains("1: Water the fern"));
        assert!(after.said_by("user")[1].ends_with("the last words") && !after.contains("the first words"));
        assert!(
            after.said_by("system")[0].contains("> Likes tea") && !before.said_by("system")[0].contains("Likes tea")
        );
        assert_eq!((attempts(&host), host.model.broken_rules()), (1, vec![]));
        assert_eq!(host.count("SELECT count(*) FROM entries").await, stored + 6);
    }
}

#[tokio::test]
async fn the_owner_does_not_wait_for_a_summary() {
    let hold = Hold::default();
    let held = hold.clone();
    let host = start("anthropic", move |request| well(request).after(&held)).await;
    host.model.think();
    fill(&host).await;
    overfill(&host).await;
    hold.reached().await;
    host.chat("meanwhile").await;
    hold.release();
    summary_is_ready(&host).await;
    host.chat("afterwards").await;

    let last = host.model.last_request();
    assert!(last.contains(SUMMARY) && last.contains("meanwhile") && !last.contains("the first words"));
    assert_eq!((attempts(&host), host.model.broken_rules()), (1, vec![]));
}

#[tokio::test]
async fn a_long_run_is_compacted_between_its_steps_and_keeps_its_task() {
    for provider in PROVIDERS {
        let host = start(provider, |_| unreachable!()).await;
        host.model.think();
        let steps = Observed::<usize>::default();
        host.model.script(move |request| {
            let step = steps.change(|steps| std::mem::replace(steps, *steps + 1));
            match step {
                _ if is_compaction(request) => well(request),
                0..14 => Answer::calls([dump(1500 + step), dump(1500)]),
                _ => Answer::say("ok"),
            }
        });
        host.chat("read all the pages").await;

        assert_eq!(host.telegram.texts(), ["ok"]);
        assert!(attempts(&host) >= 1 && host.model.broken_rules().is_empty());
        let last = host.model.request_with(SUMMARY).await;
        assert!(last.said_by("user")[0].ends_with("read all the pages") && last.said_by("tool").len() == 2);
    }
}

#[tokio::test]
async fn a_worker_keeps_its_brief_and_the_bot_its_workers() {
    let host = start("anthropic", well).await;
    fs::create_dir_all(host.home.workspace()).unwrap();
    fs::write(host.home.workspace().join("page.txt"), format!("{}\n", page(25)).repeat(120)).unwrap();
    let steps = Observed::<usize>::default();
    host.model.script(move |request| match request {
        _ if is_compaction(request) => well(request),
        _ if request.offers("SendUser") => Answer::say("ok"),
        _ if request.contains(SUMMARY) => Answer::prose("<think>a secret plan</think>All read."),
        _ => {
            let step = steps.change(|steps| std::mem::replace(steps, *steps + 1));
            Answer::call("Read", json!({ "path": format!("{}page.txt", "./".repeat(step)) }))
        }
    });
    host.model.will([last_call("SessionCreate", order("read the page again and again", json!({})))]);
    host.chat("delegate it").await;

    let last = worker_requests(&host).pop().unwrap();
    assert!(last.said_by("user")[0].contains("read the page again and again") && last.said_by("tool").len() == 1);
    assert!(last.1.to_string().contains("cache_control") && !last.1.to_string().contains("\"ttl\""));
    assert!(matches!(&reports(&host)[..], [report] if report.contains("All read.") && !report.contains("secret plan")));

    fill(&host).await;
    overfill(&host).await;
    summary_is_ready(&host).await;
    host.chat("hello").await;
    assert!(host.model.last_request().said_by("user")[0].contains("2: A job"));
}

#[tokio::test]
async fn a_failed_summary_changes_nothing_and_attempts_back_off() {
    let answers = Observed::<Vec<Answer>>::default();
    answers.change(|answers| answers.extend([Answer::prose(""), Answer::error(500, "", "broken")]));
    let host = start("deepseek", move |request| answers.change(Vec::pop).unwrap_or_else(|| well(request))).await;
    fill(&host).await;
    overfill(&host).await;
    until(&host, "SELECT count(*) FROM contexts WHERE head ->> '$.trouble.failures' = 1").await;
    host.chat("one").await;
    assert_eq!(host.skip(COMPACTION_WAIT).await, Duration::from_secs(300));
    host.telegram.showing("could not summarise").await;
    host.chat("two").await;
    assert!(host.model.last_request().contains("the first words") && attempts(&host) == 2);

    assert_eq!(host.skip(COMPACTION_WAIT).await, Duration::from_secs(600));
    summary_is_ready(&host).await;
    assert_eq!(notices(&host).len(), 1);
}

#[tokio::test]
async fn summaries_that_free_nothing_stop_after_two_until_the_owner_asks() {
    let mut host = start("deepseek", |request| Answer::prose(&page(request.tokens()))).await;
    fill(&host).await;
    overfill(&host).await;
    until(&host, "SELECT count(*) FROM contexts WHERE head ->> '$.trouble.failures' = 1").await;
    host.chat("one").await;
    host.skip(COMPACTION_WAIT).await;
    let card = host.telegram.showing("too long to help").await;
    host.settle().await;
    host.crash_and_boot().await;
    // A day that passed during the very first poll would count as a failure to connect.
    host.chat("back").await;
    for _ in 0..3 {
        host.clock.advance(Duration::from_secs(24 * 3600));
        host.chat("more").await;
    }
    assert_eq!((attempts(&host), notices(&host).len()), (2, 1));

    host.telegram.press(&card, "Try again");
    host.settle().await;
    host.model.will([Answer::say("ok"), Answer::prose(SUMMARY)]);
    host.chat("go on").await;
    summary_is_ready(&host).await;
}

#[tokio::test]
async fn without_a_summary_the_oldest_turns_leave_a_full_window_with_one_notice() {
    let host = start("deepseek", |_| Answer::say("ok")).await;
    host.model.limit_window(32_000);
    host.chat("the first words").await;
    for _ in 0..30 {
        host.chat(&page(2000)).await;
    }
    host.chat("hello").await;

    let last = host.model.last_request();
    assert!(last.last().ends_with("hello") && !last.contains("the first words"));
    let [notice] = &notices(&host)[..] else { panic!("{:?}", notices(&host)) };
    assert!(notice.contains("oldest turns have left") && host.telegram.texts().len() == 33 && attempts(&host) <= 2);
    assert_eq!(host.count("SELECT count(*) FROM entries WHERE entry LIKE '%the first words%'").await, 1);
}

#[tokio::test]
async fn a_window_smaller_than_configured_leads_to_a_summary_and_a_smaller_request() {
    for provider in PROVIDERS {
        let host = start(provider, well).await;
        fill(&host).await;
        host.model.limit_window(16_500);
        host.chat(&page(1500)).await;
        assert!(host.model.last_request().contains(SUMMARY), "{provider}");
        assert_eq!(notices(&host), [""; 0]);
    }
}

#[tokio::test]
async fn oversized_results_are_cut_in_the_request_but_not_in_the_transcript() {
    let host = start("anthropic", well).await;
    host.model.limit_window(32_000);
    host.model.will([Answer::calls((0..6).map(|n| dump(100_000 + n)))]);
    host.chat("read them").await;

    assert_eq!(host.telegram.texts(), ["ok"]);
    let request = host.model.request_with("more bytes do not fit").await;
    assert!(request.said_by("tool").len() == 6 && request.tokens() < 32_000);
    assert_eq!(host.count("SELECT count(*) FROM entries WHERE length(entry) > 400000").await, 6);
}

#[tokio::test]
async fn a_request_that_can_never_fit_ends_its_run_with_a_notice() {
    let host = start("deepseek", well).await;
    host.model.limit_window(100);
    host.chat("hello").await;
    assert!(host.telegram.texts()[0].contains("rejected the request") && host.model.requests().len() == 1);
}

#[tokio::test]
async fn an_idle_context_is_compacted_once_shortly_before_its_cache_ends() {
    let mut host = start("anthropic", well).await;
    fill(&host).await;
    let minutes = |n: u64| Duration::from_secs(n * 60);
    host.clock.advance(minutes(40));
    host.chat("one more").await;
    host.clock.advance(minutes(10));
    host.crash_and_boot().await;
    assert_eq!(host.skip(COMPACTION_WAIT).await, minutes(38));
    summary_is_ready(&host).await;
    host.clock.advance(minutes(24 * 60));
    // Not on Telegram, whose first poll may have been overtaken by the clock.
    host.write_in_app("k", "good morning").await;
    host.settle().await;

    assert!(host.model.last_request().contains(SUMMARY) && attempts(&host) == 1);
    assert_eq!(host.get("usage?by=source").await["lines"][1]["name"], "compaction");
}

#[tokio::test]
async fn a_small_context_or_a_cache_that_has_ended_is_left_alone() {
    let host = start("anthropic", well).await;
    host.chat("hello").await;
    host.clock.advance(Duration::from_secs(50 * 60));
    fill(&host).await;
    soon("the timer", host.clock.pending(COMPACTION_WAIT)).await;
    host.clock.advance(Duration::from_secs(2 * 3600));
    host.chat("good evening").await;
    assert_eq!(soon("the next timer", host.clock.pending(COMPACTION_WAIT)).await, Duration::from_secs(48 * 60));
    assert_eq!(attempts(&host), 0);
}

#[test]
fn the_default_policy_costs_at_most_half_of_compacting_only_a_full_window() {
    for (provider, caches) in [("anthropic", &["5m", "1h"][..]), ("openai", &["30m"])] {
        for usage in USES {
            let default = month::Plan::new(&format!("provider = '{provider}'")).month(usage).dollars;
            for cache in caches {
                let late =
                    month::Plan::new(&format!("provider = '{provider}'\ncompact_at = 160000\ncache = '{cache}'"));
                let late = late.never_when_idle().month(usage).dollars;
                let most = match (usage, *cache) {
                    (Use::Heavy, _) | (Use::Rapid, "5m") => late,
                    _ => late / 2.0,
                };
                assert!(default <= most, "{provider}, {usage:?}, {cache}: {default} against {late}");
            }
        }
    }
}
