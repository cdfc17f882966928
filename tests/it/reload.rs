use std::{fs, os::unix::fs::PermissionsExt};

use nightjar::{
    config::{Config, edit},
    reload::{RELOADED, SETTLE_WAIT},
    setup::Step,
};
use nightjar_store::{ChannelName, Home, Secret};
use nightjar_testkit::{TestHost, soon};

/// Makes an edit, and waits until the Host has noticed it by itself.
pub async fn after(host: &TestHost, edit: impl FnOnce()) {
    let mut reloaded = host.db().watch(RELOADED);
    edit();
    host.skip(SETTLE_WAIT).await;
    soon("a reload", reloaded.changed()).await;
}

const HAND_EDITED: &str = "# My Bot
timezone   = 'Europe/Berlin' # home

# The cheap one.
[model]
provider = 'openrouter'
name = 'old' # try another
api_key = 'the-key-of-openrouter'
";

fn home_with(source: &str) -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path()).unwrap();
    fs::write(home.config(), source).unwrap();
    (folder, home)
}

fn telegram(token: &str) -> Step {
    Step::Channel { name: ChannelName::Telegram, token: Secret::new(token), app_token: None, owner: None }
}

#[test]
fn a_step_changes_only_its_own_keys() {
    for newline in ["\n", "\r\n"] {
        let (_folder, home) = home_with(&HAND_EDITED.replace('\n', newline));
        telegram("1:a").save(&home).unwrap();
        Step::Model { provider: None, base_url: None, name: Some("new".into()), api_key: None }.save(&home).unwrap();
        let expected = HAND_EDITED.replace("'old'", "\"new\"") + "\n[channels.telegram]\ntoken = \"1:a\"\n";
        assert_eq!(fs::read_to_string(home.config()).unwrap(), expected.replace('\n', newline));
        assert_eq!(home.config().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_key_does_not_follow_the_model_to_another_server() {
    let (_folder, home) = home_with(HAND_EDITED);
    let base_url = Some("http://127.0.0.1:1/v1".into());
    Step::Model { provider: None, base_url, name: None, api_key: None }.save(&home).unwrap();
    assert!(!fs::read_to_string(home.config()).unwrap().contains("the-key"));
}

#[test]
fn an_invalid_edit_never_replaces_the_file() {
    let (_folder, home) = home_with(HAND_EDITED);
    assert!(telegram("no token").save(&home).unwrap_err().to_string().contains("@BotFather"));
    assert_eq!(fs::read_to_string(home.config()).unwrap(), HAND_EDITED);
}

#[test]
fn edits_reach_inline_and_dotted_sections_and_a_linked_file() {
    for source in ["channels = { }", "channels.telegram.token = '2:b'", "[channels]\ntelegram = { token = '2:b' }"] {
        let (folder, home) = home_with(source);
        fs::rename(home.config(), folder.path().join("real.toml")).unwrap();
        std::os::unix::fs::symlink("real.toml", home.config()).unwrap();
        let saved = telegram("1:a").save(&home).unwrap();
        assert_eq!(saved, Config::parse("channels.telegram.token = '1:a'").unwrap());
        assert!(home.config().is_symlink());
    }
}

#[test]
fn edits_at_the_same_time_are_all_kept() {
    let (_folder, home) = home_with("");
    std::thread::scope(|scope| {
        for key in ["allow", "ask", "deny"] {
            let (home, rules) = (&home, toml_edit::Array::from_iter(["tool:x"]));
            scope.spawn(move || edit::save(home, |draft| draft.set(&["approvals", key], rules)).unwrap());
        }
    });
    assert_eq!(fs::read_to_string(home.config()).unwrap().matches("tool:x").count(), 3);
}

#[tokio::test]
async fn an_edit_takes_effect_and_a_bad_one_is_reported_once() {
    let host = TestHost::start().await;
    after(&host, || host.configure("model.name = 'second'")).await;
    for _ in 0..2 {
        after(&host, || host.configure("model = { name = 'third', nmae = 1 }")).await;
    }
    host.chat("hello").await;

    assert_eq!(host.model.last_request().0["model"], "second");
    let texts = host.telegram.texts();
    assert!(texts[0].contains("`model.nmae`: unknown key") && texts[0].ends_with("stays in force."), "{texts:?}");
    assert_eq!(texts[1..], ["Re: hello"]);
}

#[tokio::test]
async fn a_rule_applies_at_once_and_a_new_address_asks_for_a_restart() {
    let (host, world) = crate::approvals::mailing_host("").await;
    after(&host, || host.configure("approvals.allow = ['network:*']\nserver.listen = '127.0.0.2:0'")).await;
    host.telegram.showing("[server] in config.toml needs a restart").await;
    crate::approvals::propose(&host, crate::approvals::draft("hi")).await;
    assert_eq!(world.effects().len(), 1);
}
