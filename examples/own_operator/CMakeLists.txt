# An operator and a pass outside Ferrule's tree. Copy this folder anywhere, and then:
#
#   cmake -S . -B build -DFERRULE_SOURCE=path/to/ferrule && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(own_operator LANGUAGES C CXX)

if(NOT TARGET ferrule::runtime)
  set(FERRULE_SOURCE ${PROJECT_SOURCE_DIR}/../.. CACHE PATH "Ferrule's source folder")
  add_subdirectory(${FERRULE_SOURCE} ferrule EXCLUDE_FROM_ALL)
endif()

add_executable(gate_compile compile.cpp)
target_compile_features(gate_compile PRIVATE cxx_std_20)
target_link_libraries(gate_compile PRIVATE ferrule::compiler)

# What runs the program needs the kernel, but no compiler.
add_executable(gate_run run.c)
target_link_libraries(gate_run PRIVATE ferrule::runtime)
