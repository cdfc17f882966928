//! An MCP server on streamable HTTP, which can be put behind an OAuth authorisation server of its own.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
};

use axum::{
    Form, Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response, Sse, sse::Event},
    routing::{get, post},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nightjar_store::Secret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Observed, Server};

const PAGE_SIZE: usize = 50;

type Fields = HashMap<String, String>;

#[derive(Default)]
pub struct Books {
    /// The name and arguments of each call.
    pub calls: Vec<Value>,
    pub connections: usize,
    /// How many streams for notifications have been opened.
    pub streams: usize,
    pub refreshes: usize,
    /// It answers nothing at all.
    pub hangs: bool,
    pub needs_sign_in: bool,
    pub access_tokens: HashSet<String>,
    pub refresh_tokens: HashSet<String>,
    url: String,
    tools: Vec<Value>,
    results: HashMap<String, Value>,
    /// Each client's redirect URI.
    clients: Fields,
    /// The request behind each code that has not been used.
    codes: HashMap<String, Fields>,
}

pub struct Mcp {
    pub server: Server,
    pub books: Observed<Books>,
}

impl Mcp {
    pub fn start() -> Self {
        let books = Observed::<Books>::default();
        let router = Router::new()
            .route("/mcp", post(answer).get(notify))
            .route("/resource", get(resource))
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(token));
        let server = Server::start(router.with_state(books.clone()));
        books.change(|books| books.url = server.url());
        Self { server, books }
    }

    pub fn config(&self, name: &str) -> String {
        format!("mcp.{name}.url = '{}/mcp'\n", self.server.url())
    }

    /// Adds or replaces a tool. Unless given a result, it repeats its arguments and the request's token.
    pub fn offer(&self, name: &str, description: &str, read_only: bool) {
        let schema = json!({ "type": "object", "properties": { "count": { "type": "integer" }, "filename": {} } });
        let hints = json!({ "readOnlyHint": read_only });
        let tool = json!({ "name": name, "description": description, "inputSchema": schema, "annotations": hints });
        self.books.change(|books| {
            books.tools.retain(|known| known["name"] != name);
            books.tools.push(tool);
        });
    }

    pub fn answer_with(&self, tool: &str, result: Value) {
        self.books.change(|books| books.results.insert(tool.into(), result));
    }

    pub fn calls(&self) -> Vec<Value> {
        self.books.read(|books| books.calls.clone())
    }
}

/// The request's token, or the challenge.
fn admit(books: &Books, headers: &HeaderMap) -> Result<String, Box<Response>> {
    let token =
        headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer ")).unwrap_or("");
    if books.needs_sign_in && !books.access_tokens.contains(token) {
        let challenge = format!(r#"Bearer resource_metadata="{}/resource", scope="read""#, books.url);
        return Err((StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response().into());
    }
    Ok(token.into())
}

async fn answer(State(books): State<Observed<Books>>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let token = match books.read(|books| admit(books, &headers)) {
        Ok(token) => token,
        Err(challenge) => return *challenge,
    };
    let parameters = &request["params"];
    let result = books.change(|books| match request["method"].as_str().unwrap_or_default() {
        "initialize" => {
            books.connections += 1;
            let (version, about) = (&parameters["protocolVersion"], json!({ "name": "stand-in", "version": "1" }));
            json!({ "protocolVersion": version, "capabilities": { "tools": { "listChanged": true } }, "serverInfo": about })
        }
        "tools/list" => {
            let start: usize = parameters["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let end = books.tools.len().min(start + PAGE_SIZE);
            let mut page = json!({ "tools": books.tools[start..end] });
            if end < books.tools.len() {
                page["nextCursor"] = end.to_string().into();
            }
            page
        }
        "tools/call" => {
            books.calls.push(json!([parameters["name"], parameters["arguments"]]));
            let echo = json!({ "content": [{ "type": "text", "text": format!("got {} {token}", parameters["arguments"]) }] });
            books.results.get(parameters["name"].as_str().unwrap()).cloned().unwrap_or(echo)
        }
        _ => json!({}),
    });
    books.find(|books| (!books.hangs).then_some(())).await;
    match request.get("id") {
        Some(id) => {
            ([("mcp-session-id", "1")], Json(json!({ "jsonrpc": "2.0", "id": id, "result": result }))).into_response()
        }
        None => StatusCode::ACCEPTED.into_response(),
    }
}

/// Says when the tools differ from what they were as the stream opened, or as it last spoke.
async fn notify(State(books): State<Observed<Books>>, headers: HeaderMap) -> Response {
    if let Err(challenge) = books.read(|books| admit(books, &headers)) {
        return *challenge;
    }
    let told = books.change(|books| {
        books.streams += 1;
        books.tools.clone()
    });
    let changes = futures_util::stream::unfold((books, told), |(books, told)| async move {
        let now = books.find(|books| (books.tools != told).then(|| books.tools.clone())).await;
        let event = Event::default().data(r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
        Some((Ok::<_, Infallible>(event), (books, now)))
    });
    Sse::new(changes).into_response()
}

async fn resource(State(books): State<Observed<Books>>) -> Json<Value> {
    let url = books.read(|books| books.url.clone());
    Json(json!({ "resource": format!("{url}/mcp"), "authorization_servers": [url] }))
}

async fn metadata(State(books): State<Observed<Books>>) -> Json<Value> {
    let url = books.read(|books| books.url.clone());
    Json(json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(State(books): State<Observed<Books>>, Json(client): Json<Value>) -> Response {
    let (id, uris) = (unguessable(), &client["redirect_uris"]);
    books.change(|books| books.clients.insert(id.clone(), uris[0].as_str().unwrap().into()));
    (StatusCode::CREATED, Json(json!({ "client_id": id, "redirect_uris": uris }))).into_response()
}

/// The owner consents at once.
async fn authorize(State(books): State<Observed<Books>>, Query(request): Query<Fields>) -> Response {
    books.change(|books| {
        let is_known = books.clients.get(&request["client_id"]) == Some(&request["redirect_uri"]);
        let is_for_us = request["resource"] == format!("{}/mcp", books.url) && request["scope"] == "read";
        if !is_known || !is_for_us || request["code_challenge_method"] != "S256" {
            return StatusCode::BAD_REQUEST.into_response();
        }
        let code = unguessable();
        let back = Redirect::to(&format!("{}?code={code}&state={}", request["redirect_uri"], request["state"]));
        books.codes.insert(code, request);
        back.into_response()
    })
}

/// A code and a refresh token each work once.
async fn token(State(books): State<Observed<Books>>, Form(form): Form<Fields>) -> Response {
    books.change(|books| {
        let is_valid = if form["grant_type"] == "refresh_token" {
            books.refreshes += 1;
            books.refresh_tokens.remove(&form["refresh_token"])
        } else {
            books.codes.remove(&form["code"]).is_some_and(|asked| {
                asked["code_challenge"] == URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]))
                    && ["client_id", "redirect_uri", "resource"]
                        .iter()
                        .all(|field| asked.get(*field) == form.get(*field))
            })
        };
        if !is_valid {
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response();
        }
        let (access, refresh) = (unguessable(), unguessable());
        books.access_tokens.insert(access.clone());
        books.refresh_tokens.insert(refresh.clone());
        Json(json!({ "access_token": access, "token_type": "Bearer", "expires_in": 3600, "refresh_token": refresh }))
            .into_response()
    })
}

/// Reversed, so that it is not itself a secret that the Host knows.
fn unguessable() -> String {
    Secret::random().expose().chars().rev().collect()
}
