#!/usr/bin/env bash
# Cargo calls this in place of rustc for the workspace's own crates, so no dependency is instrumented or rebuilt.
set -euo pipefail

coverage=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares})
case ${CARGO_CRATE_NAME:-} in
    fuzz) exec "$@" "${coverage[@]}" --extern libfuzzer_sys="$LIBFUZZER" -L dependency="$(dirname "$LIBFUZZER")" ;;
    nightjar_testkit) exec "$@" ;;
    nightjar*) exec "$@" "${coverage[@]}" ;;
    *) exec "$@" ;;
esac
