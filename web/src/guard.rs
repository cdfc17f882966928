//! What keeps other sites, open in the owner's browser, away from the Host, and any request from filling it.

use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
};
use url::{Host, Url};

use crate::{App, error::ApiError, listen::PATIENCE, settings::is_loopback};

/// A response that sets one of these itself keeps its own.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; \
         connect-src 'self'; manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn own_site_only(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    let public = app.door.public_url.as_ref();
    let authority = text(request.headers(), header::HOST).or_else(|| Some(request.uri().authority()?.as_str()));
    let authority = authority.unwrap_or_default();
    // Only a name can be pointed at this machine by somebody else's DNS.
    let is_ours = |asked: Url| {
        !matches!(asked.host(), Some(Host::Domain(_)))
            || is_loopback(&asked)
            || public.is_some_and(|public| public.host() == asked.host())
    };
    if !Url::parse(&format!("http://{authority}")).is_ok_and(is_ours) {
        let why = "this Host does not answer to that name. Set `public_url` under [server]";
        return Err(ApiError(StatusCode::MISDIRECTED_REQUEST, why.into()));
    }
    let is_own_page = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, from)| from == authority)
            || public.is_some_and(|public| public.origin().ascii_serialization() == origin)
    };
    if !text(request.headers(), header::ORIGIN).is_none_or(is_own_page) {
        let why = "the request came from another site. Behind a proxy, set `public_url` under [server]";
        return Err(ApiError(StatusCode::FORBIDDEN, why.into()));
    }
    Ok(next.run(request).await)
}

/// Lets a request through once its body has arrived, in time and within `largest` bytes.
pub(crate) async fn whole_body(
    State(largest): State<usize>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let late = |_| ApiError(StatusCode::REQUEST_TIMEOUT, format!("a body must arrive within {PATIENCE:?}"));
    let large = |_| ApiError(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have at most {} KiB", largest >> 10));
    let body = tokio::time::timeout(PATIENCE, to_bytes(body, largest)).await.map_err(late)?.map_err(large)?;
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

pub(crate) fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}
