# For projects that build Ferrule's runtime into a firmware. docs/microcontrollers.md shows their use.
# The .fer files are read when CMake configures, which it does again whenever one changes.

function(ferrule_append_kernels variable flag)
  foreach(file IN LISTS ARGN)
    find_program(FERRULE_COMMAND ferrule NO_CMAKE_FIND_ROOT_PATH DOC "The ferrule command of the build machine")
    if(NOT FERRULE_COMMAND)
      message(FATAL_ERROR "Reading ${file} needs the ferrule command: put it on the path, or set FERRULE_COMMAND")
    endif()
    cmake_path(ABSOLUTE_PATH file)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    execute_process(COMMAND ${FERRULE_COMMAND} inspect ${flag} ${file} OUTPUT_VARIABLE names COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "[A-Za-z0-9]+" names "${names}")
    list(APPEND ${variable} ${names})
  endforeach()
  return(PROPAGATE ${variable})
endfunction()

# Links the runtime into the executable `target` with only the kernels that are named, those that PROGRAMS need,
# and those that a worker needs for the programs in SERVES.
function(ferrule_link_runtime target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "KERNELS;PROGRAMS;SERVES")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Put KERNELS, PROGRAMS or SERVES before ${given_UNPARSED_ARGUMENTS}")
  endif()
  set(kernels NONE ${given_KERNELS})
  ferrule_append_kernels(kernels --kernels ${given_PROGRAMS})
  ferrule_append_kernels(kernels --worker-kernels ${given_SERVES})
  list(REMOVE_DUPLICATES kernels)
  list(JOIN kernels "," kernels)

  # The linker takes the executable's own table, and then has no need of the library's.
  set(table ${target}_kernel_table)
  ferrule_core_component(${table} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../src/backends/cpu/run/kernel_table.cpp)
  target_compile_features(${table} PRIVATE cxx_std_20)
  target_compile_definitions(${table} PRIVATE "FERRULE_KERNELS=${kernels}")
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${table}>)
  target_link_libraries(${target} PRIVATE ferrule::runtime)
endfunction()

# Gives `target` the C constants `const unsigned char NAME[]` and `const size_t NAME_bytes`. The array is aligned
# so that the runtime uses it in place, in flash.
function(ferrule_embed_program target name file)
  cmake_path(ABSOLUTE_PATH file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes HEX)
  string(REPEAT "." 32 line)
  string(REGEX REPLACE "${line}" "\\0\n" bytes "${bytes}")
  string(REGEX REPLACE "[0-9a-f][0-9a-f]" "0x\\0," bytes "${bytes}")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}_${name}.c)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include <stddef.h>
_Alignas(64) const unsigned char @name@[] = {
@bytes@};
const size_t @name@_bytes = sizeof(@name@);
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
