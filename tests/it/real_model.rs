//! Against a real llama.cpp server, which `.ci/run` starts.

use nightjar_model::{Flaw, Model, ModelError, Request, Settings, ToolSpec, probe};
use nightjar_store::{
    EntryId, RunId, Timestamp,
    transcript::{Entry, Record, ToolResult},
};
use nightjar_testkit::TestHost;
use serde_json::json;

const PROVIDERS: [&str; 3] = ["llama.cpp", "anthropic", "openai"];

fn keys() -> String {
    format!("base_url = '{}/v1'\nname = 'smol'\n", std::env::var("LLAMA_URL").unwrap())
}

fn settings(provider: &str) -> Settings {
    toml::from_str(&format!("provider = '{provider}'\n{}", keys())).unwrap()
}

#[tokio::test]
#[ignore = "needs a llama.cpp server at LLAMA_URL"]
async fn each_api_makes_a_tool_call_and_takes_its_result() {
    let parameters = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let tools = [ToolSpec { name: "get_weather".into(), description: "The weather now.".into(), parameters }];
    let record = |id, entry| Record { id: EntryId(id), run_id: RunId(1), created_at: Timestamp(0), entry };
    for provider in PROVIDERS {
        assert_eq!(probe(&settings(provider)).await.unwrap().context_window, Some(8192), "{provider}");
        let model = Model::new(settings(provider)).unwrap();
        let mut transcript = vec![record(1, Entry::note("What is the weather in Paris?"))];
        let first =
            model.complete(Request { tools: &tools, transcript: &transcript, ..Request::default() }).await.unwrap();
        let [call] = &first.reply.calls[..] else { panic!("{provider}: {first:?}") };
        assert_eq!(serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap(), json!({ "city": "Paris" }));

        let result = ToolResult { call_id: call.id.clone(), text: "Rain. ".repeat(50), failed: false, images: vec![] };
        transcript.extend([record(2, Entry::Reply(first.reply)), record(3, Entry::ToolResult(result))]);
        let second =
            model.complete(Request { tools: &tools, transcript: &transcript, ..Request::default() }).await.unwrap();
        // The server has counted the result, and found the first request in its cache.
        let (before, after) = (first.usage, second.usage);
        assert!(
            after.prompt() > before.prompt() + 100 && after.cache_read > before.prompt() / 2,
            "{provider}: {after:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server at LLAMA_URL"]
async fn an_overflow_is_recognised_on_each_api() {
    for provider in PROVIDERS {
        let (model, question) = (Model::new(settings(provider)).unwrap(), "one two ".repeat(5000));
        let answer = model.complete(Request { question: &question, ..Request::default() }).await;
        assert!(matches!(answer, Err(ModelError::Unfit(Flaw::TooLong, _))), "{provider}: {answer:?}");
    }
}

#[tokio::test]
#[ignore = "needs a llama.cpp server at LLAMA_URL"]
async fn a_conversation_that_changes_api_ends_within_bounds() {
    // The stand-in leaves a call and its result in the history.
    let mut host = TestHost::start().await;
    host.chat("Hello").await;
    host.stop().await;
    host.configure(&format!("[model]\nmax_output = 8\n{}", keys()));
    for provider in PROVIDERS {
        host.configure(&format!("model.provider = '{provider}'"));
        host.boot().await;
        let before = host.telegram.shown().len();
        host.chat("What is the weather in Paris?").await;
        assert!(host.telegram.shown().len() > before);
        host.stop().await;
    }
    // The model is too small to use the Bot's tools well, but every request must have been one that the server takes.
    let texts = host.telegram.texts();
    assert!(texts.iter().all(|text| !text.contains("rejected") && !text.contains("can't use the model")), "{texts:?}");
}
