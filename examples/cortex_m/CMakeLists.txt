# Firmware for Arm's MPS2 board, which qemu emulates. docs/microcontrollers.md says how to build and run it.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/../../cmake/cortex-m.cmake CACHE FILEPATH "")
set(CMAKE_BUILD_TYPE MinSizeRel CACHE STRING "")
project(firmware LANGUAGES C CXX)

set(PROGRAMS "" CACHE STRING "Paths of .fer files: each NAME.fer is built into an image run_NAME.elf")
set(SERVES "" CACHE STRING "Paths of .fer files whose remote parts the image worker.elf must be able to run")

set(FERRULE_RUNTIME_ONLY ON)
add_subdirectory(../.. ferrule)

add_library(board OBJECT board.c startup.c)
target_include_directories(board PUBLIC . ../../include)
target_link_options(board INTERFACE -nostartfiles -T ${CMAKE_CURRENT_SOURCE_DIR}/mps2.ld)
set_property(TARGET board PROPERTY INTERFACE_LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/mps2.ld)

function(add_image name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES SUFFIX .elf)
  target_link_libraries(${name} PRIVATE board)
endfunction()

foreach(file IN LISTS PROGRAMS)
  cmake_path(GET file STEM name)
  add_image(run_${name} run.c)
  ferrule_embed_program(run_${name} model ${file})
  ferrule_link_runtime(run_${name} PROGRAMS ${file})
endforeach()

if(SERVES)
  add_image(worker worker.c)
  ferrule_link_runtime(worker SERVES ${SERVES})
endif()
