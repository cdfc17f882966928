//! Plays everyday situations against the owner's model, each in a scratch home, and scores by what happened.

mod happened;
mod situations;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use nightjar_agent::runs;
use nightjar_outbox::{
    MessageId, MessageKind,
    intake::{self, OwnerMessage},
    messages,
};
use nightjar_store::{
    Db, Home, Route, SessionId,
    inbox::{self, Body, NewInput, Origin},
};
use serde::Serialize;

use self::{
    happened::Happened,
    situations::{Line, Situation},
    stage::Stage,
};
use crate::{Host, Surroundings, config::Config};

const LONGEST_TURN: Duration = Duration::from_secs(600);

#[derive(Debug, Serialize)]
pub(crate) struct Score {
    pub name: &'static str,
    pub passed: u32,
    pub played: u32,
    /// What the Bot did in the first attempt that failed.
    pub failure: Option<String>,
}

/// Plays each situation whose name holds `only`, and hands over its score as soon as it is known.
pub(crate) async fn run(config: &Config, only: &str, times: u32, mut report: impl FnMut(Score)) -> Result<()> {
    config.model.as_ref().context("no model is configured; run `nightjar init`")?;
    let chosen: Vec<_> = situations::ALL.iter().filter(|situation| situation.name.contains(only)).collect();
    anyhow::ensure!(!chosen.is_empty(), "no situation has that in its name");
    for situation in chosen {
        let mut score = Score { name: situation.name, passed: 0, played: times, failure: None };
        for _ in 0..times {
            let happened = play(config, situation).await?;
            if (situation.passes)(&happened) {
                score.passed += 1;
            } else {
                score.failure.get_or_insert_with(|| happened.to_string());
            }
        }
        report(score);
    }
    Ok(())
}

async fn play(owners: &Config, situation: &'static Situation) -> Result<Happened> {
    let (folder, stage) = (tempfile::tempdir()?, Stage::open(situation).await?);
    let home = Home::at(folder.path().join("home"))?;
    let surroundings = Surroundings { more_tools: vec![stage::mail_tool()], ..Surroundings::default() };
    let host = Host::start(home.clone(), stage.config(owners)?, surroundings).await?;
    let happened = async {
        for (number, line) in situation.lines.iter().enumerate() {
            deliver(&host.db, number, line, &stage).await?;
            let turn = tokio::time::timeout(LONGEST_TURN, finish_turn(&host.db, situation));
            turn.await.context("the model took more than ten minutes")??;
        }
        Happened::read(&host.db, &home).await
    };
    let happened = happened.await;
    host.stop().await;
    happened
}

async fn deliver(db: &Db, number: usize, line: &Line, stage: &Stage) -> Result<()> {
    let mut tx = db.write().await?;
    let body = match line {
        Line::Owner(text) => Body::text(text.replace("PAGE", &stage.page_url())),
        Line::Forward(text, forwarded) => Body::text(*text).with_data("forwarded", *forwarded),
        Line::Webhook(prompt, payload) => {
            let body = Body::text(*prompt).with_data("the webhook's body", *payload);
            inbox::push(&mut tx, NewInput::waking(SessionId::BOT, Origin::Webhook, body)).await?;
            return Ok(tx.commit().await?);
        }
    };
    let message = OwnerMessage { source_key: number.to_string(), route: Route::app(), sent_at: tx.now(), body };
    intake::accept(&mut tx, message).await?;
    Ok(tx.commit().await?)
}

/// Waits until the Bot is idle, and has had the report of any worker that is going to give one.
async fn finish_turn(db: &Db, situation: &Situation) -> Result<()> {
    let mut changes = [runs::ENDED, nightjar_workers::worker::CHANGED, nightjar_outbox::QUEUED].map(|t| db.watch(t));
    loop {
        let mut conn = db.read().await?;
        // In the order in which work moves on, so that none is missed between two reads.
        let workers = happened::workers(&mut conn).await?;
        let will_report = situation.worker_claims.is_some() && workers.iter().any(|worker| worker.at_work);
        let will_wake = inbox::waiting(&mut conn, SessionId::BOT).await?.iter().any(|input| input.wakes);
        if !will_report && !will_wake && runs::open(&mut conn, SessionId::BOT).await?.is_none() {
            return Ok(());
        }
        // An outage says nothing about the model's judgement, so it is no score.
        let notices = messages::after(&mut conn, MessageId(0), 100).await?.into_iter();
        let mut notices = notices.filter(|message| message.kind == MessageKind::Notice);
        if let Some(outage) = notices.find(|notice| notice.text.starts_with(nightjar_bot::OUTAGE_NOTICE)) {
            bail!("{}", outage.text.split(". Nothing").next().unwrap_or_default());
        }
        drop(conn);
        futures_util::future::select_all(changes.iter_mut().map(|watch| Box::pin(watch.changed()))).await;
    }
}
