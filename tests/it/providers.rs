//! The three APIs, against stand-ins that enforce each vendor's rules.

use std::{io::Cursor, time::Duration};

use nightjar::config::Config;
use nightjar_agent::{Plan, RETRY_WAIT, ToolOutput, gate::Proposal};
use nightjar_model::{Api, ProbeError, Usage, probe};
use nightjar_store::{
    SessionId,
    images::{self, Image},
    inbox::{self, Body, NewInput, Origin},
};
use nightjar_testkit::{
    Builder, Observed, Recorder, TestHost,
    model::{Answer, KEY},
    tool,
};
use serde_json::json;

use crate::program;

pub const PROVIDERS: [&str; 3] = ["deepseek", "anthropic", "openai"];

pub fn speaking(provider: &str) -> Builder {
    TestHost::builder().config(&format!("model.provider = '{provider}'"))
}

/// Adds `[models.NAME]`, served by the same stand-in.
fn add_model(host: &TestHost, name: &str, main_keys: &str) {
    let url = host.model.server.url();
    host.configure(&format!(
        "{main_keys}\nmodels.{name} = {{ base_url = '{url}/v1', name = '{name}', api_key = '{KEY}' }}"
    ));
}

async fn picture(host: &TestHost) -> Image {
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    images::store(host.db().blobs(), "a.png", png.into_inner()).await.unwrap()
}

async fn show(host: &TestHost, text: &str, image: Image) {
    let (mut tx, body) = (host.db().write().await.unwrap(), Body { images: vec![image], ..Body::text(text) });
    inbox::push(&mut tx, NewInput::waking(SessionId::BOT, Origin::Owner, body)).await.unwrap();
    tx.commit().await.unwrap();
    host.settle().await;
}

#[tokio::test]
async fn each_request_begins_with_the_one_before_and_carries_reasoning_back() {
    for (provider, reasoning) in PROVIDERS.into_iter().zip(["a plan", "a plan", "sealed"]) {
        let world = Recorder::default();
        let mut host = speaking(provider).tool(world.free_tool("Tick")).start().await;
        host.model.think();
        let remember = ("Memory", json!({ "action": "append", "text": "Likes tea" }));
        host.model.will([
            Answer::calls([("Tick", json!({ "n": 1 })), remember]),
            Answer::prose("Noted."),
            Answer::say("noted"),
        ]);
        host.chat("one").await;
        let bot = host.home.path().join("bot");
        std::fs::write(bot.join("SOUL.md"), "Be terse").unwrap();
        std::fs::create_dir_all(bot.join("skills/brew")).unwrap();
        std::fs::write(bot.join("skills/brew/SKILL.md"), "---\nname: brew\ndescription: Makes tea\n---\nBoil.")
            .unwrap();
        host.chat("two").await;
        host.clock.advance(Duration::from_secs(24 * 3600));
        host.crash_and_boot().await;
        host.chat("three").await;

        assert_eq!(
            (host.telegram.texts(), world.effects()),
            (vec!["noted".into(), "Re: two".into(), "Re: three".into()], vec![json!({ "n": 1 })])
        );
        for pair in host.model.requests().windows(2) {
            assert!(pair[1].prompt().starts_with(&pair[0].prompt()), "{provider}: {pair:#?}");
        }
        let last = host.model.last_request();
        assert!(
            last.contains("now part of your instructions") && last.contains("Be terse") && last.contains("> Likes tea")
        );
        assert_eq!(last.1.to_string().matches(reasoning).count(), 4, "{provider}");
        assert!(host.model.broken_rules().iter().all(|rule| rule.contains("forced tool")), "{provider}");
    }
}

#[tokio::test]
async fn an_upgrade_that_changes_the_tools_is_a_note_until_the_next_compaction() {
    let mut host = TestHost::start().await;
    host.chat("one").await;
    let older = "UPDATE contexts SET head = json_set(head, '$.prefix.tools[1].name', 'Retired')";
    let mut tx = host.db().write().await.unwrap();
    sqlx::query(older).execute(tx.conn()).await.unwrap();
    tx.commit().await.unwrap();
    host.crash_and_boot().await;
    host.model.will([Answer::tool_call("AskUser", json!({ "question": "Tea?", "done": true }))]);
    host.chat("two").await;
    host.chat("three").await;

    let last = host.model.last_request();
    assert!(last.offers("Retired") && !last.offers("AskUser") && host.telegram.texts()[1].contains("Tea?"));
    let notes: Vec<_> = last.said_by("user").into_iter().filter(|text| text.starts_with("[host]")).collect();
    assert!(
        notes.len() == 1 && notes[0].contains("gone:\nRetired") && notes[0].contains(r#"{"name":"AskUser""#),
        "{notes:?}"
    );
}

#[tokio::test]
async fn a_change_of_provider_maps_call_ids_and_keeps_reasoning_to_its_own_model() {
    let mut host = TestHost::start().await;
    let function = json!({ "name": "tool_search", "arguments": "{\"query\":" });
    let call = json!({ "tool_calls": [{ "index": 0, "id": "functions.read:37", "function": function }] });
    host.model.will([Answer::deltas([call.clone()]), Answer::deltas([call])]);
    host.chat("start").await;
    host.model.think();
    for provider in ["anthropic", "openai", "deepseek", "anthropic"] {
        host.stop().await;
        host.configure(&format!("model.provider = '{provider}'"));
        host.boot().await;
        host.chat(provider).await;
        assert_eq!(host.telegram.texts().last().unwrap(), &format!("Re: {provider}"));
    }
    assert_eq!(host.model.broken_rules(), [""; 0]);
    let last = host.model.last_request().1.to_string();
    assert!(last.matches("a plan").count() == 1 && !last.contains("sealed"), "{last}");
}

#[tokio::test]
async fn signatures_and_reasoning_details_go_back_as_they_came() {
    let mut host = TestHost::start().await;
    host.chat("before").await;
    host.stop().await;
    host.configure("model = { provider = 'gemini', name = 'other' }");
    host.boot().await;
    let signed = json!({ "google": { "thought_signature": "abc" } });
    let detail = |text, signature: Option<&str>| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let call = json!({ "id": "c", "function": { "name": "tool_search", "arguments": "{}" }, "extra_content": signed });
    let details =
        [detail("one ", None), detail("two", Some("s"))].map(|detail| json!({ "reasoning_details": [detail] }));
    host.model.will([Answer::deltas(details.into_iter().chain([json!({ "tool_calls": [call] })]))]);
    host.chat("go").await;

    let request = host.model.last_request();
    let turns: Vec<_> = request.messages().iter().filter(|message| message["role"] == "assistant").collect();
    assert_eq!(
        turns[0]["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
    assert_eq!(turns[1]["tool_calls"][0]["extra_content"], signed);
    assert_eq!(turns[1]["reasoning_details"], json!([detail("one two", Some("s"))]));
}

#[tokio::test]
async fn each_api_is_asked_for_effort_and_cache_and_its_usage_is_read() {
    for (provider, effort, dollars) in [
        ("deepseek", "/reasoning_effort", 0.0151),
        ("anthropic", "/output_config/effort", 0.0211),
        ("openai", "/reasoning/effort", 0.0151),
    ] {
        let host = speaking(provider).config("model = { name = 'claude-sonnet-5-5', effort = 'Low' }").start().await;
        host.model.will([Answer::say("hi").using(Usage {
            input: 2000,
            cache_read: 1000,
            cache_write: 4000,
            output: 100,
        })]);
        host.chat("hello").await;

        let (body, total) = (host.model.last_request().1, &host.get("usage").await["total"]);
        assert_eq!(body.pointer(effort).unwrap(), "low");
        assert_eq!(
            body.to_string().matches(r#""cache_control":{"type":"ephemeral","ttl":"1h"}"#).count() == 2,
            provider == "anthropic"
        );
        assert_eq!(body["store"] == false, provider == "openai");
        assert_eq!(["input", "cache_read", "cache_write", "output"].map(|key| &total[key]), [2000, 1000, 4000, 100]);
        assert!((total["dollars"].as_f64().unwrap() - dollars).abs() < 1e-9, "{provider}: {total}");
    }
}

#[tokio::test]
async fn a_stream_that_fails_or_breaks_off_is_tried_again() {
    for provider in PROVIDERS {
        let host = speaking(provider).start().await;
        let overloaded = json!({ "type": "overloaded_error", "code": "server_error", "message": "Overloaded" });
        host.model.will([Answer::error_in_stream(overloaded), Answer::broken_off([json!({ "content": "half" })])]);
        host.telegram.say("hello");
        host.skip(RETRY_WAIT).await;
        host.skip(RETRY_WAIT).await;
        host.settle().await;
        assert_eq!(host.telegram.texts(), ["Re: hello"]);
        assert!(!host.model.last_request().contains("half"));
    }
}

#[tokio::test]
async fn reasoning_that_is_refused_is_left_out() {
    let host = speaking("anthropic").start().await;
    host.model.think();
    host.chat("one").await;
    host.model.will([Answer::error(400, "", "The block is bound to a different conversation")]);
    host.chat("two").await;
    assert_eq!(host.telegram.texts(), ["Re: one", "Re: two"]);
    assert!(!host.model.last_request().prompt().contains("a plan"));
}

#[tokio::test]
async fn thoughts_in_tags_are_not_part_of_a_reply() {
    for pieces in [["<thi", "nk>plan</think>It is 42."], ["plan\n</th", "ink>\n\nIt is 42."]] {
        let host = TestHost::start().await;
        host.model
            .will([Answer::deltas(pieces.map(|piece| json!({ "content": piece }))), Answer::prose("<think>plan")]);
        host.chat("answer?").await;
        host.telegram.press(&host.telegram.shown()[0], "Show what it wrote");
        host.settle().await;
        assert_eq!(host.telegram.texts()[1..], ["It is 42."]);
        assert_eq!(host.count("SELECT count(*) FROM entries WHERE entry LIKE '%plan%'").await, 0);
    }
}

#[tokio::test]
async fn the_fallback_answers_after_bounded_retries_and_is_announced_once() {
    let mut host = TestHost::builder().prepare();
    add_model(&host, "spare", "model.fallback = ['spare']");
    host.boot().await;
    let by_model = |request: &nightjar_testkit::model::Request| match request.0["model"].as_str().unwrap() {
        "spare" => Answer::say("spare here"),
        _ => Answer::error(529, "overloaded", "Overloaded"),
    };
    host.model.script(by_model);
    host.telegram.say("one");
    host.skip(RETRY_WAIT).await;
    host.skip(RETRY_WAIT).await;
    host.settle().await;
    host.chat("two").await;
    host.clock.advance(Duration::from_secs(600));
    host.chat("three").await;
    host.clock.advance(Duration::from_secs(600));
    host.model.will([Answer::say("usual here")]);
    host.chat("four").await;

    let asked: Vec<_> = host.model.requests().iter().map(|request| request.0["model"] == "spare").collect();
    assert_eq!(asked, [false, false, false, true, true, false, true, false]);
    let texts = host.telegram.texts();
    assert!(texts[0].contains("HTTP 529") && texts[0].ends_with("spare answers."), "{texts:?}");
    assert_eq!(texts[1..], ["spare here", "spare here", "spare here", "usual here"]);
}

#[tokio::test]
async fn images_reach_each_api_from_inputs_results_and_approved_calls() {
    for provider in PROVIDERS {
        let stored: Observed<Vec<Image>> = Observed::default();
        let images = stored.clone();
        let camera = tool("Camera", move |call| {
            let plan = Plan::answer(ToolOutput { images: images.read(Clone::clone), ..ToolOutput::text("a photo") });
            Ok(if call.arguments["ask"] == true { plan.proposing(Proposal::new("take a photo")) } else { plan })
        });
        let host = speaking(provider).tool(camera).start().await;
        let image = picture(&host).await;
        stored.change(|stored| stored.push(image.clone()));
        host.model.will([Answer::calls([("Camera", json!({})), ("Camera", json!({ "ask": true }))]), Answer::quiet()]);
        host.chat("take two").await;
        let card = host.telegram.showing("take a photo").await;
        host.telegram.press(&card, card.labels()[0]);
        host.settle().await;
        show(&host, "and this?", image).await;

        let sent = host.model.last_request().images();
        assert!(sent.len() == 3 && sent.iter().all(|image| image.starts_with("iVBORw0KGgo")), "{provider}: {sent:?}");
        assert_eq!(host.model.broken_rules(), [""; 0]);
    }
}

#[tokio::test]
async fn an_image_that_is_refused_becomes_a_note() {
    let host = speaking("anthropic").start().await;
    // Stored as it is, which no channel would do.
    let file = host.db().blobs().put("big.png", Cursor::new(vec![7; 6 << 20])).await.unwrap();
    show(&host, "look", Image { file, ..picture(&host).await }).await;
    host.chat("hello").await;

    assert_eq!(host.telegram.texts().last().unwrap(), "Re: hello");
    let last = host.model.last_request();
    assert!(last.images().is_empty() && last.contains("look\n[an image that you cannot see]"));
    assert_eq!(host.model.requests().len(), 3);
}

#[tokio::test]
async fn an_overflow_drops_old_images_first() {
    let host = TestHost::start().await;
    host.model.script(|_| Answer::quiet());
    for text in ["one", "two"] {
        show(&host, text, picture(&host).await).await;
    }
    host.model.limit_window(host.model.last_request().tokens() + 500);
    show(&host, "three", picture(&host).await).await;

    let images: Vec<_> = host.model.requests().iter().map(|request| request.images().len()).collect();
    assert_eq!(images, [1, 2, 3, 1]);
    assert!(
        host.model.last_request().contains("one\n[an image that you cannot see]") && host.telegram.shown().is_empty()
    );
}

#[tokio::test]
async fn a_vision_model_describes_each_image_once_for_one_that_cannot_see() {
    let mut host = TestHost::builder().prepare();
    add_model(&host, "eyes", "model.vision = 'eyes'");
    host.boot().await;
    host.model.will([Answer::prose("A red bicycle."), Answer::say("nice bike")]);
    show(&host, "like it?", picture(&host).await).await;
    host.chat("thanks").await;

    let requests = host.model.requests();
    let seen: Vec<_> =
        requests.iter().map(|request| (request.0["model"].as_str().unwrap(), request.images().len())).collect();
    assert_eq!(seen, [("eyes", 1), ("test-model", 0), ("test-model", 0)]);
    assert!(requests[0].prompt().contains("like it?") && requests[1].last().contains("A red bicycle.\n</data-"));
    assert_eq!(host.get("usage?by=model").await["lines"][1]["name"], "eyes");
}

#[tokio::test]
async fn a_probe_makes_one_real_tool_call() {
    for provider in PROVIDERS {
        let host = speaking(provider).prepare();
        let settings = Config::load(&host.home).unwrap().model.unwrap();
        host.model.will([
            Answer::call("get_weather", json!({ "city": "Paris" })),
            Answer::prose("Sunny"),
            Answer::error(401, "", "no"),
        ]);
        assert_eq!(probe(&settings).await.unwrap().context_window, Some(128_000));
        assert!(matches!(probe(&settings).await, Err(ProbeError::NoToolCall)));
        assert!(probe(&settings).await.unwrap_err().to_string().contains("refused the API key"));
    }
}

#[test]
fn presets_fill_in_what_is_left_out_and_mistakes_are_named() {
    let model = |keys: &str| Config::parse(&format!("[model]\n{keys}")).map(|config| config.model.unwrap());
    let minutes = |keys| model(keys).map(|model| (model.api, model.cache.map(|cache| cache.as_secs() / 60))).unwrap();
    assert_eq!(minutes("provider = 'Anthropic'"), (Api::Messages, Some(60)));
    assert_eq!(minutes("provider = 'openai'"), (Api::Responses, Some(30)));
    assert_eq!(minutes("provider = 'openai'\nname = 'gpt-5-mini'"), (Api::Responses, None));
    assert_eq!(minutes("provider = 'openrouter'\nname = 'anthropic/claude-sonnet-5.5'"), (Api::Chat, Some(60)));
    for (name, input) in
        [("anthropic/claude-sonnet-5.5", Some(2.0)), ("claude-haiku-4-5-20251001", Some(1.0)), ("gpt-5-pro", None)]
    {
        let price = model(&format!("provider = 'openrouter'\nname = '{name}'")).unwrap().price;
        assert_eq!(price.map(|price| price.input), input, "{name}");
    }
    for (keys, mistake) in [
        ("provider = 'ollama'", "`name` is missing"),
        ("provider = 'anthropic'\ncache = '2h'", "5m or 1h"),
        ("provider = 'openai'\ncontext_window = 128", "in tokens"),
        ("provider = 'openai'\nprice = { input = -1, output = 1 }", "zero or more"),
        ("provider = 'openai'\nfallback = ['spare']", "[models.NAME] that does not exist"),
        ("provider = 'openai'\n[limits]\ntotal.dollars = -1", "zero or more"),
    ] {
        let error = model(keys).unwrap_err().to_string();
        assert!(error.contains(mistake), "{error}");
    }
}

#[tokio::test]
async fn an_anthropic_key_in_the_environment_is_enough() {
    let host = TestHost::builder().prepare();
    std::fs::write(host.home.config(), "server.listen = '127.0.0.1:0'").unwrap();
    let (_server, greeting) = program::serve(program::command(&host.home, &[]).env("ANTHROPIC_API_KEY", KEY)).await;
    assert!(greeting.contains("claude-sonnet-5-5"), "{greeting}");
}
