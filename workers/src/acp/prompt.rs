//! What an agent is told.

use nightjar_agent::Driven;
use nightjar_store::{
    text::{frame, shorten},
    transcript::{Entry, Record},
};

use crate::Worker;

const LONGEST_STEP: usize = 1500;
const MOST_STEPS: usize = 40;

const INTERRUPTED: &str = "[host]\nYou were interrupted by a restart while you worked on the above. What was under way \
                           may have had all, some or none of its effect, and no request that was open has been \
                           approved. Check before you repeat anything, and then finish the work.";

/// A Run's first prompt. An agent that `remembers` has taken up its own earlier conversation.
pub(super) fn opening(worker: &Worker, run: &Driven, remembers: bool, interrupted: bool) -> String {
    let all = run.transcript();
    let this_run = all.partition_point(|record| record.run_id != run.run().id);
    // An agent that was cut off may not have saved even its prompt.
    let instructions = worker.instructions.clone().filter(|_| !remembers || interrupted);
    let told = inputs(if remembers { &all[this_run..] } else { all });
    let steps = steps(all).filter(|_| !remembers);
    let parts = [instructions, steps, Some(told), interrupted.then(|| INTERRUPTED.into())];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

pub(super) fn inputs(records: &[Record]) -> String {
    let inputs = records.iter().filter(|record| matches!(record.entry, Entry::Input { .. }));
    inputs.map(|record| record.entry.text()).collect::<Vec<_>>().join("\n\n")
}

/// For an agent that has forgotten them.
fn steps(records: &[Record]) -> Option<String> {
    let step = |record: &Record| match &record.entry {
        Entry::Reply(reply) => {
            let calls = reply.calls.iter().map(|call| format!("\n{} {}", call.name, call.arguments));
            Some(shorten(&calls.fold(reply.text.clone(), |text, call| text + &call), LONGEST_STEP))
        }
        Entry::ToolResult(result) => Some(format!("Result: {}", shorten(&result.text, LONGEST_STEP))),
        _ => None,
    };
    let mut steps: Vec<_> = records.iter().rev().filter_map(step).take(MOST_STEPS).collect();
    steps.reverse();
    (!steps.is_empty()).then(|| frame("your latest steps on the messages below", &steps.join("\n")))
}
