//! Every page, with 100,000 messages stored over three years.

use nightjar_testkit::TestHost;
use reqwest::Method;

use crate::measure::{report, time};

/// 50,000 exchanges, one each half hour up to `?1`, each with its Run, transcript and model call.
const PAST: [&str; 9] = [
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
     INSERT INTO runs (session_id, origin, route, progress, live, started_at, ended_at, outcome)
     SELECT 1, 'owner', (SELECT route FROM runs), '{}', 0, ?1 - (50000 - i) * 1800000, ?1, '\"done\"' FROM n",
    "CREATE TEMP TRIGGER answer AFTER INSERT ON inputs BEGIN
         INSERT INTO messages (kind, run_id, route, text, attachments, created_at)
         VALUES ('speech', new.run_id, new.route, '**Yes**, I have noted that: ' || (new.body ->> 'text'), '[]', new.created_at);
     END",
    "INSERT INTO inputs (session_id, origin, route, wakes, body, created_at, run_id)
     SELECT 1, 'owner', route, 1, json_object('text', format('a note on word%d', id % 5000)), started_at, id
     FROM runs WHERE id > 1",
    "DROP TRIGGER answer",
    "INSERT INTO deliveries (message_id, position, channel, chat, state)
     SELECT id, 0, 'telegram', '4242', 'delivered' FROM messages WHERE id > 1",
    "INSERT INTO entries (session_id, run_id, created_at, entry)
     SELECT 1, run_id, created_at, json_object('kind', value, 'input', inputs.id, 'text', body ->> 'text')
     FROM inputs, json_each('[\"input\", \"reply\"]') WHERE run_id > 1",
    "INSERT INTO history (rowid, words) SELECT id, entry ->> 'text' FROM entries",
    "UPDATE history_progress SET last_entry = (SELECT max(id) FROM entries)",
    "INSERT INTO model_calls
         (session_id, run_id, origin, attended, purpose, model, started_at, input, cache_read, cache_write, output, dollars)
     SELECT 1, id, 'owner', 1, 'reply', 'test-model', started_at, 100, 4000, 0, 50, 0.002 FROM runs WHERE id > 1",
];

const PAGES: &str = "/ /?before=500 /?at=50000 /search?q=word77 /search?q=note /activity /activity?before=100 \
                     /runs/25000 /approvals /schedules /workers /memory /connections /spending /devices";

pub async fn run() {
    let host = TestHost::start().await;
    host.chat("hello").await;
    let mut tx = host.db().write().await.unwrap();
    for statement in PAST {
        sqlx::query(statement).bind(tx.now()).execute(tx.conn()).await.unwrap();
    }
    tx.commit().await.unwrap();
    report("lines in the conversation", host.count("SELECT count(*) FROM lines").await);

    let size = async |path: &str| {
        let response = host.api(Method::GET, &format!("..{path}")).send().await.unwrap();
        response.error_for_status().unwrap().bytes().await.unwrap().len()
    };
    for path in PAGES.split(' ') {
        // Building a client is not the Host's time.
        let request = host.api(Method::GET, &format!("..{path}"));
        let fetch = async || drop(request.try_clone().unwrap().send().await.unwrap().bytes().await.unwrap());
        report(&format!("{path} ({} bytes)", size(path).await), time(50, fetch).await);
    }
    let mut bytes = size("/").await;
    for asset in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/assets")).unwrap() {
        bytes += size(&format!("/assets/{}", asset.unwrap().file_name().display())).await;
    }
    report("first load, with every asset and no compression (bytes)", bytes);
}
