//! The files that the pages need. They hold nothing of the owner's, and the sign-in page needs them, so they are open.

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

use crate::{error::ApiError, guard};

macro_rules! embed {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &[u8])] = embed![
    "app.css",
    "app.js",
    "api.js",
    "live.js",
    "chat.js",
    "forms.js",
    "icons.svg",
    "logo.svg",
    "logo.png",
    "manifest.json"
];

pub(crate) async fn get(Path(name): Path<String>, headers: HeaderMap) -> Result<Response, ApiError> {
    let asset = ASSETS.iter().find(|(known, _)| *known == name);
    let &(_, content) = asset.ok_or_else(|| ApiError::not_found("there is no such file"))?;
    let tag = format!("\"{}\"", hex::encode(&Sha256::digest(content)[..8]));
    let is_cached = guard::text(&headers, header::IF_NONE_MATCH).is_some_and(|cached| cached.contains(&tag));
    let about = [
        (header::CONTENT_TYPE, mime_guess::from_path(&name).first_or_octet_stream().to_string()),
        (header::CACHE_CONTROL, "no-cache".into()),
        (header::ETAG, tag),
    ];
    Ok(if is_cached { (StatusCode::NOT_MODIFIED, about).into_response() } else { (about, content).into_response() })
}
