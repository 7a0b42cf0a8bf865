# A backend outside Ferrule's tree. Copy this folder anywhere, and then:
#
#   cmake -S . -B build -DFERRULE_SOURCE=path/to/ferrule && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(sparse_backend LANGUAGES C CXX)

if(NOT TARGET ferrule::backend_api)
  set(FERRULE_SOURCE ${PROJECT_SOURCE_DIR}/../.. CACHE PATH "Ferrule's source folder")
  add_subdirectory(${FERRULE_SOURCE} ferrule EXCLUDE_FROM_ALL)
endif()

# Two libraries, so that an application which only runs programs links no compiler.
add_library(sparse_run STATIC run_half.cpp)
target_link_libraries(sparse_run PUBLIC ferrule::backend_api)

add_library(sparse_compile STATIC compile_half.cpp)
target_link_libraries(sparse_compile PUBLIC ferrule::backend_api ferrule::compiler)

add_executable(sparse_example main.cpp)
target_link_libraries(sparse_example PRIVATE sparse_compile sparse_run)
