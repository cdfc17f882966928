//! `workers` and `work`.

use std::{
    io::{self, IsTerminal},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use nightjar_outbox::cards::{Answered, Scope};
use nightjar_store::{SessionId, text::shorten};
use nightjar_web::{
    approvals::{Decision, OpenApproval},
    workers::Message,
};
use nightjar_workers::{
    Order, Report, State, Status,
    views::{Details, Summary},
};
use serde_json::Value;

use super::{
    client::Client,
    terminal::{Output, inert, local_time, piped_line, say, say_json},
};

#[derive(Subcommand)]
pub(super) enum Workers {
    /// Show the workers, those that are busy first
    List {
        /// Show the archived ones instead
        #[arg(long)]
        archived: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show a worker's brief, settings, approvals and reports
    Show {
        id: SessionId,
        #[command(flatten)]
        output: Output,
    },
    /// End a worker's Run and its processes. Its work is kept
    Stop { id: SessionId },
}

impl Workers {
    pub async fn run(self, client: Client) -> Result<()> {
        match self {
            Self::List { archived, output } => {
                let workers: Vec<_> = client.get(&format!("workers?archived={archived}")).await?;
                output.list(&workers, "There are no workers.", line)
            }
            Self::Show { id, output } => {
                let details: Details = client.get(&format!("workers/{id}")).await?;
                if output.json { say_json(&details) } else { Ok(say(&page(&details))?) }
            }
            Self::Stop { id } => {
                stop(&client, id).await?;
                Ok(say("Stopped.")?)
            }
        }
    }
}

async fn stop(client: &Client, id: SessionId) -> Result<()> {
    let state: State = client.post(&format!("workers/{id}/stop"), &()).await?;
    ensure!(state != State::Stopping, "it is still stopping: its processes have not yet been seen gone");
    Ok(())
}

fn line(worker: &Summary) -> String {
    let project = worker.project.as_ref().map(|project| format!(", in {project}")).unwrap_or_default();
    let (state, began) = (worker.state.to_string(), local_time(worker.created_at));
    format!("{:>4}  {state:<8}  {began}  {} ({}{project})", worker.id, worker.title, worker.profile)
}

fn page(details: &Details) -> String {
    let mut blocks =
        vec![line(&details.summary).trim_start().to_owned(), format!("Folder: {}", details.folder.display())];
    blocks.extend(details.continued_from.map(|earlier| format!("Continues worker {earlier}.")));
    blocks.push(format!("Spent: {}", details.summary.spent));
    let settings = serde_json::json!(details.settings);
    let is_set =
        |value: &Value| !value.is_null() && value != "" && value.as_array().is_none_or(|list| !list.is_empty());
    let set = settings.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
    blocks.push(format!(
        "Settings: {}",
        set.map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
    ));
    blocks.push(format!("\n{}", details.brief));
    for call in details.approvals.iter().rev() {
        blocks.push(format!("\nAsked to {}: {}", call.proposal.action, call.decided_by.as_deref().unwrap_or_default()));
    }
    blocks
        .extend(details.reports.iter().map(|report| format!("\n{}  {}", local_time(report.created_at), plain(report))));
    blocks.join("\n")
}

fn plain(report: &Report) -> String {
    let body = report.body();
    body.data.iter().fold(body.text.clone(), |text, data| format!("{text}\n-- {}\n{}", data.label, data.text))
}

#[derive(Args)]
pub(super) struct Work {
    /// What to do. Without it, each line of standard input is a message
    text: Vec<String>,
    /// A listed project, or a folder [default: the workspace]
    #[arg(long)]
    project: Option<String>,
    /// Begin from the project's uncommitted changes too
    #[arg(long, requires = "project")]
    uncommitted: bool,
    #[arg(long)]
    profile: Option<String>,
    /// A command that checks the result
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// Write to an earlier Session
    #[arg(long, value_name = "ID", conflicts_with_all = ["project", "profile", "verify"])]
    resume: Option<SessionId>,
}

impl Work {
    pub async fn run(mut self, client: Client) -> Result<ExitCode> {
        if !self.text.is_empty() {
            return self.exchange(&client, self.text.join(" ")).await;
        }
        let mut code = ExitCode::SUCCESS;
        while let Some(text) = read_line("> ").await? {
            if !text.is_empty() {
                code = self.exchange(&client, text).await?;
            }
        }
        Ok(code)
    }

    /// Sends one message, and prints the prose that answers it. The Host's words go to standard error.
    async fn exchange(&mut self, client: &Client, text: String) -> Result<ExitCode> {
        let (id, seen) = match self.resume {
            Some(id) => {
                let seen = client.get::<Details>(&format!("workers/{id}")).await?.reports.len();
                client.post::<()>(&format!("workers/{id}/messages"), &Message { text }).await?;
                (id, seen)
            }
            None => {
                let id = *self.resume.insert(client.post("workers", &self.order(text)?).await?);
                eprintln!("Session {id}. Come back to it with `nightjar work --resume {id}`.");
                (id, 0)
            }
        };
        let details = tokio::select! {
            details = follow(client, id) => details?,
            _ = tokio::signal::ctrl_c() => {
                stop(client, id).await?;
                client.get(&format!("workers/{id}")).await?
            }
        };
        let mut succeeded = false;
        for mut report in details.reports.into_iter().skip(seen) {
            succeeded = report.ending.status == Status::Finished;
            if succeeded {
                say(&std::mem::take(&mut report.ending.text))?;
            }
            succeeded &= report.evidence.verified.as_ref().is_none_or(|verified| verified.passed);
            eprintln!("{}", inert(&plain(&report)));
        }
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn order(&self, brief: String) -> Result<Order> {
        // The Host has another current folder.
        let whole =
            |project: &String| match project.starts_with('.') || project.contains('/') && !project.starts_with('~') {
                true => std::path::absolute(Path::new(project)).map(|path| path.display().to_string()),
                false => Ok(project.clone()),
            };
        Ok(Order {
            title: shorten(&brief.split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, ""), 60),
            brief,
            profile: self.profile.clone(),
            project: self.project.as_ref().map(whole).transpose()?,
            uncommitted: Some(self.uncommitted),
            verify: self.verify.clone(),
            ..Order::default()
        })
    }
}

/// Until it is at rest, putting its cards to the owner on the way.
async fn follow(client: &Client, id: SessionId) -> Result<Details> {
    loop {
        let details: Details = client.get(&format!("workers/{id}?wait=true")).await?;
        if details.summary.state.is_at_rest() {
            return Ok(details);
        }
        if details.summary.state == State::Waiting {
            let open: Vec<OpenApproval> = client.get("approvals").await?;
            for card in open.iter().filter(|card| details.open_cards.contains(&card.code)) {
                ask(client, id, card).await?;
            }
            // A card of another kind is answered elsewhere, and the Host does not wait for that.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

async fn ask(client: &Client, id: SessionId, card: &OpenApproval) -> Result<()> {
    eprintln!("{}", inert(&card.text));
    // Lines that were piped in were written before the card, so none of them can be its answer.
    ensure!(
        io::stdin().is_terminal(),
        "Session {id} waits for `nightjar approvals approve {}`, and then goes on. See `nightjar workers show {id}`",
        card.code
    );
    let answer = read_line("Approve once? Type yes, or else why not: ").await?.unwrap_or_default();
    let decision = match answer.to_lowercase().as_str() {
        "y" | "yes" => Decision::Approve { scope: Scope::Once },
        "" | "n" | "no" => Decision::Deny { reason: None },
        _ => Decision::Deny { reason: Some(answer) },
    };
    eprintln!("{}", client.post::<Answered>(&format!("approvals/{}", card.code), &decision).await?);
    Ok(())
}

/// `None` at the end of the input, or at Ctrl-C.
async fn read_line(prompt: &'static str) -> Result<Option<String>> {
    let read = move || match io::stdin().is_terminal() {
        true => Ok(rustyline::DefaultEditor::new()?.readline(prompt).ok().map(|line| line.trim().to_owned())),
        false => piped_line(),
    };
    tokio::task::spawn_blocking(read).await?
}
