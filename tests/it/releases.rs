//! Every release leaves its database and its documented configuration in `tests/fixtures/releases/VERSION`, and every
//! later build must open them whole. To add this version's: `NIGHTJAR_RELEASE=1 cargo test releases`.

use std::{collections::BTreeMap, fs, path::Path};

use nightjar::config::Config;
use nightjar_store::{Conn, snapshot};
use nightjar_testkit::{Recorder, TestHost, model::Answer};
use serde_json::json;

use crate::{
    approvals::{draft, mailing_host, press, propose},
    reference,
};

/// Lives a little, and stops with a card still open.
async fn write_fixture(folder: &Path) {
    let (mut host, _) = mailing_host("").await;
    let create = json!({ "action": "create", "name": "Briefing", "cron": "0 8 * * 1-5", "prompt": "Brief me." });
    host.model.will([Answer::call("ScheduledTask", create), Answer::say("Every weekday at eight.")]);
    host.chat("the heron wants a briefing").await;
    let card = propose(&host, draft("approved")).await;
    press(&host, &card, card.labels()[0]).await;
    host.model.will([Answer::call("SessionCreate", json!({ "title": "Count", "brief": "Count the herons." }))]);
    host.model.script(|request| if request.offers("SendUser") { Answer::quiet() } else { Answer::prose("Three.") });
    host.telegram.say("count them");
    host.model.request_with("Three.").await;
    host.settle().await;
    propose(&host, draft("still open")).await;
    host.stop().await;

    fs::create_dir_all(folder).unwrap();
    let mut conn = snapshot::inspect(&host.home.database()).await.unwrap();
    let copy = sqlx::query("VACUUM INTO ?").bind(folder.join("nightjar.db").to_str().unwrap().to_owned());
    copy.execute(&mut conn).await.expect("a released fixture is never written again");
    fs::write(folder.join("config.toml"), reference::example()).unwrap();
}

async fn rows(conn: &mut Conn) -> BTreeMap<String, i64> {
    let tables = sqlx::query_scalar("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'");
    let (tables, mut rows): (Vec<String>, _) = (tables.fetch_all(&mut *conn).await.unwrap(), BTreeMap::new());
    for table in tables {
        let count = sqlx::query_scalar(sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {table}")));
        rows.insert(table, count.fetch_one(&mut *conn).await.unwrap());
    }
    rows
}

async fn opens_whole(fixture: &Path) {
    let config = Config::parse(&fs::read_to_string(fixture.join("config.toml")).unwrap());
    assert!(config.is_ok(), "{fixture:?}: {config:?}");
    let mut host = TestHost::builder().tool(Recorder::default().gated_tool("mail")).prepare();
    fs::copy(fixture.join("nightjar.db"), host.home.database()).unwrap();
    let before = rows(&mut snapshot::inspect(&host.home.database()).await.unwrap()).await;

    host.boot().await;
    host.write_in_app("after the upgrade", "hello").await;
    host.settle().await;
    assert!(host.model.last_request().contains("the heron wants a briefing"));
    for (path, expected) in [
        ("messages", "Every weekday at eight."),
        ("schedules", "Briefing"),
        ("approvals", "still open"),
        ("audit", "approved"),
        ("workers", "Count"),
    ] {
        assert!(host.get(path).await.to_string().contains(expected), "{fixture:?}: {path}");
    }
    let mut conn = host.db().read().await.unwrap();
    let after = rows(&mut conn).await;
    assert!(before.iter().all(|(table, count)| after.get(table) >= Some(count)), "{before:?} became {after:?}");
    assert_eq!(snapshot::damage(&mut conn).await, None);
    assert_eq!(host.count("SELECT count(*) FROM pragma_foreign_key_check").await, 0);
}

#[tokio::test]
async fn this_version_and_every_released_one_open_whole() {
    let (released, scratch) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/releases"), tempfile::tempdir().unwrap());
    let is_release = std::env::var_os("NIGHTJAR_RELEASE").is_some();
    let newest = if is_release { released.as_path() } else { scratch.path() }.join(env!("CARGO_PKG_VERSION"));
    write_fixture(&newest).await;
    opens_whole(&newest).await;
    for fixture in fs::read_dir(released).into_iter().flatten() {
        opens_whole(&fixture.unwrap().path()).await;
    }
}
