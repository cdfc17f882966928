use std::{collections::HashSet, convert::Infallible};

use nightjar_model::{Api, Completion, ModelError};
use nightjar_store::transcript::Entry;

use super::Scratch;

/// An answer can be stored and read back, and is the same however the network cuts it. An error is short.
/// An input that begins with a status is a refusal.
pub fn response(api: Api, input: &[u8], scratch: &Scratch) {
    let status = input.get(..3).and_then(|digits| reqwest::StatusCode::from_bytes(digits).ok());
    let body = if status.is_some() { &input[3..] } else { input };
    let read = |size: usize| -> Result<Completion, ModelError> {
        let chunks: Vec<_> = body.chunks(size).map(|chunk| Ok::<_, Infallible>(chunk.to_vec())).collect();
        let mut response = axum::http::Response::new(reqwest::Body::wrap_stream(futures_util::stream::iter(chunks)));
        *response.status_mut() = status.unwrap_or_default();
        scratch.runtime.block_on(api.read(response.into()))
    };
    let Completion { reply, usage, billed, .. } = match read(usize::MAX) {
        Ok(completion) => completion,
        Err(error) => return assert!(error.to_string().chars().count() < 500, "{error}"),
    };
    let in_pieces = read(7).unwrap();
    assert_eq!((&reply, usage), (&in_pieces.reply, in_pieces.usage));
    assert!(billed.is_none_or(|dollars| dollars >= 0.0));
    let ids: HashSet<_> = reply.calls.iter().map(|call| &call.id).filter(|id| !id.is_empty()).collect();
    assert_eq!(ids.len(), reply.calls.len());
    let stored = serde_json::to_string(&Entry::Reply(reply.clone())).unwrap();
    assert_eq!(serde_json::from_str::<Entry>(&stored).unwrap().text(), reply.text);
}
