//! Keeps docs/configuration.md complete. The parser itself is asked which keys there are.

use nightjar::config::Config;

const PAGE: &str = include_str!("../../docs/configuration.md");

/// All of the page's TOML, which together is one valid file.
pub fn example() -> String {
    PAGE.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

/// The keys that the table at `path` takes, from the complaint about one that it does not. None if it takes any name.
fn keys(path: &str) -> Vec<String> {
    let mut document: toml_edit::DocumentMut = example().parse().unwrap();
    let table = path.split_terminator('.').fold(document.as_item_mut(), |item, key| &mut item[key]);
    table["no_such_key"] = toml_edit::value(1);
    let complaint = Config::parse(&document.to_string()).err().map(|error| error.to_string()).unwrap_or_default();
    let expected = complaint.split_once("unknown key; expected").unwrap_or_default().1;
    expected.split('`').skip(1).step_by(2).map(String::from).collect()
}

fn tables(path: String, table: &toml::Table, all: &mut Vec<(String, toml::Table)>) {
    for (key, inner) in table.iter().filter_map(|(key, value)| Some((key, value.as_table()?))) {
        tables(format!("{path}{key}."), inner, all);
    }
    all.push((path, table.clone()));
}

#[test]
fn every_key_is_in_the_reference_and_the_reference_is_valid() {
    Config::parse(&example()).unwrap();
    let mut all = Vec::new();
    tables(String::new(), &example().parse().unwrap(), &mut all);
    let known: Vec<_> = all.iter().map(|(path, _)| keys(path)).collect();
    assert!(known.iter().flatten().count() > 60);
    let mut missing = Vec::new();
    for ((path, _), keys) in all.iter().zip(&known) {
        // Tables of one kind, such as two models, share the work of showing its keys.
        let same_kind = || all.iter().zip(&known).filter(|(_, other)| *other == keys).map(|((_, table), _)| table);
        let shown = |key: &&String| same_kind().any(|table| table.contains_key(*key));
        missing.extend(keys.iter().filter(|key| !shown(key)).map(|key| format!("{path}{key}")));
    }
    assert!(missing.is_empty(), "docs/configuration.md must show {missing:?}");
}
