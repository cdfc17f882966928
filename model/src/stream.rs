//! From server-sent events to an answer, within limits that hold for every API.

use std::{
    collections::HashSet,
    ops::ControlFlow,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{StreamExt, TryStreamExt};
use nightjar_store::{
    text::{root_cause, shorten},
    transcript::Reply,
};
use reqwest::Response;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sse_stream::SseStream;

use crate::{Cause, Completion, ModelError, http};

const MIB: usize = 1 << 20;
/// Four times 128,000 tokens.
const LARGEST_ANSWER: usize = 2 * MIB;
/// The last event of the Responses API repeats the instructions, the tools and the whole answer.
const LARGEST_EVENT: usize = 4 * MIB;
/// Each token comes with hundreds of bytes of framing.
const LONGEST_STREAM: usize = 64 * MIB;
const MOST_CALLS: usize = 128;
/// JSON is read to a depth of 128, and a transcript or a request wraps what a model wrote in several more levels.
const DEEPEST: usize = 64;

/// One API's answer so far. Its size is that of its JSON.
pub(crate) trait Assembly: Default + Serialize {
    /// Breaks at the last event.
    fn add(&mut self, data: &str) -> Result<ControlFlow<()>, ModelError>;

    fn finish(self) -> Result<Completion, ModelError>;
}

pub(crate) async fn assemble<A: Assembly>(response: Response) -> Result<Completion, ModelError> {
    let (received, at_last_event) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let bytes = response.bytes_stream().map(|chunk| {
        let chunk = chunk.map_err(http::unreachable)?;
        let before = received.fetch_add(chunk.len(), Relaxed);
        within("its stream", before, LONGEST_STREAM)?;
        within("one of its events", before - at_last_event.load(Relaxed), LARGEST_EVENT)?;
        Ok::<_, ModelError>(chunk)
    });
    let mut events = pin!(SseStream::from_bytes_stream(bytes).map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| malformed(&*cause)),
        other => malformed(&other),
    }));
    let (mut answer, mut unmeasured) = (A::default(), 0);
    let measure =
        |answer: &A| within("its answer", serde_json::to_vec(answer).unwrap_or_default().len(), LARGEST_ANSWER);
    while let Some(event) = events.try_next().await? {
        at_last_event.store(received.load(Relaxed), Relaxed);
        let Some(data) = event.data.filter(|data| !data.is_empty()) else { continue };
        if answer.add(&data)?.is_break() {
            break;
        }
        unmeasured += data.len();
        if unmeasured > MIB {
            measure(&answer)?;
            unmeasured = 0;
        }
    }
    measure(&answer)?;
    let mut completion = answer.finish()?;
    if completion.reply.calls.len() > MOST_CALLS {
        return Err(ModelError::Rejected(format!("its answer has more than {MOST_CALLS} tool calls")));
    }
    tidy(&mut completion.reply);
    Ok(completion)
}

fn within(what: &str, size: usize, limit: usize) -> Result<(), ModelError> {
    if size > limit { Err(ModelError::Rejected(format!("{what} is larger than {} MiB", limit / MIB))) } else { Ok(()) }
}

/// Leaves nothing that would fail once it is in the transcript, which every later request repeats.
fn tidy(reply: &mut Reply) {
    reply.text = without_thoughts(&reply.text).into();
    reply.verbatim.take_if(|verbatim| is_too_deep(verbatim));
    let mut ids = HashSet::new();
    for (position, call) in reply.calls.iter_mut().enumerate() {
        // A result finds its call by id, and some servers give none, or the same one twice.
        while call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id += &format!("call_{position}");
            // A list is a whole turn, with the old ids in it.
            reply.verbatim.take_if(|verbatim| verbatim.is_array());
        }
    }
}

/// Some servers leave a model's reasoning at the start of its text, and some of those omit the opening tag.
fn without_thoughts(text: &str) -> &str {
    for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")] {
        match text.split_once(close) {
            Some((plan, rest)) if plan.trim_start().starts_with(open) => return rest.trim_start(),
            Some((plan, rest)) if plan.ends_with('\n') && !plan.contains(open) => return rest.trim_start(),
            None if text.trim_start().starts_with(open) => return "",
            _ => {}
        }
    }
    text
}

pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
        value.as_array().into_iter().flatten().chain(fields).map(|inner| depth(inner) + 1).max().unwrap_or(0)
    }
    depth(value) > DEEPEST
}

pub(crate) fn parse<T: DeserializeOwned>(data: &str) -> Result<T, ModelError> {
    serde_json::from_str(data).map_err(|error| malformed(&error))
}

pub(crate) fn broken_off() -> ModelError {
    ModelError::down(Cause::Failing, "its answer broke off")
}

fn malformed(error: &dyn std::error::Error) -> ModelError {
    // The cause may quote the event.
    let cause = shorten(&root_cause(error), 200);
    ModelError::down(Cause::Failing, format!("its answer is malformed: {cause}"))
}
