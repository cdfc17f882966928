//! The reply that is owed: when the Bot cannot give it, the Host says why.

use nightjar_agent::{Outage, Outcome, Run};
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
    for route in [run.route.clone()].into_iter().chain(elsewhere) {
        let key = format!("model-down:{}:{route}", outage.since);
        let text = format!("{OUTAGE_NOTICE}: {}. Nothing is lost; I will answer once it works.", outage.error);
        messages::queue(tx, NewMessage::notice(route, text).once(key).of_run(run.id)).await?;
    }
    Ok(())
}

pub(crate) async fn explain_ending(tx: &mut Tx, run: &Run, outcome: &Outcome) -> Result<()> {
    let notice = |text: String| NewMessage::notice(run.route.clone(), text).of_run(run.id);
    let retry = |text| NewCard::notice(notice(text), "Retry", Answer::Retry(run.id));
    let owner_waits = run.attended() || matches!(run.origin, Origin::Worker | Origin::Card);
    let card = match outcome {
        Outcome::Done | Outcome::GaveWay | Outcome::Halted => return Ok(()),
        Outcome::Prose(_) if !owner_waits => return Ok(()),
        Outcome::Prose(prose) if prose.is_empty() => retry("The model gave an empty answer.".into()),
        Outcome::Prose(prose) => {
            let notice = notice("The model wrote something, but did not send it.".into());
            NewCard::notice(notice, "Show what it wrote", Answer::Show(prose.clone()))
        }
        Outcome::Bound(bound) => {
            return messages::queue(tx, notice(format!("I stopped the model's work, because {bound}.")))
                .await
                .map(drop);
        }
        Outcome::Rejected(why) => retry(format!("The model's provider rejected the request ({why}).")),
        Outcome::Failed(why) => retry(why.clone()),
        Outcome::SetAside => retry("I crashed three times on the same input, so I have set it aside.".into()),
    };
    cards::raise(tx, card).await.map(drop)
}
