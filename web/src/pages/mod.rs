//! The pages, and the frame around them.

mod activity;
mod approvals;
mod connections;
mod conversation;
mod devices;
mod line;
mod memory;
mod schedules;
mod search;
mod skills;
mod spending;
pub(crate) mod wording;
mod workers;

use askama::Template;
use axum::{
    Router,
    http::StatusCode,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use nightjar_outbox::cards::{self, Card, CardKind};
use nightjar_store::{Conn, secret::redact};
use qrcode::{QrCode, render::svg};

use crate::{App, error::ApiError};

/// Each has an icon of its own name, and is found at `/name`.
const SECTIONS: &[&str] = &[
    "Chat",
    "Approvals",
    "Schedules",
    "Workers",
    "Activity",
    "Memory",
    "Skills",
    "Connections",
    "Spending",
    "Devices",
];

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/", get(conversation::page))
        .route("/approvals", get(approvals::page))
        .route("/activity", get(activity::of_bot))
        .route("/runs/{id}", get(activity::run))
        .route("/search", get(search::page))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{id}", get(schedules::one))
        .route("/workers", get(workers::list))
        .route("/workers/{id}", get(workers::one))
        .route("/memory", get(memory::page))
        .route("/skills", get(skills::page))
        .route("/connections", get(connections::page))
        .route("/setup", get(connections::first_run))
        .route("/spending", get(spending::page))
        .route("/devices", get(devices::page))
        .fallback(async || PageError(ApiError::not_found("There is no such page.")))
}

type Page = Result<Response, PageError>;

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    title: &'a str,
    /// Empty on a page that stands alone.
    links: Vec<SectionLink>,
    waiting: usize,
    body: String,
}

struct SectionLink {
    label: &'static str,
    name: String,
    href: String,
    is_current: bool,
}

async fn framed(app: &App, section: &str, title: &str, body: askama::Result<String>) -> Page {
    let link = |&label: &&'static str| {
        let name = label.to_lowercase();
        let href = if label == "Chat" { "/".into() } else { format!("/{name}") };
        SectionLink { label, name, href, is_current: label == section }
    };
    let waiting = waiting_cards(&mut *app.db.read().await?).await?.len();
    let frame = Frame { title, links: SECTIONS.iter().map(link).collect(), waiting, body: body? };
    Ok(Html(frame.render()?).into_response())
}

fn alone(title: &str, body: askama::Result<String>) -> Response {
    let page = body.and_then(|body| Frame { title, links: Vec::new(), waiting: 0, body }.render());
    page.map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// The cards that somebody is waiting on.
async fn waiting_cards(conn: &mut Conn) -> nightjar_store::Result<Vec<Card>> {
    Ok(cards::open(conn, None).await?.into_iter().filter(|card| card.kind != CardKind::Notice).collect())
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn;

/// It has no title, because it also stands in for each page until that has been fetched.
pub(crate) async fn sign_in() -> Response {
    alone("", SignIn.render())
}

pub(crate) fn qr_code(text: &str) -> String {
    let drawn = QrCode::new(text).map(|code| code.render::<svg::Color>().module_dimensions(1, 1).build());
    drawn.unwrap_or_default().split_once("?>").map(|(_, element)| element.into()).unwrap_or_default()
}

struct PageError(ApiError);

impl<E: Into<ApiError>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl From<askama::Error> for ApiError {
    fn from(error: askama::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct Apology<'a> {
    why: &'a str,
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let ApiError(status, why) = self.0;
        (status, alone("Sorry", Apology { why: &redact(&why) }.render())).into_response()
    }
}
