//! Each parser of ours as a function of bytes, which panics where a promise is broken.

mod files;
mod markup;
mod model;
mod words;

use nightjar_model::Api;
use nightjar_store::{Clock, Db, Home};
use tokio::runtime::Runtime;

pub type Target = fn(&[u8], &Scratch);

/// Each has a folder in `seeds/`.
pub const ALL: [(&str, Target); 17] = [
    ("address", words::address),
    ("card_answer", words::card_answer),
    ("chat_markup", markup::chat),
    ("chat_stream", |input, scratch| model::response(Api::Chat, input, scratch)),
    ("config", files::config),
    ("data_text", words::data_text),
    ("hermes", files::hermes),
    ("history_query", words::history_query),
    ("memory", files::memory),
    ("messages_stream", |input, scratch| model::response(Api::Messages, input, scratch)),
    ("openclaw", files::openclaw),
    ("page_markup", markup::page),
    ("readable", markup::readable),
    ("responses_stream", |input, scratch| model::response(Api::Responses, input, scratch)),
    ("schedule_time", words::schedule_time),
    ("skill", files::skill),
    ("slack_text", markup::slack_text),
];

/// The target that this process is to run.
pub fn chosen() -> Option<(&'static str, Target)> {
    let wanted = std::env::var("NIGHTJAR_FUZZ").ok()?;
    ALL.into_iter().find(|(name, _)| *name == wanted)
}

/// A home with a database and no Host.
pub struct Scratch {
    db: Db,
    home: Home,
    runtime: Runtime,
    folder: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("home")).unwrap();
        home.create().unwrap();
        let db = runtime.block_on(Db::open(&home, &nightjar::MIGRATIONS, Clock::System)).unwrap();
        Self { db, home, runtime, folder }
    }
}

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into()
}

/// The fields of an input, between lines of `===`. Those that are missing are empty.
fn fields<const N: usize>(input: &[u8]) -> [String; N] {
    let whole = text(input);
    let mut fields = whole.splitn(N, "\n===\n");
    std::array::from_fn(|_| fields.next().unwrap_or_default().into())
}

/// The input, with what stands between the first two `^` repeated until it is longer than any platform's message.
fn stretched(input: &[u8]) -> String {
    match text(input).splitn(3, '^').collect::<Vec<_>>()[..] {
        [before, piece, after] => format!("{before}{}{after}", piece.repeat(4200 / (piece.len() + 1) + 1)),
        _ => text(input),
    }
}
