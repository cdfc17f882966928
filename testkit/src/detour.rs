//! Stands before a stand-in, and answers chosen calls as no vendor would.

use std::{collections::VecDeque, convert::Infallible};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};

use crate::{Observed, Server};

/// Each with the end of the path whose call it answers.
type Answers = Observed<VecDeque<(String, StatusCode, Script)>>;

/// A body.
#[derive(Clone)]
pub struct Script {
    start: Bytes,
    for_ever: Option<Bytes>,
}

impl Script {
    pub fn whole(body: impl Into<String>) -> Self {
        Self { start: body.into().into(), for_ever: None }
    }

    pub fn endless(start: &str, repeated: &str) -> Self {
        Self { for_ever: Some(repeated.repeat((64 << 10) / repeated.len() + 1).into()), ..Self::whole(start) }
    }
}

pub struct Detour {
    pub server: Server,
    answers: Answers,
}

impl Detour {
    /// Other calls go on to `server`.
    pub fn to(server: &Server) -> Self {
        let answers = Answers::default();
        let state = (answers.clone(), server.url(), reqwest::Client::builder().no_proxy().build().unwrap());
        Self { server: Server::start(Router::new().fallback(handle).with_state(state)), answers }
    }

    /// Queues the answer to the next call whose path ends with `path`.
    pub fn answer(&self, path: &str, status: u16, body: Script) {
        self.answers.change(|answers| answers.push_back((path.into(), status.try_into().unwrap(), body)));
    }
}

async fn handle(
    State((answers, url, client)): State<(Answers, String, reqwest::Client)>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let is_for_it = |(path, ..): &(String, _, _)| head.uri.path().ends_with(path);
    if let Some((_, status, script)) = answers.change(|answers| answers.remove(answers.iter().position(is_for_it)?)) {
        let chunks = stream::iter([script.start].into_iter().chain(script.for_ever.into_iter().cycle()));
        return (status, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response();
    }
    match client.request(head.method, format!("{url}{}", head.uri)).headers(head.headers).body(body).send().await {
        Ok(response) => axum::http::Response::from(response).map(Body::new),
        Err(_) => crate::hang_up(),
    }
}
