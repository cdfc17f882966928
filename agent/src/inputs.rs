//! Which inputs a Run takes, and how the model reads them.

use std::fmt::Write;

use chrono_tz::Tz;
use nightjar_store::{
    inbox::{Input, Origin},
    text::frame,
};

use crate::{Run, Steering};

/// The owner has written, or answered a card, and is waiting.
pub(crate) fn is_owners(input: &Input) -> bool {
    matches!(input.origin, Origin::Owner | Origin::Card)
}

/// The input that begins the next Run: the owner's first.
pub(crate) fn first(waiting: &[Input]) -> Option<&Input> {
    waiting.iter().filter(|input| input.wakes).min_by_key(|input| (!is_owners(input), input.id))
}

pub(crate) fn joins(input: &Input, run: &Run, steering: Steering) -> bool {
    let steers = is_owners(input) && input.route.as_ref() == Some(&run.route);
    steers || !input.wakes || steering == Steering::Everything
}

/// The owner never waits behind other work. But each of their own messages gets a model call before the next.
pub(crate) fn must_give_way(waiting: &[Input], run: &Run, steering: Steering) -> bool {
    let has_had_its_turn = run.progress.model_calls > 0 || !(run.attended() || run.origin == Origin::Card);
    has_had_its_turn && waiting.iter().any(|input| is_owners(input) && !joins(input, run, steering))
}

/// Time, origin and route ride on each input, so that the instructions never change.
pub(crate) fn render(input: &Input, zone: Tz) -> String {
    let mut text = format!("[{}", input.origin);
    if let Some(id) = input.origin_id {
        let _ = write!(text, " {id}");
    }
    if let Some(route) = &input.route {
        let _ = write!(text, ", {}", route.channel);
    }
    let time = input.created_at.utc().with_timezone(&zone).format("%a %F %R %:z");
    let _ = write!(text, ", {time}{}]", if input.body.edited { ", edited" } else { "" });
    let data = input.body.data.iter().map(|data| frame(&data.label, &data.text));
    for block in [input.body.text.clone()].into_iter().chain(data).filter(|block| !block.is_empty()) {
        let _ = write!(text, "\n{block}");
    }
    text
}
