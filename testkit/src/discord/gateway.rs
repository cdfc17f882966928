//! One gateway session, by Discord's "Gateway" and "Opcodes and Status Codes" pages.

use serde_json::{Value, json};

use super::{BOT, SESSIONS_A_DAY, Shared, TOKEN, user};
use crate::chat::{Protocol, Reaction, text};

const DIRECT_MESSAGES: u64 = 1 << 12;
/// Members, presences and message content, none of which this bot has been granted.
const PRIVILEGED: u64 = 1 << 1 | 1 << 8 | 1 << 15;

pub(super) struct Session {
    shared: Shared,
    intents: Option<u64>,
    sequence: u64,
}

impl Session {
    pub fn new(shared: Shared) -> Self {
        Self { shared, intents: None, sequence: 0 }
    }

    fn identify(&mut self, identify: &Value) -> Reaction {
        let (used, withholds, url) = self.shared.world.change(|world| {
            world.calls.record("IDENTIFY", identify);
            world.sessions_used += 1;
            (world.sessions_used, world.withholds_ready, world.url.replace("http", "ws"))
        });
        match identify["intents"].as_u64() {
            _ if self.intents.is_some() => return Reaction::Close(4005),
            _ if !identify["properties"]["os"].is_string() => return Reaction::Close(4002),
            _ if text(&identify["token"]).trim_start_matches("Bot ") != TOKEN || used > SESSIONS_A_DAY => {
                return Reaction::Close(4004);
            }
            None => return Reaction::Close(4013),
            Some(intents) if intents & PRIVILEGED != 0 => return Reaction::Close(4014),
            _ if withholds => return Reaction::Nothing,
            intents => self.intents = intents,
        }
        let ready = json!({
            "v": 10, "user": user(BOT), "guilds": [], "session_id": used.to_string(), "resume_gateway_url": url,
            "application": { "id": BOT, "flags": 0 },
        });
        Reaction::Ready(self.wrap(json!({ "op": 0, "t": "READY", "d": ready })))
    }
}

impl Protocol for Session {
    fn greet(&mut self) -> Reaction {
        Reaction::Send(json!({ "op": 10, "d": { "heartbeat_interval": 41_250 }, "s": null, "t": null }))
    }

    fn hear(&mut self, frame: Value) -> Reaction {
        match frame["op"].as_u64() {
            Some(1) if frame["d"].as_u64() > Some(self.sequence) => Reaction::Close(4007),
            Some(1) => {
                self.shared.world.change(|world| world.calls.record("HEARTBEAT", &frame["d"]));
                Reaction::Send(json!({ "op": 11 }))
            }
            Some(2) => self.identify(&frame["d"]),
            Some(_) if self.intents.is_none() => Reaction::Close(4003),
            Some(_) => Reaction::Close(4001),
            None => Reaction::Close(4002),
        }
    }

    fn wrap(&mut self, mut event: Value) -> Value {
        if text(&event["t"]).starts_with("MESSAGE") && self.intents.unwrap_or_default() & DIRECT_MESSAGES == 0 {
            return json!({ "op": 11 });
        }
        self.sequence += 1;
        event["s"] = json!(self.sequence);
        event
    }
}
