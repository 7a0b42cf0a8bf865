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
# shellcheck disable=SC2086
UBSAN_OPTIONS=print_stacktrace=1 exec "build/fuzz/tests/fuzz/fuzz_$parser" "build/corpus/$parser" $kept \
  -max_total_time="$seconds" -max_len=32000 -timeout=25 -rss_limit_mb=2500 -print_final_stats=1 \
  -artifact_prefix="build/finds/$parser/" "$@"
