use std::process::ExitCode;

use anyhow::Result;
use nightjar_store::Home;

use super::terminal::{Output, say, say_json};
use crate::{config::Config, eval};

#[derive(clap::Args)]
pub(super) struct Eval {
    /// Only the situations whose name holds this text
    #[arg(default_value = "", hide_default_value = true)]
    only: String,
    /// How often each is played
    #[arg(long, short = 'k', default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    times: u32,
    #[command(flatten)]
    output: Output,
}

impl Eval {
    /// Fails unless every attempt passed.
    pub async fn run(self, home: &Home) -> Result<ExitCode> {
        let mut scores = Vec::new();
        let report = |score: eval::Score| {
            if !self.output.json {
                let failure = score.failure.as_ref().map(|what| format!(": {what}")).unwrap_or_default();
                let _ = say(&format!("{}/{}  {}{failure}", score.passed, score.played, score.name));
            }
            scores.push(score);
        };
        eval::run(&Config::load(home)?, &self.only, self.times, report).await?;
        let reliable = scores.iter().filter(|score| score.passed == score.played).count();
        match self.output.json {
            true => say_json(&scores)?,
            false => say(&format!("{reliable} of {} situations were handled every time.", scores.len()))?,
        }
        Ok(if reliable == scores.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
