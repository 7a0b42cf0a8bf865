# Compiler settings for every target of this project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Generic")
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The kernels are vectorised by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "Ferrule needs GCC or Clang. In Visual Studio, use the ClangCL toolset: cmake --preset msvc")
endif()

# Sets `variable` to GCC's flags as this compiler takes them.
function(ferrule_flags variable)
  if(MSVC)
    list(TRANSFORM ARGN PREPEND /clang:)
  endif()
  set(${variable} ${ARGN} PARENT_SCOPE)
endfunction()

# Only an explicit MulAdd fuses, so scalar code gives the same bits under every instruction set.
ferrule_flags(flags -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
add_compile_options(${flags})
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC cannot align the stack for AVX on Windows, yet spills vectors to it as if it had.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()
if(FERRULE_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRULE_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  # The runtime's core has no RTTI, and its objects reach code that has.
  add_compile_options(-fno-sanitize=vptr)
endif()
if(FERRULE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Python has to preload the sanitizers' library, and the commands that it starts must then use the same one.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-shared-libasan LINKER:-rpath,${folder})
endif()
if(FERRULE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# One folder's worth of sources, which sees the project's private headers.
function(ferrule_component name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC ferrule_internal)
endfunction()

# A component of the runtime's core, which must also suit a microcontroller.
function(ferrule_core_component name)
  ferrule_component(${name} ${ARGN})
  ferrule_flags(flags -fno-exceptions -fno-rtti)
  target_compile_options(${name} PRIVATE ${flags})
  # Binding a library's function on its first use would take the loader's locks inside a call.
  target_compile_options(${name} PRIVATE $<$<PLATFORM_ID:Linux,Android>:-fno-plt>)
  target_compile_definitions(${name} PRIVATE NDEBUG)
endfunction()
