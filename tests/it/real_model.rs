//! Against a real llama.cpp server, which `.ci/run` starts.

use nightjar_testkit::TestHost;

#[tokio::test]
#[ignore = "needs a llama.cpp server at LLAMA_URL"]
async fn a_conversation_with_a_real_server_ends_within_bounds() {
    let url = std::env::var("LLAMA_URL").unwrap();
    let host = TestHost::builder().config(&format!("model.base_url = '{url}/v1'")).start().await;
    for text in ["Say hello.", "Say goodbye."] {
        let before = host.telegram.shown().len();
        host.chat(text).await;
        assert!(host.telegram.shown().len() > before);
    }
    // The model is too small to use the tool, but every request must have been one that the server takes.
    let texts = host.telegram.texts();
    assert!(texts.iter().all(|text| !text.contains("rejected") && !text.contains("can't use the model")), "{texts:?}");
    assert!(host.count("SELECT count(*) FROM entries WHERE entry ->> 'kind' = 'reply'").await >= 2);
}
