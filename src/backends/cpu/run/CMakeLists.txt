file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ferrule_core_component(ferrule_cpu_kernels ${sources})

if(FERRULE_KERNELS)
  if(NOT FERRULE_RUNTIME_ONLY)
    message(FATAL_ERROR "FERRULE_KERNELS needs FERRULE_RUNTIME_ONLY: the compiler folds constants with every kernel")
  endif()
  list(JOIN FERRULE_KERNELS "," kernels)
  set_source_files_properties(kernel_table.cpp PROPERTIES COMPILE_DEFINITIONS "FERRULE_KERNELS=${kernels}")
endif()

if(FERRULE_FUZZ)
  # Reporting each comparison of an inner loop would take far longer than the loop.
  target_compile_options(ferrule_cpu_kernels PRIVATE -fno-sanitize-coverage=trace-cmp)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Highway then compiles exactly the three tiers of isa.h, and assumes no more of them than isa.cpp checks.
  target_compile_options(ferrule_cpu_kernels PUBLIC -mssse3)
  target_compile_definitions(ferrule_cpu_kernels PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_AVX3_DL)"
                             HWY_DISABLE_PCLMUL_AES)
else()
  # Without the second, Highway gives NEON's functions a target option that implicit constructors then lack.
  target_compile_definitions(ferrule_cpu_kernels PUBLIC HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
