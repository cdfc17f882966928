//! The record of an API's calls, and the faults that wait for them.

use std::collections::{HashMap, VecDeque};

use axum::{
    extract::{FromRequest, Multipart, Query, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::{Hold, hang_up};

/// What happens to one call instead of the usual.
#[derive(Clone, Debug)]
pub enum Fault {
    /// An HTTP status, and the platform's words for the error.
    Refuse(u16, &'static str),
    RateLimit(u32),
    /// The connection closes, and the call has no effect.
    LoseRequest,
    /// The call has its effect, but the connection closes before the answer.
    LoseAnswer,
    /// Before the call has its effect.
    HoldBefore(Hold),
    /// Between its effect and its answer.
    HoldAfter(Hold),
}

impl Fault {
    /// Makes `call` under `fault`. `refuse` gives a status, its words and a delay the platform's form.
    pub(crate) async fn meet(
        fault: Option<Self>,
        refuse: fn(u16, &str, Option<u32>) -> Response,
        call: impl Future<Output = Response>,
    ) -> Response {
        match &fault {
            Some(Self::Refuse(status, why)) => return refuse(*status, why, None),
            Some(Self::RateLimit(seconds)) => return refuse(429, "", Some(*seconds)),
            Some(Self::LoseRequest) => return hang_up(),
            Some(Self::HoldBefore(hold)) => hold.wait().await,
            _ => {}
        }
        let response = call.await;
        match &fault {
            Some(Self::LoseAnswer) => return hang_up(),
            Some(Self::HoldAfter(hold)) => hold.wait().await,
            _ => {}
        }
        response
    }

    /// As a file's server, which refuses with a bare status.
    pub(crate) async fn serve_file(fault: Option<Self>, bytes: Vec<u8>) -> Response {
        let refuse = |status, _: &str, _| StatusCode::from_u16(status).unwrap().into_response();
        Self::meet(fault, refuse, async { bytes.into_response() }).await
    }
}

/// A request's files: by field, the name and the bytes.
pub(crate) type Files = HashMap<String, (String, Vec<u8>)>;

#[derive(Default)]
pub(crate) struct Calls {
    made: Vec<(String, Value)>,
    faults: HashMap<String, VecDeque<Fault>>,
}

impl Calls {
    /// Returns the fault that this call meets.
    pub fn record(&mut self, method: &str, parameters: &Value) -> Option<Fault> {
        self.made.push((method.into(), parameters.clone()));
        self.faults.get_mut(&method.to_lowercase())?.pop_front()
    }

    pub fn fail(&mut self, method: &str, fault: Fault) {
        self.faults.entry(method.to_lowercase()).or_default().push_back(fault);
    }

    pub fn will_fail(&self, method: &str) -> bool {
        self.faults.get(method).is_some_and(|faults| !faults.is_empty())
    }

    pub fn of(&self, method: &str) -> Vec<Value> {
        self.made.iter().filter(|(name, _)| name.eq_ignore_ascii_case(method)).map(|(_, call)| call.clone()).collect()
    }

    /// From the query, a JSON body or a form. `None` if the request broke off.
    pub async fn read(request: Request) -> Option<(Value, Files)> {
        let kind = request.headers().get("content-type").map(|kind| kind.as_bytes().to_owned()).unwrap_or_default();
        let (mut parameters, mut files) = (Query::<Value>::try_from_uri(request.uri()).ok()?.0, Files::new());
        if kind.starts_with(b"application/json") {
            parameters = axum::Json::from_request(request, &()).await.ok()?.0;
        } else if kind.starts_with(b"multipart") {
            let mut form = Multipart::from_request(request, &()).await.ok()?;
            while let Some(field) = form.next_field().await.ok()? {
                let name = field.name()?.to_owned();
                match field.file_name().map(str::to_owned) {
                    Some(file_name) => drop(files.insert(name, (file_name, field.bytes().await.ok()?.into()))),
                    None => {
                        let text = field.text().await.ok()?;
                        parameters[name] = serde_json::from_str(&text).unwrap_or(json!(text));
                    }
                }
            }
        }
        Some((parameters, files))
    }
}
