//! Prometheus's text format. Everything is read from the database when it is asked for, so totals outlive restarts.

use std::fmt::Write;

use axum::{extract::State, http::header, response::IntoResponse};
use nightjar_outbox::HealthState;

use crate::{App, error::ApiError};

struct Metric {
    name: &'static str,
    help: &'static str,
    label: &'static str,
    /// Gives the label's value and the number.
    sql: &'static str,
}

const METRICS: &[Metric] = &[
    Metric {
        name: "inputs_waiting",
        help: "Inputs that will wake a Session and that no Run has taken.",
        label: "",
        sql: "SELECT '', total(wakes) FROM inputs WHERE run_id IS NULL",
    },
    Metric {
        name: "oldest_waiting_input_timestamp_seconds",
        help: "When the oldest of them came. Absent if none waits.",
        label: "",
        sql: "SELECT '', created_at / 1e3 FROM inputs WHERE run_id IS NULL AND wakes ORDER BY id LIMIT 1",
    },
    Metric {
        name: "runs_open",
        help: "Runs under way.",
        label: "",
        sql: "SELECT '', total(1) FROM runs WHERE outcome IS NULL",
    },
    Metric {
        name: "messages_total",
        help: "Messages to the owner.",
        label: "",
        sql: "SELECT '', count(*) + 0.0 FROM messages",
    },
    Metric {
        name: "undelivered_parts",
        help: "Parts of messages that have no receipt.",
        label: "state",
        sql: "SELECT value, (SELECT total(1) FROM deliveries WHERE state != 'delivered' AND state = value)
              FROM json_each('[\"queued\", \"sending\", \"failed\", \"unknown\"]')",
    },
    Metric {
        name: "cards_open",
        help: "Cards that wait for the owner.",
        label: "",
        sql: "SELECT '', total(1) FROM cards WHERE state = 'open'",
    },
    Metric {
        name: "schedules",
        help: "Schedules.",
        label: "state",
        sql: "SELECT state, total(1) FROM schedules GROUP BY state",
    },
    Metric {
        name: "workers",
        help: "Workers.",
        label: "state",
        sql: "SELECT state, total(1) FROM workers GROUP BY state",
    },
    Metric {
        name: "model_calls_total",
        help: "Answered calls of a model.",
        label: "model",
        sql: "SELECT model, calls + 0.0 FROM model_totals",
    },
    Metric {
        name: "tokens_total",
        help: "Tokens, as the providers count them.",
        label: "kind",
        sql: "SELECT key, value FROM json_each((SELECT json_object('input', total(input), 'cache_read', total(cache_read),
              'cache_write', total(cache_write), 'output', total(output)) FROM model_totals))",
    },
    Metric {
        name: "spent_dollars_total",
        help: "The cost of the calls whose price is known.",
        label: "",
        sql: "SELECT '', total(dollars) FROM model_totals",
    },
    Metric {
        name: "database_bytes",
        help: "The size of the database.",
        label: "",
        sql: "SELECT '', page_count * page_size + 0.0 FROM pragma_page_count, pragma_page_size",
    },
];

pub(crate) async fn get(State(app): State<App>) -> Result<impl IntoResponse, ApiError> {
    let channels = app.channels.all().into_iter();
    let up =
        channels.map(|(name, channel)| (name.to_string(), (channel.health().state == HealthState::Connected).into()));
    let mut text = family("channel_up", "Whether a channel is connected.", "channel", up.collect());
    text += &family("build_info", "The running version.", "version", vec![(env!("CARGO_PKG_VERSION").into(), 1.0)]);
    let mut conn = app.db.read().await?;
    for Metric { name, help, label, sql } in METRICS {
        let samples = sqlx::query_as(*sql).fetch_all(&mut *conn).await?;
        text += &family(name, help, label, samples);
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn family(name: &str, help: &str, label: &str, samples: Vec<(String, f64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut text = format!("# HELP nightjar_{name} {help}\n# TYPE nightjar_{name} {kind}\n");
    for (value, number) in samples {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = if label.is_empty() { String::new() } else { format!("{{{label}=\"{value}\"}}") };
        let _ = writeln!(text, "nightjar_{name}{labels} {number}");
    }
    text
}
