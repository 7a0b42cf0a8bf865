#!/bin/sh
# Runs one fuzzer of the preset `fuzz` on its corpus, which grows: fuzz.sh PARSER SECONDS
# It stops at the first find, and leaves that in build/finds/PARSER.
set -eu
cd "$(dirname "$0")/.."
parser=$1
seconds=$2
shift 2

mkdir -p "build/corpus/$parser" "build/finds/$parser"
kept=tests/fuzz/finds/$parser
[ -d "$kept" ] || kept=
# Recording each allocation's stack would halve the rate. Running the fuzzer on a find shows them.
export ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=32 UBSAN_OPTIONS=print_stacktrace=1
# With so many features, the entropic schedule would take nine tenths of the time.
# shellcheck disable=SC2086
exec "build/fuzz/tests/fuzz/fuzz_$parser" "build/corpus/$parser" $kept \
  -max_total_time="$seconds" -max_len=32000 -timeout=25 -rss_limit_mb=2500 -print_final_stats=1 \
  -entropic=0  -artifact_prefix="build/finds/$parser/" "$@"
