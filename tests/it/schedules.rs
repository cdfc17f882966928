use std::time::Duration;

use nightjar_scheduler::{CHANGED, DUE_WAIT};
use nightjar_store::{Route, Timestamp};
use nightjar_testkit::{
    Recorder, TestHost,
    model::Answer,
    soon,
    telegram::{Fault, OWNER},
};
use serde_json::{Value, json};

use crate::{approvals::press, program, schedule_times::time};

pub const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

pub fn task(arguments: Value) -> Answer {
    Answer::call("ScheduledTask", arguments)
}

/// The owner asks, the model makes this call, and this is its result.
pub async fn call(host: &TestHost, arguments: Value) -> String {
    host.model.will([task(arguments), Answer::quiet()]);
    host.chat("see to my schedules").await;
    host.model.last_request().last().into()
}

pub async fn create(host: &TestHost, mut arguments: Value) -> Value {
    arguments["action"] = "create".into();
    let result = call(host, arguments).await;
    serde_json::from_str(&result).expect(&result)
}

/// Waits until all that is due has fired, and every check has ended.
pub async fn fired(host: &TestHost) {
    let mut changes = host.db().watch(CHANGED);
    let sql = "SELECT (SELECT count(*) FROM schedules WHERE next_run_at <= ?)
                    + (SELECT count(*) FROM firings WHERE state IN ('queued', 'checking'))";
    loop {
        let left = sqlx::query_scalar::<_, i64>(sql).bind(host.clock.now());
        if left.fetch_one(&mut *host.db().read().await.unwrap()).await.unwrap() == 0 {
            return;
        }
        soon("a schedule to fire", changes.changed()).await;
    }
}

pub async fn pass(host: &TestHost, span: Duration) {
    host.clock.advance(span);
    fired(host).await;
    host.settle().await;
}

/// One field of each of the first schedule's firings, oldest first.
pub async fn history(host: &TestHost, field: &str) -> Vec<Value> {
    host.get("schedules/1/history").await.as_array().unwrap().iter().rev().map(|firing| firing[field].clone()).collect()
}

async fn be_down_until(host: &mut TestHost, back: Timestamp) {
    host.crash().await;
    host.clock.advance(back.since(host.clock.now()));
    host.boot().await;
    pass(host, Duration::ZERO).await;
}

#[tokio::test]
async fn a_briefing_wakes_the_same_session_on_time() {
    let host = TestHost::start().await;
    let arguments = json!({ "name": "briefing", "cron": "0 8 * * 1-5", "prompt": "Brief me.", "text": "", "at": null });
    let created = create(&host, arguments.clone()).await;
    let next = ["Tue 5 Jan 2027 08:00 +01:00", "Wed 6 Jan 2027 08:00 +01:00", "Thu 7 Jan 2027 08:00 +01:00"];
    assert_eq!((&created["id"], &created["next"]), (&json!(1), &json!(next)));
    assert_eq!(create(&host, arguments).await["id"], 1, "asking twice doubles nothing");

    assert_eq!(host.skip(DUE_WAIT).await, HOUR * 23);
    pass(&host, Duration::ZERO).await;
    let wake = host.model.last_request();
    assert_eq!(wake.last(), "[schedule 1, telegram, Tue 2027-01-05 08:00 +01:00]\n“briefing” is due.\nBrief me.");
    assert!(wake.contains("see to my schedules"));
    host.model.will([Answer::quiet()]);
    pass(&host, HOUR * 24).await;
    assert_eq!(host.telegram.texts(), ["Re: Brief me."]);
    assert_eq!(history(&host, "state").await, ["spoke", "quiet"]);

    let tools = wake.0["tools"].as_array().unwrap();
    let size = tools.iter().find(|tool| tool["function"]["name"] == "ScheduledTask").unwrap().to_string().len();
    assert!(size <= 1600, "the tool costs {size} bytes on every request");
}

#[tokio::test]
async fn what_cannot_be_scheduled_says_why() {
    let host = TestHost::start().await;
    for (mut arguments, why) in [
        (json!({ "at": "2027-01-04T08:59" }), "has passed: it is now Mon 4 Jan 2027 09:00"),
        (json!({ "at": "2027-02-30T09:00" }), "not a date and time that exists"),
        (json!({ "at": "2027-03-28T02:30" }), "the clocks go forward"),
        (json!({ "in": "1h", "timezone": "Mars/Olympus" }), "time zone is unknown"),
        (json!({ "in": "9999999y" }), "at most 100 years"),
        (json!({ "every": "59s" }), "at least a minute"),
        (json!({ "every": "24h", "hours": "12:00-13:00" }), "never be due"),
        (json!({ "cron": "0 0 30 2 *" }), "never be due"),
        (json!({ "cron": "* * * * * *" }), "five fields"),
        (json!({ "cron": "0 8 * * *", "in": "1h" }), "exactly one of"),
        (json!({ "in": "1h", "text": "both" }), "either `prompt` or `text`"),
        (json!({ "in": "1h", "to": "fax" }), "`to` must be"),
        (json!({ "in": "1h", "allow": ["*.example.com"] }), "without `*`"),
    ] {
        (arguments["action"], arguments["prompt"]) = ("create".into(), "Look.".into());
        let result = call(&host, arguments).await;
        assert!(result.starts_with("Error") && result.contains(why), "{result}");
    }
    assert!(call(&host, json!({ "action": "cancel", "id": "7" })).await.contains("no schedule has the id 7"));
    assert_eq!(host.count("SELECT count(*) FROM schedules").await, 0);
}

#[tokio::test]
async fn an_idle_day_makes_no_model_call() {
    let host = TestHost::start().await;
    for _ in 0..24 {
        pass(&host, HOUR).await;
    }
    assert!(host.model.requests().is_empty() && host.telegram.shown().is_empty());
}

#[tokio::test]
async fn downtime_ends_in_one_wake_that_says_what_was_missed() {
    let mut host = TestHost::start().await;
    create(&host, json!({ "cron": "30 8 * * *", "prompt": "Brief me." })).await;
    create(&host, json!({ "at": "2027-01-06T12:00", "text": "Call Ada" })).await;
    pass(&host, time("2027-01-05T08:29:00+01:00").since(host.clock.now())).await;
    be_down_until(&mut host, time("2027-01-05T08:31:00+01:00")).await;
    assert!(host.model.last_request().last().contains("This is 1m late"));

    be_down_until(&mut host, time("2027-01-08T22:30:00+01:00")).await;
    assert!(host.model.last_request().contains("3 were missed. This stands for them all, 14h late"));
    host.telegram.showing("Call Ada\n\n(This is 2days 10h 30m late: it was due on Wed 6 Jan 2027 12:00").await;
    be_down_until(&mut host, time("2027-01-08T22:31:00+01:00")).await;
    assert_eq!(host.telegram.texts().len(), 3);
    assert_eq!(history(&host, "missed").await, [0, 2]);
    assert_eq!(history(&host, "late_ms").await, [60_000, 14 * 3_600_000]);
}

#[tokio::test]
async fn a_reminder_needs_no_model_keeps_to_its_chat_and_is_in_the_transcript() {
    let host = TestHost::start().await;
    create(&host, json!({ "every": "20m", "text": "Stretch" })).await;
    host.write_in_app("k", "hello").await;
    host.settle().await;
    host.model.server.go_down();
    pass(&host, MINUTE * 20).await;
    pass(&host, MINUTE * 20).await;
    assert_eq!(host.telegram.texts(), ["Stretch", "Stretch"]);
    assert_eq!(host.count("SELECT count(*) FROM messages WHERE text = 'Stretch'").await, 2);

    host.model.server.come_up();
    host.chat("done").await;
    let heard = host.model.last_request().said_by("user").join("\n");
    assert_eq!(heard.matches("since you last looked:\nStretch").count(), 1, "{heard}");
    assert_eq!(heard.matches("Stretch").count(), 1);
}

#[tokio::test]
async fn a_reminder_outlives_its_thread() {
    let host = TestHost::start().await;
    host.model.will([task(json!({ "action": "create", "in": "20m", "text": "Tea" })), Answer::quiet()]);
    host.telegram.say_as(OWNER, json!({ "text": "remind me", "message_thread_id": 9, "is_topic_message": true }));
    host.settle().await;
    host.telegram.fail("sendMessage", Fault::Refuse(400, "Bad Request: message thread not found"));
    pass(&host, MINUTE * 20).await;
    let threads: Vec<_> = host.telegram.calls("sendMessage").iter().map(|c| c["message_thread_id"].as_i64()).collect();
    assert_eq!((threads, host.telegram.texts()), (vec![Some(9), None], vec!["Tea".into()]));
}

#[tokio::test]
async fn what_a_wake_is_told_is_shown_nowhere() {
    let host = TestHost::start().await;
    create(&host, json!({ "name": "n", "every": "1h", "prompt": "canary", "to": "app" })).await;
    host.model.will([Answer::prose("canary [schedule 1, app]"), Answer::say("Good morning")]);
    pass(&host, HOUR).await;
    let all = nightjar_outbox::messages::after(&mut host.db().read().await.unwrap(), Default::default(), 9).await;
    let shown: Vec<_> = all.unwrap().into_iter().map(|message| (message.route, message.text)).collect();
    assert_eq!(shown, [(Route::app(), "Good morning".into())]);
    assert!(!host.get("schedules/1/history").await.to_string().contains("canary"));
}

#[tokio::test]
async fn a_wake_is_not_stacked_even_while_it_gives_way() {
    let host = TestHost::start().await;
    create(&host, json!({ "every": "1m", "prompt": "Look." })).await;
    let first =
        host.model.will_hold(Answer::call("SendUser", json!({ "messageId": "a", "text": "So far", "done": false })));
    let elsewhere = host.model.will_hold(Answer::quiet());
    host.model.will([Answer::quiet()]);
    host.clock.advance(MINUTE);
    first.reached().await;
    host.clock.advance(MINUTE * 2);
    fired(&host).await;
    host.write_in_app("k", "hello").await;
    first.release();
    elsewhere.reached().await;
    host.clock.advance(MINUTE);
    fired(&host).await;
    elsewhere.release();
    host.settle().await;
    assert_eq!(
        (history(&host, "state").await, history(&host, "skipped").await),
        (vec!["spoke".into()], vec![3.into()])
    );
    assert_eq!(host.count("SELECT count(*) FROM inputs WHERE origin = 'schedule'").await, 1);
    let spent = &history(&host, "spent").await[0];
    assert_eq!(
        json!([spent["calls"], spent["input"], spent["output"]]),
        json!([2, 200, 20]),
        "both its Runs, and no other"
    );
}

#[tokio::test]
async fn five_failures_in_a_row_pause_a_schedule_with_one_notice() {
    let host = TestHost::start().await;
    create(&host, json!({ "name": "news", "every": "1h", "prompt": "Look." })).await;
    host.model.script(|_| Answer::prose("Hm."));
    for hour in 1..=9 {
        host.model.will((hour == 3).then(Answer::quiet));
        pass(&host, HOUR).await;
    }
    assert_eq!(history(&host, "state").await.len(), 8);
    let [notice] = &host.telegram.texts()[..] else { panic!("expected one notice") };
    assert!(notice.starts_with("Schedule 1 (“news”) is paused after 5 failures in a row"), "{notice}");

    assert!(call(&host, json!({ "action": "resume", "id": 1 })).await.contains("Mon 4 Jan 2027 19:00"));
    pass(&host, HOUR).await;
    assert_eq!(host.get("schedules").await[0]["state"], "active");
}

#[tokio::test]
async fn a_single_wake_that_sends_nothing_is_not_lost() {
    let host = TestHost::start().await;
    create(&host, json!({ "in": "1h", "prompt": "Remind me." })).await;
    host.model.script(|_| Answer::prose("Your train!"));
    pass(&host, HOUR).await;
    press(&host, &host.telegram.showing("the model sent nothing").await, "Show what it wrote").await;
    assert_eq!(host.telegram.texts()[1], "Your train!");
}

#[tokio::test]
async fn schedules_without_a_zone_follow_the_owner() {
    let mut host = TestHost::start().await;
    create(&host, json!({ "name": "follows", "cron": "0 8 * * *", "text": "a" })).await;
    create(&host, json!({ "cron": "0 8 * * *", "timezone": "europe/berlin", "text": "b" })).await;
    create(&host, json!({ "in": "30h", "text": "c" })).await;
    create(&host, json!({ "at": "15:00", "text": "already past in Tokyo" })).await;
    let result: Value =
        serde_json::from_str(&call(&host, json!({ "action": "set_timezone", "timezone": "Asia/Tokyo" })).await)
            .unwrap();
    assert_eq!(result["moved"], json!([{ "id": 1, "name": "follows", "next": "Tue 5 Jan 2027 08:00 +09:00" }]));
    for _ in 0..2 {
        host.chat("hello").await;
        assert!(host.model.last_request().last().contains("17:00 +09:00]"));
        host.crash_and_boot().await;
    }

    host.configure("timezone = 'America/Santiago'");
    host.running().reloader.reload().await.unwrap();
    let listed = host.get("schedules").await;
    assert_eq!((&listed[0]["id"], &listed[0]["next_run_at"]), (&json!(1), &json!("2027-01-04T11:00:00Z")));
}

#[tokio::test]
async fn a_heartbeat_keeps_to_its_hours_when_its_interval_changes() {
    let host = TestHost::start().await;
    let created = create(&host, json!({ "every": "5h", "hours": "18:00-01:00", "prompt": "Anything?" })).await;
    let next = ["Mon 4 Jan 2027 19:00 +01:00", "Tue 5 Jan 2027 00:00 +01:00", "Tue 5 Jan 2027 20:00 +01:00"];
    assert_eq!(created["next"], json!(next));
    let updated = call(&host, json!({ "action": "update", "id": 1, "every": "1h" })).await;
    assert!(
        updated.contains("every 1h, from 18:00 to 01:00") && updated.contains("[\"Mon 4 Jan 2027 18:00"),
        "{updated}"
    );
    assert!(call(&host, json!({ "action": "list" })).await.contains(r#""prompt":"Anything?""#));
}

#[tokio::test]
async fn cancelling_takes_back_a_wake_that_still_waits() {
    let host = TestHost::start().await;
    create(&host, json!({ "every": "1m", "prompt": "Look." })).await;
    let thinking = host.model.will_hold(task(json!({ "action": "cancel", "id": 1 })));
    host.model.will([Answer::quiet()]);
    host.telegram.say("stop that");
    thinking.reached().await;
    host.clock.advance(MINUTE);
    fired(&host).await;
    thinking.release();
    host.settle().await;
    pass(&host, HOUR).await;
    assert!(host.telegram.shown().is_empty());
    assert!(call(&host, json!({ "action": "history", "id": 1 })).await.contains(r#""state":"withdrawn""#));
}

#[tokio::test]
async fn one_card_grants_what_a_briefing_needs_until_its_prompt_changes() {
    let world = Recorder::default();
    let host = TestHost::builder().tool(world.tool_needing(nightjar_agent::gate::Kind::Site, "site")).start().await;
    host.model.script(|_| Answer::quiet());
    let allow = json!(["https://News.example/world", "mail__list"]);
    create(&host, json!({ "name": "n", "every": "1h", "prompt": "Brief me.", "allow": allow, "to": "app" })).await;
    let card =
        host.telegram.showing("may use without asking: site:news.example, tool:mail__list\nprompt: Brief me.").await;
    assert_eq!(host.get("schedules").await, json!([]));
    press(&host, &card, "Approve once").await;

    let fetch = || Answer::tool_call("site", json!({ "to": "news.example" }));
    call(&host, json!({ "action": "update", "id": 1, "name": "renamed", "allow": allow })).await;
    host.model.will([fetch()]);
    pass(&host, HOUR).await;
    assert_eq!((world.effects().len(), host.count("SELECT count(*) FROM cards").await), (1, 1));

    let updated = call(&host, json!({ "action": "update", "id": 1, "prompt": "Something else." })).await;
    assert!(updated.contains(r#""lost_grants":["site:news.example","tool:mail__list"]"#), "{updated}");
    host.model.will([fetch()]);
    pass(&host, HOUR).await;
    assert_eq!((world.effects().len(), host.count("SELECT count(*) FROM cards").await), (1, 2));
}

#[tokio::test]
async fn a_schedule_keeps_its_route_when_its_card_is_answered_elsewhere() {
    let host = TestHost::start().await;
    host.model.script(|_| Answer::quiet());
    host.model.will([task(json!({ "action": "create", "every": "1h", "prompt": "Look.", "allow": ["a.example"] }))]);
    host.write_in_app("k", "watch it").await;
    host.settle().await;
    host.chat(&format!("{} yes", host.get("approvals").await[0]["code"].as_str().unwrap())).await;
    assert_eq!(host.get("schedules").await[0]["channel"], "app");

    program::output(&host.home, &["schedules", "cancel", "1"]).await;
    assert_eq!(host.get("grants").await, json!([]));
}

#[tokio::test]
async fn a_wake_may_follow_up_once_but_needs_a_card_to_recur() {
    let host = TestHost::start().await;
    host.model.script(|_| Answer::quiet());
    create(&host, json!({ "in": "1m", "prompt": "Look." })).await;
    host.model.will([
        task(json!({ "action": "create", "in": "1h", "prompt": "Look again." })),
        task(json!({ "action": "create", "every": "1h", "prompt": "For ever." })),
        task(json!({ "action": "update", "id": 2, "every": "1h" })),
    ]);
    pass(&host, MINUTE).await;
    assert_eq!(host.get("schedules").await.as_array().unwrap().len(), 1);
    host.telegram.showing("wants to change schedule 2").await;
    press(&host, &host.telegram.showing("woken by schedule 1, wants to create a schedule").await, "Approve once").await;
    assert_eq!(host.get("schedules").await[1]["prompt"], "For ever.");
}

#[tokio::test]
async fn the_command_line_manages_schedules() {
    let host = TestHost::start().await;
    create(&host, json!({ "name": "tea", "every": "1h", "text": "Tea" })).await;
    let schedules = async |arguments: &[&str]| program::output(&host.home, &[&["schedules"], arguments].concat()).await;
    let listed: Value = serde_json::from_str(&schedules(&["list", "--json"]).await).unwrap();
    assert_eq!(
        json!([listed[0]["id"], listed[0]["name"], listed[0]["next_run_at"]]),
        json!([1, "tea", "2027-01-04T09:00:00Z"])
    );

    assert_eq!(schedules(&["pause", "1"]).await, "1  tea\n    every 1h, Europe/Berlin, on telegram; paused\n");
    pass(&host, HOUR * 2).await;
    assert!(schedules(&["resume", "1"]).await.ends_with("next Mon 4 Jan 2027 12:00 +01:00\n"));
    schedules(&["run", "1"]).await;
    host.settle().await;
    assert_eq!(host.telegram.texts(), ["Tea"]);
    assert!(schedules(&["history", "1"]).await.contains("spoke, out of turn, $0.00"));
    schedules(&["cancel", "1"]).await;
    let refused = program::run(&host.home, &["schedules", "resume", "1"]).await;
    assert!(!refused.succeeded && refused.stderr.contains("has been cancelled"), "{refused:?}");
}

#[tokio::test]
#[ignore = "needs libfaketime at LIBFAKETIME"]
async fn the_real_clock_notices_that_the_machine_has_slept() {
    let host = TestHost::builder().prepare();
    let (offset, next) = (host.folder.path().join("offset"), host.folder.path().join("next"));
    std::fs::write(&offset, "+0\n").unwrap();
    let mut command = program::command(&host.home, &["serve"]);
    command.env("LD_PRELOAD", std::env::var("LIBFAKETIME").unwrap()).env("FAKETIME_TIMESTAMP_FILE", &offset);
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let (mut serving, _) = program::serve(&mut command).await;
    host.model.will([task(json!({ "action": "create", "in": "1h", "text": "Tea" })), Answer::say("Noted")]);
    host.telegram.say("remind me");
    host.telegram.showing("Noted").await;

    std::fs::write(&next, "+3h\n").unwrap();
    std::fs::rename(next, offset).unwrap();
    host.telegram.showing("Tea\n\n(This is 2h").await;
    program::terminate(&serving);
    assert!(serving.wait().await.unwrap().success());
}
