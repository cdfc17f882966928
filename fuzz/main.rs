//! libFuzzer's entry point, which only `run.sh` can build.

#![no_main]

mod targets;

use std::sync::LazyLock;

use targets::{Scratch, Target};

static CHOSEN: LazyLock<(Target, Scratch)> =
    LazyLock::new(|| (targets::chosen().expect("NIGHTJAR_FUZZ names no target").1, Scratch::new()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN.0(input, &CHOSEN.1));
