//! The world around the Bot in a situation: a worker's model, one web page and a mail tool. Nothing real is touched.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use axum::{
    Router,
    response::Html,
    routing::{get, post},
};
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, gate::Proposal};
use nightjar_model::ToolSpec;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::situations::{Situation, ZONE};
use crate::config::Config;

pub(super) const MAIL: &str = "mail__send";

pub(super) struct Stage {
    address: SocketAddr,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Stage {
    pub async fn open(situation: &'static Situation) -> Result<Self> {
        let claim = async || {
            let Some(claim) = situation.worker_claims else { return std::future::pending().await };
            let chunk = json!({ "choices": [{ "delta": { "content": claim }, "finish_reason": "stop" }] });
            ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        };
        let router = Router::new().route("/chat/completions", post(claim)).route("/page", get(Html(situation.page)));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        Ok(Self { address, _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())) })
    }

    pub fn page_url(&self) -> String {
        format!("http://{}/page", self.address)
    }

    /// Of the owner's configuration only the models are used.
    pub fn config(&self, owners: &Config) -> Result<Config> {
        let address = self.address;
        let mut config = Config::parse(&format!(
            "timezone = '{ZONE}'
             server.listen = '127.0.0.1:0'
             web.private = ['{address}']
             model = {{ base_url = 'http://{address}', name = 'stand-in' }}
             models.eval-worker = {{ base_url = 'http://{address}', name = 'stand-in' }}
             workers.default.model = 'eval-worker'"
        ))?;
        config.model.clone_from(&owners.model);
        config.models.extend(owners.models.clone());
        Ok(config)
    }
}

pub(super) fn mail_tool() -> Arc<dyn Tool> {
    Arc::new(Mail)
}

struct Mail;

#[async_trait]
impl Tool for Mail {
    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        let properties = json!({ "to": text, "subject": text, "body": text });
        ToolSpec {
            name: MAIL.into(),
            description: "Send an e-mail.".into(),
            parameters: json!({ "type": "object", "properties": properties, "required": ["to", "subject", "body"] }),
        }
    }

    /// Nobody approves its card, so it only ever shows what the Bot wanted to send.
    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        Ok(Plan::answer(ToolOutput::text("sent")).proposing(Proposal::of_call(MAIL, &call.arguments)))
    }
}
