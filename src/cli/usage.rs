//! `usage`.

use anyhow::Result;
use nightjar_agent::spend::Report;

use super::{
    client::Client,
    terminal::{Output, say, say_json},
};

#[derive(clap::Args)]
pub(super) struct Usage {
    /// How many days to add up, ending with today
    #[arg(long, default_value_t = 30, value_parser = 1..=366)]
    days: i64,
    /// A source is the owner, a schedule, a worker or compaction
    #[arg(long, default_value = "day", value_parser = ["day", "model", "source", "run"])]
    by: String,
    #[command(flatten)]
    output: Output,
}

impl Usage {
    pub async fn run(self, client: Client) -> Result<()> {
        let report: Report = client.get(&format!("usage?days={}&by={}", self.days, self.by)).await?;
        if self.output.json { say_json(&report) } else { Ok(say(&report.to_string())?) }
    }
}
