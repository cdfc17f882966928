//! Every route under `/api/`.

use axum::{Json, http::StatusCode};
use serde_json::Value;

use crate::{
    approvals, connections, conversation, devices,
    error::{ApiError, ApiResult},
    events, files, memory, metrics,
    openapi::{Api, DELETE, GET, POST, PUT},
    runs, schedules, search, setup, sign_in, skills, status, usage, workers,
};

const LARGEST_BODY: usize = 1 << 20;

#[rustfmt::skip]
pub(crate) fn routes() -> Api {
    Api::default()
        .route(GET, "/messages", conversation::list, "Reads up to 100 lines of the conversation, oldest first")
        .route(POST, "/messages", conversation::send, "Sends a message as the owner")
        .route(POST, "/messages/{message}/buttons/{button}", conversation::press, "Presses a button, counted from 0")
        .route(POST, "/questions/{code}", conversation::answer, "Answers a question in the owner's own words")
        .stream("/events", events::follow, |it| it.answers::<events::Event>("text/event-stream"), "Follows events")
        .route(GET, "/search", search::search, "Searches every transcript, and gives the 25 best hits")
        .route(GET, "/sessions/{id}/runs", runs::list, "Lists 30 of a Session's Runs, newest first. The Bot's id is 1")
        .route(GET, "/runs/{id}/entries", runs::entries, "Reads 60 entries of a Run's transcript, oldest first")

        .route(GET, "/approvals", approvals::list, "Lists the open approval cards")
        .route(POST, "/approvals/{code}", approvals::decide, "Approves, denies or edits a call")
        .route(GET, "/grants", approvals::grants, "Lists what is allowed without asking")
        .route(DELETE, "/grants/{id}", approvals::revoke, "Revokes a grant")
        .route(GET, "/audit", approvals::audit, "Lists the calls that needed a decision, newest first")

        .route(GET, "/schedules", schedules::list, "Lists the schedules")
        .route(POST, "/schedules/{id}", schedules::change, "Pauses, resumes, cancels or runs a schedule")
        .route(GET, "/schedules/{id}/history", schedules::history, "Lists a schedule's firings, newest first")

        .route(GET, "/workers", workers::list, "Lists workers: those that are not at rest, and then the newest")
        .route(POST, "/workers", workers::create, "Starts a Session whose brief is the owner's own words")
        .route(GET, "/workers/{id}", workers::show, "Shows a worker. With `wait`, first gives it 30 s to need the owner")
        .route(POST, "/workers/{id}/messages", workers::send, "Steers a worker, or starts its next Run")
        .route(POST, "/workers/{id}/stop", workers::stop, "Ends a worker's Run and its processes")

        .route(GET, "/memory/files", memory::files, "Lists the Bot's files")
        .route(GET, "/memory/files/{*file}", memory::read, "Reads one of the Bot's files")
        .route(PUT, "/memory/files/{*file}", memory::save, "Saves a file, or answers 409 if it has changed")
        .route(GET, "/memory/changes", memory::changes, "Lists the latest changes to the Bot's files")
        .route(POST, "/memory/changes/{id}/undo", memory::undo, "Undoes a change")
        .route(POST, "/forget", memory::forget, "Removes a text from everything that is stored")
        .route(GET, "/skills", skills::list, "Lists the skills")
        .route(GET, "/skills/{*name}", skills::read, "Reads a skill's SKILL.md")
        .route(PUT, "/skills/{*name}", skills::save, "Saves a SKILL.md, or answers 409 if it has changed")

        .route(POST, "/setup/model", setup::choose_model, "Tries a model with one real call, and then uses it")
        .route(POST, "/setup/channels/{channel}", setup::connect, "Tries a channel's tokens, and then connects it")
        .route(GET, "/mcp", connections::servers, "Shows each MCP server's health, starting none")
        .route(POST, "/mcp/{name}/reconnect", connections::reconnect, "Starts an MCP server afresh")
        .route(DELETE, "/mcp/{name}/login", connections::sign_out, "Forgets the sign-in to an MCP server")
        .route(POST, "/links", sign_in::link, "Makes a sign-in link that works once, within ten minutes")
        .route(GET, "/devices", devices::list, "Lists the devices that are signed in")
        .route(DELETE, "/devices/{id}", devices::revoke, "Signs a device out, and voids the links that it made")

        .route(GET, "/status", status::get, "Shows the health of the Host and its channels")
        .stream("/metrics", metrics::get, |it| it.answers::<String>("text/plain"), "Gives metrics for Prometheus")
        .route(GET, "/usage", usage::get, "Adds up what the model has cost")
        .route(GET, "/openapi.json", describe, "Gives this description")
        .accepting(LARGEST_BODY)

        .route(POST, "/files", files::upload, "Stores the body, of at most 50 MiB, for a message to attach")
        .stream("/files/{sha256}/{name}", files::download, |it| it.answers::<String>("*/*"), "Downloads an attachment")
}

async fn describe() -> ApiResult<Value> {
    let clash = |name| ApiError(StatusCode::INTERNAL_SERVER_ERROR, format!("two types are called {name}"));
    routes().document().map(Json).map_err(clash)
}
