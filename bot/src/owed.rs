//! The reply that is owed: when the Bot cannot give it, the Host says why.

use nightjar_agent::{Outage, Outcome, Run};
use nightjar_model::{Cause, ModelError};
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, NewCard},
    messages,
};
use nightjar_store::{
    Result, Tx,
    inbox::{self, Origin},
};

/// How the notice about a model that is down begins.
pub const OUTAGE_NOTICE: &str = "I can't use the model";

/// One notice for each outage, in each chat where something waits.
pub(crate) async fn explain_delay(tx: &mut Tx, run: &Run, outage: &Outage) -> Result<()> {
    let waiting = inbox::waiting(tx, run.session_id).await?;
    let elsewhere = waiting.into_iter().filter(|input| input.origin == Origin::Owner).filter_map(|input| input.route);
    let remedy = match outage.error {
        ModelError::Down { cause: Cause::BadKey, .. } => {
            " Give a new key on the Connections page, or with `nightjar init`."
        }
        _ => "",
    };
    for route in [run.route.clone()].into_iter().chain(elsewhere) {
        let key = format!("model-down:{}:{route}", outage.since);
        let text = format!("{OUTAGE_NOTICE}: {}.{remedy} Nothing is lost; I will answer once it works.", outage.error);
        messages::queue_once(tx, key, NewMessage::notice(route, text).of_run(run.id)).await?;
    }
    Ok(())
}

pub(crate) async fn explain_ending(tx: &mut Tx, run: &Run, outcome: &Outcome) -> Result<()> {
    let retry = |text| NewCard::notice(notice(run, text), "Retry", Answer::Retry(run.id));
    let owner_waits = run.attended() || matches!(run.origin, Origin::Worker | Origin::Card);
    let card = match outcome {
        Outcome::Done | Outcome::GaveWay | Outcome::Halted => return Ok(()),
        Outcome::Prose(_) if !owner_waits => return Ok(()),
        Outcome::Prose(prose) if prose.is_empty() => unsent(run, prose, "The model gave an empty answer.".into()),
        Outcome::Prose(prose) => unsent(run, prose, "The model wrote something, but did not send it.".into()),
        Outcome::Bound(bound) => {
            let text = format!("I stopped the model's work, because {bound}.");
            return messages::queue(tx, notice(run, text)).await.map(drop);
        }
        Outcome::Rejected(why) => retry(format!("The model's provider rejected the request ({why}).")),
        Outcome::Failed(why) => retry(why.clone()),
        Outcome::SetAside => retry("I crashed three times on the same input, so I have set it aside.".into()),
    };
    cards::raise(tx, card).await.map(drop)
}

/// Says `text` about a Run that ended in prose, and offers what can still be had of it.
pub(crate) fn unsent(run: &Run, prose: &str, text: String) -> NewCard {
    match prose {
        "" => NewCard::notice(notice(run, text), "Retry", Answer::Retry(run.id)),
        prose => NewCard::notice(notice(run, text), "Show what it wrote", Answer::Show(prose.into())),
    }
}

fn notice(run: &Run, text: String) -> NewMessage {
    NewMessage::notice(run.route.clone(), text).of_run(run.id)
}
