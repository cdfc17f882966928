use nightjar::config::Config;
use nightjar_store::Home;

const SECRET: &str = "sk-live-abcdefghijklmnopqrstuvwxyz012345";

const CLEAN: &str = r#"timezone = "Europe/Berlin"

[model]
base_url = "http://127.0.0.1:8080/v1"
name = "some-model"
api_key = "sk-live-abcdefghijklmnopqrstuvwxyz012345"

[channels.telegram]
token = "123:abcdefghijklmnopqrstuvwxyz"
owner = 4242
"#;

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path()).unwrap();
    std::fs::write(home.config(), bytes).unwrap();
    Config::load(&home).map_err(|error| error.to_string())
}

#[test]
fn a_mistake_names_its_line_and_key_but_never_a_value() {
    for (from, to, expected) in [
        ("owner = 4242", "onwer = 4242".into(), "line 10, `channels.telegram.onwer`: unknown key; expected one of"),
        ("owner = 4242", "owner = '@me'".into(), "line 8, `channels.telegram`: `owner` must be a numeric user id"),
        ("Europe/Berlin", SECRET.into(), "line 1, `timezone`: expected an IANA time zone"),
        ("name = ", format!("context_window = '{SECRET}'\nname = "), "line 5, `model.context_window`: expected u32"),
        ("name = ", format!("timeout = '{SECRET}'\nname = "), "line 5, `model.timeout`: expected a duration"),
        ("http://127.0.0.1:8080/v1", SECRET.into(), "line 4, `model.base_url`: relative URL"),
        (&format!("\"{SECRET}\""), SECRET.into(), "line 6, `api_key`: "),
        (&format!("\"{SECRET}\""), format!("\"{SECRET}"), "line 6, `api_key`: "),
        (
            &format!("\"{SECRET}\""),
            format!("{{ env = '{SECRET}' }}"),
            "line 6, `model.api_key`: that environment variable",
        ),
        ("name = ", format!("{SECRET} = 1\nname = "), "line 5: unknown key"),
        ("name = ", format!("provider = '{SECRET}'\nname = "), "line 3, `model`: `provider` must be"),
        ("timezone", "approvals.deny = ['tools:x']\ntimezone".into(), "line 1, `approvals.deny[0]`: expected one of"),
        (
            "timezone",
            "approvals.deny = ['site:https://a.example']\ntimezone".into(),
            "line 1, `approvals.deny[0]`: a site",
        ),
        ("timezone", format!("default_channel = '{SECRET}'\ntimezone"), "line 1, `default_channel`: expected one of"),
    ] {
        let error = load(CLEAN.replacen(from, &to, 1)).unwrap_err();
        assert!(error.starts_with(&format!("config.toml, {expected}")), "{error}");
        assert!(!error.contains("abcdefghij"), "{error}");
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, format!("\u{feff}{SECRET}\r\n")).unwrap();
    for variant in [
        format!("\u{feff}{CLEAN}").into_bytes(),
        CLEAN.replace('\n', "\r\n").into_bytes(),
        utf16,
        CLEAN.replace("Europe/Berlin", "europe/berlin").into_bytes(),
        CLEAN.replace("4242", "' 4242 '").into_bytes(),
        CLEAN.replace(&format!("\"{SECRET}\""), &format!("{{ file = '{}' }}", key_file.path().display())).into_bytes(),
    ] {
        assert_eq!(load(variant), load(CLEAN));
    }
    assert!(load(CLEAN).unwrap().model.unwrap().api_key.is_some_and(|key| key.expose() == SECRET));
    assert!(load(b"# caf\xe9").unwrap_err().contains("save it as UTF-8"));
}
