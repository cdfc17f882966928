//! A long history, without living through it.

use crate::TestHost;

/// Entries that stay in the context, whatever the size of the past.
const IN_CONTEXT: u32 = 300;

/// Each takes the number of entries. Half of them are inputs, each with its Run and its model call.
const STATEMENTS: [&str; 6] = [
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
     INSERT INTO entries (session_id, run_id, created_at, entry)
     SELECT 1, 1, i, json_object('kind', iif(i % 2, 'input', 'reply'), 'input', 1, 'text',
         format('the %s note on word%d and word%d', iif(i % 2, 'odd', 'even'), i % 5000, i * 7 % 100000)) FROM n",
    "INSERT INTO history (rowid, words) SELECT id, entry ->> 'text' FROM entries
     WHERE id > (SELECT max(id) FROM entries) - ?1",
    "UPDATE history_progress SET last_entry = (SELECT max(id) FROM entries) WHERE ?1",
    "INSERT INTO runs (session_id, origin, route, progress, live, started_at, ended_at, outcome)
     SELECT 1, 'owner', (SELECT route FROM runs LIMIT 1), '{}', 0, id, id, '\"done\"' FROM entries LIMIT ?1 / 2",
    "INSERT INTO inputs (session_id, origin, route, wakes, body, created_at, run_id)
     SELECT 1, 'owner', route, 1, '{}', id, id FROM runs LIMIT ?1 / 2",
    "INSERT INTO model_calls (session_id, run_id, origin, attended, purpose, model, started_at, input, cache_read, cache_write, output)
     SELECT 1, id, 'owner', 1, 'reply', 'test-model', id, 100, 0, 0, 10 FROM runs LIMIT ?1 / 2",
];

impl TestHost {
    /// Appends this many entries to the Bot's transcript, indexed, as if all but the last few had been compacted.
    /// The Bot must have answered once.
    pub async fn invent_past(&self, entries: u32) {
        let mut tx = self.db().write().await.unwrap();
        for statement in STATEMENTS {
            sqlx::query(statement).bind(entries).execute(tx.conn()).await.unwrap();
        }
        let compact = "UPDATE contexts SET version = version + 1,
                       head = json_set(head, '$.after', (SELECT max(id) FROM entries) - ?) WHERE session_id = 1";
        sqlx::query(compact).bind(IN_CONTEXT).execute(tx.conn()).await.unwrap();
        tx.commit().await.unwrap();
    }
}
