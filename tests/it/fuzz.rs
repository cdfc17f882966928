//! Runs each fuzz target over its seeds, which include the failures of the past, and over some mutations of them.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

use std::{fs, path::Path, process::Command};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const MUTATIONS: usize = 100;

#[test]
fn parsers_keep_their_promises() {
    if let Some((name, target)) = targets::chosen() {
        let scratch = targets::Scratch::new();
        return inputs(name).iter().for_each(|input| {
            eprintln!("\nInput: b\"{}\"", input.escape_ascii());
            target(input, &scratch);
        });
    }
    // In a process each, because every key that a target reads would be redacted in the other tests.
    let failure = |(name, _): (&str, _)| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "fuzz::parsers_keep_their_promises", "--nocapture"]);
        let output = command.env_clear().env("NIGHTJAR_FUZZ", name).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        let last = log.rsplit_once("\nInput: ").map(|(_, last)| last);
        (!output.status.success() || last.is_none()).then(|| format!("{name}: {}", last.unwrap_or(&log)))
    };
    let failures: Vec<_> = targets::ALL.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn inputs(target: &str) -> Vec<Vec<u8>> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target)).unwrap();
    let mut seeds: Vec<_> = folder.map(|seed| fs::read(seed.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let mut chance = StdRng::seed_from_u64(1);
    let mutate = |_| {
        let mut input = seeds.choose(&mut chance).unwrap().clone();
        for _ in 0..chance.random_range(1..=3) {
            let other = seeds.choose(&mut chance).unwrap();
            let [gone, taken] = [input.len(), other.len()].map(|length| {
                let start = chance.random_range(0..=length);
                start..length.min(start + chance.random_range(0..12))
            });
            input.splice(gone, other[taken].iter().copied());
        }
        input
    };
    let mutations: Vec<_> = (0..MUTATIONS).map(mutate).collect();
    [seeds, mutations].concat()
}
