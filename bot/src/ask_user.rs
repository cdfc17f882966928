//! A question as a card. The Bot does not wait: the answer is an input.

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput};
use nightjar_model::ToolSpec;
use nightjar_outbox::{
    NewMessage,
    cards::{self, Answer, CardKind, Choice, NewCard},
};
use nightjar_store::text::fits;
use serde::Deserialize;
use serde_json::json;

use crate::send_user::reserve_messages;

// With these the card fits one message, and each label one button, on every platform.
const LONGEST_QUESTION: usize = 800;
const LONGEST_CHOICE: usize = 75;
const MOST_CHOICES: usize = 10;

pub(crate) struct AskUser;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    question: String,
    choices: Option<Vec<String>>,
    done: bool,
}

#[async_trait]
impl Tool for AskUser {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "AskUser".into(),
            description:
                "Ask the owner, with buttons. The answer comes as an input. The Host asks for approvals itself.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "question": { "type": "string" },
                    "choices": { "type": "array", "items": { "type": "string" } },
                    "done": { "type": "boolean" },
                },
                "required": ["question", "done"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { question, choices, done } = call.parse()?;
        let choices = choices.unwrap_or_default();
        if !fits(&question, LONGEST_QUESTION)
            || choices.len() > MOST_CHOICES
            || !choices.iter().all(|choice| fits(choice, LONGEST_CHOICE) && !choice.contains('\n'))
        {
            return Err(ToolError::Failed(format!(
                "a question has 1 to {LONGEST_QUESTION} characters, and at most {MOST_CHOICES} choices of one line \
                 and {LONGEST_CHOICE} characters each"
            )));
        }
        let choices = choices.into_iter().map(|choice| Choice::new(choice.clone(), Answer::Text(choice)));
        let choices = choices.chain([Choice::new("Skip", Answer::Skip)]).collect();
        // The Host's own first line keeps a question from passing for an approval.
        let message = NewMessage::notice(call.run.route, format!("Question\n{question}")).of_run(call.run.id);
        let card = NewCard { session: Some(call.session.id), ..NewCard::new(CardKind::Question, message, choices) };
        Ok(Plan::write(move |tx| {
            Box::pin(async move {
                reserve_messages(tx, call.run.id, 1).await?;
                let id = cards::raise(tx, card).await?;
                Ok(ToolOutput::text(json!({ "id": id }).to_string()).done(done))
            })
        }))
    }
}
