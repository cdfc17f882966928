//! `Grep` and `Glob`.

use std::{
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult};
use nightjar_model::ToolSpec;
use nightjar_store::text::{frame, shorten};
use serde::Deserialize;
use serde_json::json;

use super::{
    LARGEST_FILE, LONGEST_RESULT, spec,
    walk::{Found, walk},
    with,
};
use crate::sandbox::Policy;

const MOST_LINES: usize = 500;
const LONGEST_LINE: usize = 300;
const MOST_CONTEXT: usize = 20;

pub(super) struct Grep(pub Policy);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Search {
    pattern: String,
    path: Option<PathBuf>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "pattern": { "type": "string" },
            "path": { "type": "string" },
            "glob": { "type": "string" },
            "ignoreCase": { "type": "boolean" },
            "context": { "type": "integer", "description": "Lines" },
        });
        spec("Grep", "Find lines by regex. Obeys .gitignore.", &["pattern"], properties)
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let search: Search = call.parse()?;
        with(&self.0, |policy| search.run(policy)).await.map(Plan::answer)
    }
}

impl Search {
    fn run(self, policy: &Policy) -> ToolResult {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(self.ignore_case == Some(true)).multi_line(true).crlf(true).line_terminator(None);
        let matcher = matcher.build(&self.pattern).map_err(|error| ToolError::Failed(format!("pattern: {error}")))?;
        let only = self.glob.as_deref().filter(|glob| !glob.is_empty()).map(glob).transpose()?;
        let (context, mut searcher) = (self.context.unwrap_or(0).min(MOST_CONTEXT), SearcherBuilder::new());
        searcher.before_context(context).after_context(context).binary_detection(BinaryDetection::quit(0));
        let mut searcher = searcher.heap_limit(Some(LARGEST_FILE as usize)).build();
        let mut lines = Lines::default();
        let walked = walk(policy, &self.path.unwrap_or_default(), |found| {
            if only.as_ref().is_none_or(|only| only.is_match(found.relative))
                && let Ok(file) = found.folder.file(found.name)
            {
                let sink = Matches { file: shown(policy, &found), lines: &mut lines };
                if searcher.search_file(&matcher, &file, sink).is_err() {
                    let why = "not searched to its end: it is unreadable, or has a line of over 32 MiB. Use Shell";
                    lines.add(&format!("{}: {why}", shown(policy, &found)));
                }
            }
            lines.room()
        })?;
        Ok(lines.finish(walked))
    }
}

struct Matches<'a> {
    file: String,
    lines: &'a mut Lines,
}

impl Matches<'_> {
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        let line = shorten(String::from_utf8_lossy(line).trim_end(), LONGEST_LINE);
        self.lines.add(&format!("{}{mark}{}{mark}{line}", self.file, number.unwrap_or_default()));
        Ok(self.lines.room().is_continue())
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.add(':', found.line_number(), found.bytes())
    }

    fn context(&mut self, _: &Searcher, found: &SinkContext) -> io::Result<bool> {
        self.add('-', found.line_number(), found.bytes())
    }
}

pub(super) struct Glob(pub Policy);

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        let properties = json!({ "pattern": { "type": "string" }, "path": { "type": "string" } });
        let description = "List files by a glob such as src/**/*.rs; *.rs matches at any depth. Obeys .gitignore.";
        spec("Glob", description, &["pattern"], properties)
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments {
            pattern: String,
            path: Option<PathBuf>,
        }
        let Arguments { pattern, path } = call.parse()?;
        let (matcher, is_absolute) = (glob(&pattern)?, pattern.starts_with('/'));
        let plain = |path: &&Path| !path.to_string_lossy().contains(['*', '?', '[', '{']);
        let named = Path::new(&pattern).ancestors().find(plain).filter(|_| is_absolute).map(PathBuf::from);
        let list = move |policy: &Policy| -> ToolResult {
            let mut lines = Lines::default();
            let walked = walk(policy, &named.or(path).unwrap_or_default(), |found| {
                if matcher.is_match(if is_absolute { found.path } else { found.relative }) {
                    lines.add(&shown(policy, &found));
                }
                lines.room()
            })?;
            Ok(lines.finish(walked))
        };
        with(&self.0, list).await.map(Plan::answer)
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher, ToolError> {
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", pattern.trim_start_matches("./"));
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    Ok(glob.map_err(|error| ToolError::Failed(error.to_string()))?.compile_matcher())
}

/// As the other tools take it.
fn shown(policy: &Policy, found: &Found) -> String {
    found.path.strip_prefix(policy.working()).unwrap_or(found.path).display().to_string()
}

#[derive(Default)]
struct Lines {
    text: String,
    count: usize,
}

impl Lines {
    fn add(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
        self.count += 1;
    }

    fn room(&self) -> ControlFlow<()> {
        let is_full = self.count >= MOST_LINES || self.text.len() >= LONGEST_RESULT;
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn finish(self, walked: ControlFlow<()>) -> ToolOutput {
        let found = if self.count == 0 { "Nothing matches.".into() } else { frame("matches", self.text.trim_end()) };
        let more = if walked.is_break() { "\nThe search stopped early, so there may be more. Narrow it." } else { "" };
        ToolOutput::text(found + more)
    }
}
