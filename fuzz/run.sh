#!/usr/bin/env bash
# Fuzzes with libFuzzer, on one core:  fuzz/run.sh [SECONDS-FOR-EACH [TARGET...]]
# An input that fails is saved among its target's seeds, where `cargo test` finds it.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-30}
targets=("${@:2}")
[ $# -gt 1 ] || targets=(fuzz/seeds/*)

# Builds, and prints the path of the artifact whose name ends as the first argument says.
built() {
    cargo build --locked --message-format json-render-diagnostics "${@:2}" | grep -o "\"/[^\"]*$1\"" | tail -1 | tr -d '"'
}
LIBFUZZER=$(built 'libfuzzer_sys[^"]*\.rlib' --manifest-path fuzz/engine/Cargo.toml)
fuzzer=$(LIBFUZZER=$LIBFUZZER RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh built /fuzz --example fuzz --features fuzz)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0
for target in "${targets[@]##*/}"; do
    corpus=$fuzzer-corpus/$target
    mkdir -p "$corpus"
    # The importers read keys from the environment.
    env -i TMPDIR="$scratch" NIGHTJAR_FUZZ="$target" "$fuzzer" -max_total_time="$seconds" -max_len=2048 -timeout=20 \
        -print_final_stats=1 -artifact_prefix="fuzz/seeds/$target/" "$corpus" "fuzz/seeds/$target" 2>"$corpus.log" ||
        { status=1 && echo "$target FAILED: see $corpus.log"; }
    echo "$target: $(sed -n 's/stat::number_of_executed_units: *//p' "$corpus.log") executions"
done
exit $status
