# Each library comes from the system if it is there, and otherwise from the release that Debian 12 has.

include(FetchContent)

function(ferrule_download name repository tag)
  message(STATUS "${name} is not installed: downloading ${repository} ${tag}")
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
                       ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Sets `variable` to the folder in which `header` is found, for a library of which only headers are used.
function(ferrule_headers variable header name repository tag folder)
  find_path(${variable} ${header})
  if(NOT ${variable})
    # A folder with no CMakeLists.txt keeps the library's own build out of ours.
    ferrule_download(${name} ${repository} ${tag} SOURCE_SUBDIR headers-only)
    set(${variable} ${${name}_SOURCE_DIR}/${folder} PARENT_SCOPE)
  endif()
endfunction()

function(ferrule_require found what package)
  if(NOT ${found})
    message(FATAL_ERROR "${what} is missing. On Debian or Ubuntu, install ${package} or run `make setup`.")
  endif()
endfunction()

ferrule_headers(HIGHWAY_INCLUDE_DIR hwy/highway.h highway google/highway 1.0.3 .)
ferrule_headers(XXHASH_INCLUDE_DIR xxhash.h xxhash Cyan4973/xxHash v0.8.1 .)

# FlatBuffers must be installed, since flatc has to match its headers.
find_program(FLATC flatc)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
ferrule_require(FLATC "FlatBuffers' compiler" flatbuffers-compiler)
ferrule_require(FLATBUFFERS_INCLUDE_DIR FlatBuffers libflatbuffers-dev)

if(FERRULE_RUNTIME_ONLY)
  return()
endif()

find_package(fmt QUIET GLOBAL)
if(NOT fmt_FOUND)
  ferrule_download(fmt fmtlib/fmt 9.1.0)
endif()

ferrule_headers(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp protozero mapbox/protozero v1.7.1 include)
ferrule_headers(JSON_INCLUDE_DIR nlohmann/json.hpp json nlohmann/json v3.11.2 include)
ferrule_headers(CLI11_INCLUDE_DIR CLI/CLI.hpp cli11 CLIUtils/CLI11 v2.1.2 include)

# libzip must be installed, since it has dependencies of its own. Debian's CMake files for it name programs that
# its package lacks.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP QUIET IMPORTED_TARGET libzip)
ferrule_require(LIBZIP_FOUND libzip libzip-dev)
find_package(ZLIB QUIET GLOBAL)
ferrule_require(ZLIB_FOUND zlib zlib1g-dev)
pkg_check_modules(SNDFILE QUIET IMPORTED_TARGET sndfile)
ferrule_require(SNDFILE_FOUND libsndfile libsndfile1-dev)

# The server derives from two of cpp-httplib's classes, whose protected parts change between its releases.
add_library(ferrule_httplib INTERFACE)
pkg_check_modules(HTTPLIB QUIET IMPORTED_TARGET cpp-httplib=0.11.4)
if(HTTPLIB_FOUND)
  target_link_libraries(ferrule_httplib INTERFACE PkgConfig::HTTPLIB)
else()
  ferrule_download(httplib yhirose/cpp-httplib v0.11.4 SOURCE_SUBDIR headers-only)
  target_include_directories(ferrule_httplib SYSTEM INTERFACE ${httplib_SOURCE_DIR})
  target_compile_definitions(ferrule_httplib INTERFACE CPPHTTPLIB_ZLIB_SUPPORT)
  target_link_libraries(ferrule_httplib INTERFACE ZLIB::ZLIB)
endif()
