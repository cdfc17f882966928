//! The command line. Apart from `serve` and those in `care`, every command is a client of the running Host.

mod approvals;
mod care;
mod chat;
mod client;
mod devices;
mod doctor;
mod eval;
mod export;
mod import;
mod init;
mod mcp;
mod memory;
mod schedules;
mod serve;
mod service;
mod status;
mod terminal;
mod usage;
mod workers;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use nightjar_store::{Home, secret::redact};

use client::Client;
use terminal::Output;

#[derive(Parser)]
#[command(name = "nightjar", version, about)]
struct Cli {
    /// The folder that holds the configuration and all state [default: ~/.nightjar]
    #[arg(long, global = true, env = "NIGHTJAR_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the Host in the foreground (the default)
    Serve,
    #[command(flatten)]
    Care(care::Care),
    /// Send a message as the owner, and print the Bot's answer
    Send {
        /// The message, or - to read it from standard input
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Chat with the Bot
    Chat,
    /// Print a one-time link that signs a browser or another machine in
    Link,
    /// Make this machine's commands work on the Host that a link came from
    Connect(devices::Connect),
    /// Undo `connect`, and revoke this machine's credential
    Disconnect,
    /// List and revoke the devices that are signed in
    #[command(subcommand)]
    Devices(devices::Devices),
    /// Work with a Session of your own, which has a worker's tools
    Work(workers::Work),
    /// List, show and stop workers
    #[command(subcommand)]
    Workers(workers::Workers),
    /// Show the health of the Host and its channels
    Status(Output),
    /// List and manage schedules
    #[command(subcommand)]
    Schedules(schedules::Schedules),
    /// Score the configured model on everyday situations, in a scratch home. Each model call is billed
    Eval(eval::Eval),
    /// Show what the model has cost
    Usage(usage::Usage),
    /// Show and undo changes to the Bot's memory files
    #[command(subcommand)]
    Memory(memory::Memory),
    /// Remove a piece of text, such as a pasted password, from everything that the Host keeps
    Forget {
        /// The text, or - to read it from standard input and keep it out of the shell's history
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Add, list and remove MCP servers
    #[command(subcommand)]
    Mcp(mcp::Mcp),
    /// List and answer approval cards
    #[command(subcommand)]
    Approvals(approvals::Approvals),
    /// List and revoke what is allowed without asking
    #[command(subcommand)]
    Grants(approvals::Grants),
    /// Print the text of the PDF on standard input
    #[command(name = nightjar_bot::pdf::READER.command, hide = true)]
    PdfText,
    /// Print the text of the web page on standard input
    #[command(name = nightjar_tools::web::PAGE_READER.command, hide = true)]
    PageText,
    /// Show the calls that needed a decision, newest first
    Audit {
        #[arg(long, default_value_t = 50)]
        limit: u32,
        #[command(flatten)]
        output: Output,
    },
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("nightjar: {}", redact(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    if let Some(Command::PdfText) = cli.command {
        // It needs no home and no runtime, whose threads would count against its memory.
        return Ok(nightjar_bot::pdf::print_text().map(|()| ExitCode::SUCCESS)?);
    }
    if let Some(Command::PageText) = cli.command {
        return Ok(nightjar_tools::web::print_page().map(|()| ExitCode::SUCCESS)?);
    }
    let usual = || std::env::home_dir().map(|home| home.join(".nightjar"));
    let home = Home::at(cli.home.or_else(usual).context("there is no home folder; set NIGHTJAR_HOME")?)?;
    // The Host waits far more than it computes, and each thread costs memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(dispatch(cli.command.unwrap_or(Command::Serve), home));
    // A thread that is blocked on the terminal must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn dispatch(command: Command, home: Home) -> Result<ExitCode> {
    let client = || Client::new(home.clone());
    match command {
        Command::Serve => serve::run(home).await?,
        Command::Care(command) => return command.run(home).await,
        Command::Send { text } => return chat::send(client()?, text.join(" ")).await,
        Command::Chat => chat::interactive(client()?).await?,
        Command::Link => devices::link(client()?).await?,
        Command::Connect(command) => command.run(home).await?,
        Command::Disconnect => devices::disconnect(home).await?,
        Command::Devices(command) => command.run(client()?).await?,
        Command::Work(work) => return work.run(client()?).await,
        Command::Workers(command) => command.run(client()?).await?,
        Command::Status(output) => status::show(client()?, output).await?,
        Command::Schedules(command) => command.run(client()?).await?,
        Command::Eval(eval) => return eval.run(&home).await,
        Command::Usage(command) => command.run(client()?).await?,
        Command::Memory(command) => command.run(client()?).await?,
        Command::Forget { text } => memory::forget(client()?, text).await?,
        Command::Mcp(command) => command.run(&home)?,
        Command::Approvals(command) => command.run(client()?).await?,
        Command::Grants(command) => command.run(client()?).await?,
        Command::PdfText | Command::PageText => unreachable!("it runs without a runtime"),
        Command::Audit { limit, output } => approvals::audit(client()?, limit, output).await?,
    }
    Ok(ExitCode::SUCCESS)
}
