#!/bin/sh
# Builds the runtime for a Cortex-M, and checks that it asks for nothing that such a machine lacks.
# Usage: cortex_m_test.sh SOURCE_FOLDER BUILD_FOLDER
set -eu

cmake -S "$1" -B "$2" --preset cortex-m -DFERRULE_WERROR=ON >/dev/null
cmake --build "$2"
library="$2/src/libferrule_runtime.a"

arm-none-eabi-nm --demangle "$library" >"$2/symbols.txt"
grep -q ' T ferrule_instance_run$' "$2/symbols.txt"
if grep -E ' U (__cxa_throw|__cxa_guard|__cxa_atexit|__aeabi_atexit|__gxx_personality|operator new|malloc$|hwy::|__atomic_)|typeinfo|_GLOBAL__sub_I' "$2/symbols.txt"; then
  echo "the core uses exceptions, RTTI, static constructors, or a heap or a library of its own" >&2
  exit 1
fi
