//! Webhooks: `POST /hooks/NAME` wakes the Bot with the owner's prompt, and the request's body as data.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
};
use hmac::{Hmac, KeyInit, Mac};
use nightjar_store::{
    ChannelName, Secret, SessionId, Timestamp,
    inbox::{self, NewInput, Origin},
    text::shorten,
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{
    App,
    error::{ApiError, ApiResult},
};

pub(crate) const LARGEST_BODY: usize = 256 << 10;
/// Of a body, in characters.
const LONGEST_SHOWN: usize = 20_000;
const MOST_A_MINUTE: u32 = 30;
/// So that an outage of the model does not end in a flood.
const MOST_WAITING: u32 = 200;
const SHORTEST_SECRET: usize = 16;
const DELIVERY_IDS: [&str; 4] = ["x-github-delivery", "idempotency-key", "webhook-id", "x-delivery-id"];

/// `[hooks.NAME]`
pub type Settings = BTreeMap<String, Hook>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    #[serde(deserialize_with = "unguessable")]
    secret: Secret,
    prompt: String,
    to: Option<ChannelName>,
}

fn unguessable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Secret, D::Error> {
    let secret = Some(Secret::deserialize(deserializer)?).filter(|secret| secret.expose().len() >= SHORTEST_SECRET);
    secret.ok_or_else(|| D::Error::custom(format!("a webhook's secret needs at least {SHORTEST_SECRET} characters")))
}

#[derive(Clone, Default)]
pub struct Hooks(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    settings: Settings,
    /// When each hook's present minute began, and how many deliveries it has had.
    minutes: HashMap<String, (Timestamp, u32)>,
}

impl Hooks {
    pub fn configure(&self, settings: Settings) {
        self.lock().settings = settings;
    }

    fn admit(&self, name: &str, now: Timestamp) -> bool {
        let mut shared = self.lock();
        let (began, count) = shared.minutes.entry(name.into()).or_default();
        if !(*began..*began + Duration::from_secs(60)).contains(&now) {
            (*began, *count) = (now, 0);
        }
        *count += 1;
        *count <= MOST_A_MINUTE
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hook {
    /// By a bearer token, or by GitHub's signature.
    fn trusts(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        let secret = self.secret.expose().as_bytes();
        let bearer = header(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let is_signed = || {
            let signature = hex::decode(header(headers, "x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?;
            Hmac::<Sha256>::new_from_slice(secret).ok()?.chain_update(body).verify_slice(&signature).ok()
        };
        bearer.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && token.as_bytes().ct_eq(secret).into()
        }) || is_signed().is_some()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

/// Answers only after the commit, so a sender that has seen 200 need never repeat itself.
pub(crate) async fn receive(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> ApiResult<Value> {
    let hook = app.hooks.lock().settings.get(&name).cloned().filter(|hook| hook.trusts(&headers, &body));
    let hook = hook.ok_or_else(|| ApiError(StatusCode::UNAUTHORIZED, "no webhook has that name and secret".into()))?;

    let label = header(&headers, "x-github-event").map_or("its body".into(), |event| format!("GitHub event {event}"));
    let text = format!("The webhook “{name}” was called. The owner's instruction for it:\n{}", hook.prompt);
    let words = inbox::Body::text(text).with_data(label, shorten(&String::from_utf8_lossy(&body), LONGEST_SHOWN));
    let delivery = DELIVERY_IDS.iter().find_map(|name| header(&headers, name));
    let input = NewInput {
        source_key: delivery.map(|id| format!("hook:{name}:{}", hex::encode(Sha256::digest(id)))),
        route: hook.to.and_then(|channel| app.channels.get(channel)?.owner_route()),
        ..NewInput::waking(SessionId::BOT, Origin::Webhook, words)
    };
    let mut tx = app.db.write().await?;
    if inbox::push(&mut tx, input).await?.is_none() {
        return Ok(Json(json!({ "status": "duplicate" })));
    }
    if !app.hooks.admit(&name, tx.now()) || inbox::count_waiting(&mut tx, Origin::Webhook).await? > MOST_WAITING {
        let why = format!("a webhook takes {MOST_A_MINUTE} deliveries a minute, and {MOST_WAITING} may be waiting");
        return Err(ApiError(StatusCode::TOO_MANY_REQUESTS, why));
    }
    tx.commit().await?;
    Ok(Json(json!({ "status": "accepted" })))
}
