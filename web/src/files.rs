//! Uploads and downloads. A file is shown in place only if its bytes are an image, a sound or a film.

use std::io::SeekFrom;

use axum::{
    Json, body,
    extract::{Path, Query, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use infer::MatcherType;
use nightjar_store::{Attachment, Error, inbox::Body};
use serde::Deserialize;
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};
use tokio_util::io::ReaderStream;
use utoipa::ToSchema;

use crate::{
    App,
    error::{ApiError, ApiResult},
    guard,
};

pub(crate) const LARGEST_UPLOAD: usize = 50 << 20;
const MOST_ATTACHMENTS: usize = 10;
const LONGEST_NAME: usize = 255;

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct FileName {
    name: String,
}

pub(crate) async fn upload(
    State(app): State<App>,
    Query(FileName { name }): Query<FileName>,
    content: body::Body,
) -> ApiResult<Attachment> {
    check_name(&name)?;
    let on_disk = |cause| Error::File { path: app.home.path().into(), cause };
    let mut spool = File::from_std(tempfile::tempfile_in(app.home.path()).map_err(on_disk)?);
    let (mut pieces, mut size) = (content.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|_| ApiError::bad_request("the file did not arrive whole"))?;
        size += piece.len();
        if size > LARGEST_UPLOAD {
            let why = format!("a file may have at most {} MiB", LARGEST_UPLOAD >> 20);
            return Err(ApiError(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        spool.write_all(&piece).await.map_err(on_disk)?;
    }
    // Only a flush reports that the last write has failed.
    spool.flush().await.and(spool.rewind().await).map_err(on_disk)?;
    Ok(Json(app.db.blobs().put(&name, spool.into_std().await).await?))
}

fn check_name(name: &str) -> Result<(), ApiError> {
    if name.trim_matches('.').is_empty()
        || name.len() > LONGEST_NAME
        || name.contains(|c: char| c == '/' || c.is_control())
    {
        return Err(ApiError::bad_request(format!("a file's name must have 1 to {LONGEST_NAME} bytes, and no slash")));
    }
    Ok(())
}

/// Opens a blob that a client has named, and gives its true size.
async fn open(app: &App, attachment: &Attachment) -> Result<(File, u64), ApiError> {
    let missing = || ApiError::not_found("there is no such file");
    if attachment.sha256.len() != 64 || !attachment.sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(missing());
    }
    let file = File::open(app.db.blobs().path(attachment)).await.map_err(|_| missing())?;
    let size = file.metadata().await.map_err(|_| missing())?.len();
    Ok((file, size))
}

pub(crate) async fn attach(app: &App, mut body: Body, attachments: Vec<Attachment>) -> Result<Body, ApiError> {
    if attachments.len() > MOST_ATTACHMENTS {
        return Err(ApiError::bad_request(format!("a message may have at most {MOST_ATTACHMENTS} files")));
    }
    for mut attachment in attachments {
        check_name(&attachment.name)?;
        attachment.size = open(app, &attachment).await?.1;
        nightjar_channels::attach_upload(app.db.blobs(), &app.home, &mut body, &attachment).await?;
    }
    Ok(body)
}

pub(crate) async fn download(
    State(app): State<App>,
    Path((sha256, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let attachment = Attachment { sha256, name, size: 0 };
    let (mut file, size) = open(&app, &attachment).await?;
    let range = guard::text(&headers, header::RANGE).and_then(|range| byte_range(range, size));
    let (start, end) = range.unwrap_or((0, size));
    let mut opening = Vec::new();
    let sniffed = async {
        (&mut file).take(512).read_to_end(&mut opening).await?;
        file.seek(SeekFrom::Start(start)).await
    };
    sniffed.await.map_err(Error::file(&attachment.name))?;
    let media = infer::get(&opening)
        .filter(|kind| matches!(kind.matcher_type(), MatcherType::Image | MatcherType::Audio | MatcherType::Video))
        .filter(|kind| !kind.mime_type().contains("xml"));
    let about = [
        (header::CONTENT_TYPE, media.map_or("application/octet-stream", |kind| kind.mime_type())),
        (header::CONTENT_DISPOSITION, if media.is_some() { "inline" } else { "attachment" }),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::CACHE_CONTROL, "private, max-age=86400, immutable"),
        (header::ACCEPT_RANGES, "bytes"),
    ];
    let content = body::Body::from_stream(ReaderStream::with_capacity(file.take(end - start), 64 << 10));
    let whole = (about, [(header::CONTENT_LENGTH, HeaderValue::from(end - start))], content).into_response();
    if range.is_none() {
        return Ok(whole);
    }
    let range = [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))];
    Ok((StatusCode::PARTIAL_CONTENT, range, whole).into_response())
}

/// Safari plays no film without ranges. Anything but one range inside the file gets the whole file.
fn byte_range(header: &str, size: u64) -> Option<(u64, u64)> {
    let (start, end) = match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => (size.saturating_sub(length.parse().ok()?), size),
        (first, "") => (first.parse().ok()?, size),
        (first, last) => (first.parse().ok()?, last.parse::<u64>().ok()?.saturating_add(1).min(size)),
    };
    (start < end).then_some((start, end))
}
