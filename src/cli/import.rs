use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::Result;
use dialoguer::Confirm;
use nightjar_store::{Home, secret::redact};

use super::terminal::say;
use crate::import::{Plan, Program};

#[derive(clap::Args)]
pub(super) struct Import {
    #[arg(ignore_case = true)]
    program: Program,
    /// Its home, such as ~/.openclaw or ~/.hermes. It is only read
    dir: PathBuf,
    /// Only show the preview
    #[arg(long)]
    dry_run: bool,
    /// Do not ask after the preview. Without a terminal it never asks
    #[arg(long, short)]
    yes: bool,
}

impl Import {
    pub async fn run(self, home: &Home) -> Result<()> {
        let plan = Plan::make(self.program, &self.dir, home).await?;
        for (title, lines) in
            [("To add", &plan.adds), ("Already here, and kept", &plan.keeps), ("Not carried over", &plan.leaves)]
        {
            if !lines.is_empty() {
                say(&redact(&format!("{title}:\n  {}\n", lines.join("\n  "))))?;
            }
        }
        let asks = !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
        let prompt = "Stop the other program first: two cannot share a bot's token. Import?";
        if self.dry_run || plan.adds.is_empty() || asks && !Confirm::new().with_prompt(prompt).interact()? {
            return Ok(say("Nothing was changed.")?);
        }
        plan.carry_out(home).await?;
        say("Imported. Keep the other program stopped, because two cannot share a bot's token.")?;
        say(&format!("Read the files in {}: they were written for its tools.", home.path().join("bot").display()))?;
        Ok(say("Then: `nightjar doctor`, `nightjar`, `nightjar schedules list` and `nightjar schedules resume ID`.")?)
    }
}
