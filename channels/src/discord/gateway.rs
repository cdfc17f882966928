//! One gateway session. None is resumed: the history says what was missed, also after a restart.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};
use serenity::{
    constants::{GATEWAY_VERSION, Opcode, close_codes},
    model::gateway::{GatewayIntents, SessionStartLimit},
};

use super::{Discord, api};
use crate::{
    Trouble,
    socket::{Frame, Socket},
};

/// Less than the time between two heartbeats, so none is due before.
const READY_LIMIT: Duration = Duration::from_secs(30);
/// Sessions that are never used, because at the last one Discord resets the token.
const SPARE_SESSIONS: u64 = 10;

/// The purpose of the wait for the next heartbeat.
pub const HEARTBEAT_WAIT: &str = "discord heartbeat";
/// The purpose of the wait after which a session that is not ready is given up.
pub const STALL_WAIT: &str = "discord stall";
/// The purpose of the wait after a session has failed.
pub const RETRY_WAIT: &str = "discord retry";
/// The purpose of the wait that makes the day's last sessions last.
pub const PACE_WAIT: &str = "discord pace";

impl Discord {
    pub(super) async fn listen_once(&self) -> Result<Infallible, Trouble> {
        let clock = self.link.db.clock();
        let gateway = self.api.gateway().await?;
        if let Some(delay) = pace(&gateway.session_start_limit) {
            self.link.state().health.detail = Some("waiting, since few of the day's Discord sessions are left".into());
            clock.sleep(PACE_WAIT, delay).await;
        }
        let ready = clock.within(STALL_WAIT, READY_LIMIT, self.identify(&gateway.url)).await;
        let (mut socket, interval, ready) = ready.ok_or(Trouble::Deaf)??;
        self.link.identified(api::identity(&ready["d"]["user"]));
        let mut next_beat = clock.now() + interval.mul_f64(rand::random_range(0.5..1.0));
        let (mut sequence, mut is_acknowledged) = (ready["s"].clone(), true);
        // What is written from here on waits in the socket, so nothing falls between the history and it.
        self.catch_up().await?;
        self.link.connected().await?;
        loop {
            let beat = clock.sleep_until(HEARTBEAT_WAIT, next_beat);
            let frame = tokio::select! {
                biased;
                frame = socket.next() => Some(read(frame?)?),
                () = beat => None,
            };
            match frame {
                None if !is_acknowledged => return Err(Trouble::Deaf),
                None | Some((Some(Opcode::Heartbeat), _)) => {
                    socket.send(&json!({ "op": Opcode::Heartbeat, "d": sequence })).await?;
                    (next_beat, is_acknowledged) = (clock.now() + interval, false);
                }
                Some((Some(Opcode::HeartbeatAck), _)) => is_acknowledged = true,
                Some((Some(Opcode::Dispatch), event)) => {
                    sequence = event["s"].clone();
                    match event["t"].as_str() {
                        Some("MESSAGE_CREATE" | "MESSAGE_UPDATE") => self.receive(&event["d"]).await?,
                        Some("INTERACTION_CREATE") => self.press(&event["d"]).await?,
                        _ => {}
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// Returns the socket, the time between heartbeats, and the READY event.
    async fn identify(&self, url: &str) -> Result<(Socket, Duration, Value), Trouble> {
        let url = format!("{}/?v={GATEWAY_VERSION}&encoding=json", url.trim_end_matches('/'));
        let (mut socket, mut interval) = (Socket::open(&url).await?, Duration::ZERO);
        loop {
            match read(socket.next().await?)? {
                (Some(Opcode::Hello), hello) => {
                    interval = Duration::from_millis(hello["d"]["heartbeat_interval"].as_u64().unwrap_or_default());
                    let identify = json!({
                        "token": self.api.token.expose(),
                        "intents": GatewayIntents::DIRECT_MESSAGES.bits(),
                        "properties": { "os": std::env::consts::OS, "browser": "nightjar", "device": "nightjar" },
                    });
                    socket.send(&json!({ "op": Opcode::Identify, "d": identify })).await?;
                }
                (_, ready) if ready["t"] == "READY" => {
                    return Ok((socket, interval.max(Duration::from_secs(1)), ready));
                }
                _ => {}
            }
        }
    }
}

/// Once half of the day's sessions are used, the rest are spread over what is left of the day. Discord keeps the
/// count, so this holds even for a Host that crashes as soon as it has connected.
fn pace(limit: &SessionStartLimit) -> Option<Duration> {
    let usable = limit.remaining.saturating_sub(SPARE_SESSIONS);
    (limit.remaining < limit.total / 2).then(|| Duration::from_millis(limit.reset_after / (usable + 1)))
}

fn read(frame: Frame) -> Result<(Option<Opcode>, Value), Trouble> {
    match frame {
        Frame::Json(json) => match serde_json::from_value(json["op"].clone()).ok() {
            Some(Opcode::Reconnect | Opcode::InvalidSession) => Err(Trouble::Closed),
            opcode => Ok((opcode, json)),
        },
        Frame::Other => Ok((None, Value::Null)),
        Frame::Closed(Some(close_codes::AUTHENTICATION_FAILED)) => Err(api::token_refused()),
        Frame::Closed(Some(code @ close_codes::INVALID_SHARD..)) => {
            Err(Trouble::Refused(format!("Discord closed the gateway with code {code}")))
        }
        Frame::Closed(_) => Err(Trouble::Closed),
    }
}
