//! How large a context is, where it can be cut, and what else can be left out of it.

use nightjar_model::{Settings, Usage};
use nightjar_store::{
    EntryId, Timestamp,
    transcript::{Entry, Record, Reply},
};

use super::{Context, LastCall};

const BYTES_PER_TOKEN: usize = 4;
const PIXELS_PER_TOKEN: u32 = 750;
/// What a provider wraps around a message or a call.
const FRAMING: u32 = 8;
/// No text is cut to fewer bytes.
const SHORTEST_CUT: usize = 1000;

pub(crate) fn text_tokens(text: &str) -> u32 {
    (text.len() / BYTES_PER_TOKEN) as u32
}

pub(crate) fn reply_tokens(reply: &Reply) -> u32 {
    text_tokens(&reply.text) + reply.calls.iter().map(|call| FRAMING + text_tokens(&call.arguments)).sum::<u32>()
}

impl Context {
    /// The size of the next request.
    pub fn tokens(&self, model: &Settings) -> u32 {
        self.fixed_tokens() + self.tokens_of(&self.records, model)
    }

    fn fixed_tokens(&self) -> u32 {
        self.scaled(self.head.prefix.tokens + text_tokens(&self.head.opening))
    }

    pub fn tokens_of(&self, records: &[Record], model: &Settings) -> u32 {
        let estimate = |record: &Record| {
            let images = record.entry.images().iter().filter(|_| model.images && record.id > self.head.cuts.images);
            FRAMING
                + match &record.entry {
                    Entry::Reply(reply) => reply_tokens(reply),
                    _ => text_tokens(self.head.cuts.shown(record, model)),
                }
                + images.map(|image| image.width * image.height / PIXELS_PER_TOKEN).sum::<u32>()
        };
        self.scaled(records.iter().map(estimate).sum())
    }

    /// Never below the estimate: a server that silently drops what does not fit reports too little.
    pub fn scaled(&self, estimate: u32) -> u32 {
        (f64::from(estimate) * self.last_call.density.clamp(1.0, 4.0)) as u32
    }

    /// Call before the reply is appended.
    pub fn calibrate(&mut self, model: &Settings, usage: Usage, started_at: Timestamp) {
        self.last_call = LastCall { started_at, density: 1.0 };
        self.last_call.density = f64::from(usage.prompt()) / f64::from(self.tokens(model).max(1));
    }

    /// Each place before which the records can be cut without parting a call from its result, with the tokens after it.
    fn places(&self, model: &Settings) -> Vec<(usize, u32)> {
        let (mut places, mut tail) = (Vec::new(), 0);
        for (at, record) in self.records.iter().enumerate().rev() {
            tail += self.tokens_of(std::slice::from_ref(record), model);
            if at > 0 && !matches!(record.entry, Entry::ToolResult(_)) {
                places.push((at, tail));
            }
        }
        places.reverse();
        places
    }

    /// How many records must go in order to keep about `keep` tokens of whole turns.
    pub fn cut_keeping(&self, keep: u32, model: &Settings) -> usize {
        let is_input = |at: usize| matches!(self.records[at].entry, Entry::Input { .. });
        let is_reply = |at: usize| matches!(self.records[at].entry, Entry::Reply(_));
        let places = self.places(model);
        let turns = || places.iter().filter(|(at, _)| is_input(*at) && !is_input(at - 1));
        let last_turn = turns().next_back().map_or(0, |(at, _)| *at);
        let steps = || places.iter().filter(|(at, _)| is_reply(*at) && *at > last_turn);
        let fits = |(_, tail): &&(usize, u32)| *tail <= keep;
        let whole_turns = turns().find(fits).or(turns().next_back().filter(|(_, tail)| *tail <= 2 * keep));
        // A turn that is too long by itself, as a worker's is, is cut between two of its steps.
        let within_turn = || steps().find(fits).or(steps().next_back()).or(turns().next_back());
        whole_turns.or_else(within_turn).map_or(0, |(at, _)| *at)
    }

    /// How many records a request of at most `limit` tokens can hold.
    pub fn fitting(&self, limit: u32, model: &Settings) -> usize {
        let all = self.tokens(model);
        let end = self.unanswered_calls().is_empty().then_some((self.records.len(), 0));
        let mut places = self.places(model).into_iter().chain(end);
        places.rfind(|(_, tail)| all.saturating_sub(*tail) <= limit).map_or(0, |(at, _)| at)
    }

    /// Replaces the images up to an entry with notes. Returns whether there were any.
    pub fn hide_images(&mut self, through: EntryId) -> bool {
        let shown = |record: &&Record| record.id > self.head.cuts.images && record.id <= through;
        let any = self.records.iter().filter(shown).any(|record| !record.entry.images().is_empty());
        if any {
            self.head.cuts.images = through;
            self.break_prefix();
        }
        any
    }

    /// Halves the longest texts, if they are longer than `tokens`. Returns whether they were.
    pub fn halve_texts_over(&mut self, tokens: u32, model: &Settings) -> bool {
        let lengths = self.records.iter().map(|record| self.head.cuts.shown(record, model).len());
        let longest = lengths.max().unwrap_or(0);
        let is_long = longest > (tokens as usize * BYTES_PER_TOKEN).max(2 * SHORTEST_CUT);
        if is_long {
            (self.head.cuts.long_text, self.head.cuts.longest) = (self.last_id(), longest / 2);
            self.break_prefix();
        }
        is_long
    }
}
