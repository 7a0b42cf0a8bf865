#!/bin/sh
# Runs a Python with the package and the command of the preset `fuzz`: sanitized.sh PYTHON ARGUMENT...
set -eu
build=$(cd "$(dirname "$0")/../build/fuzz" && pwd)

# Programs that are not Python's or Ferrule's hang, complain or crawl with the sanitizers in them.
mkdir -p "$build/plain"
for program in cmake curl qemu-system-arm; do
  printf '#!/bin/sh\nexec env -u LD_PRELOAD %s "$@"\n' "$(command -v $program)" >"$build/plain/$program"
  chmod +x "$build/plain/$program"
done

export PATH="$build/plain:$PATH" FERRULE_BUILD="$build" PYTHONPATH="$build/python"
# The sanitizers must come first, and catch exceptions only if the C++ library is there from the start.
LD_PRELOAD="$(clang++ -print-runtime-dir)/libclang_rt.asan-$(uname -m).so libstdc++.so.6"
export LD_PRELOAD
# Python frees little at its exit. The C++ tests and the fuzzers look for leaks.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
# Without it OpenVINO's threads load their libraries in a way that the sanitizers refuse.
export TBB_ENABLE_SANITIZERS=1
exec "$@"
