cmake_minimum_required(VERSION 3.25)
project(ferrule VERSION 0.1.0 LANGUAGES C CXX)

option(FERRULE_RUNTIME_ONLY "Build the runtime library and nothing else" OFF)
option(FERRULE_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FERRULE_PYTHON "Build the Python package" OFF)
option(FERRULE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(FERRULE_WERROR "Treat warnings as errors" OFF)
set(FERRULE_KERNELS "" CACHE STRING "With FERRULE_RUNTIME_ONLY: the only kernels to link, such as Dense;Unary")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/firmware.cmake)

add_subdirectory(src)
if(FERRULE_RUNTIME_ONLY)
  return()
endif()

add_subdirectory(src/tools)
add_subdirectory(src/worker)
add_subdirectory(src/serve)
add_subdirectory(src/cli)

if(FERRULE_PYTHON)
  add_subdirectory(python)
endif()

if(FERRULE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
