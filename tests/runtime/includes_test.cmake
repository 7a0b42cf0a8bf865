# Fails if a file in FOLDERS includes a header of the project from outside the runtime's core, or a library
# that only the compiler may use.
set(core "base/|format/|platform/|runtime/|backends/(cpu|remote)/run/|ferrule/(types|runtime|kernel|remote|block_adapter|fixed_allocator)\\.h")
# The runners may include only their own headers and the runtime's public ones.
if(PUBLIC_ONLY)
  set(core "runners/|ferrule/(runners|runtime|error)\\.hpp")
endif()
list(TRANSFORM FOLDERS APPEND "/*" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE files ${patterns})
if(NOT files)
  message(FATAL_ERROR "no files in ${FOLDERS}")
endif()
foreach(file ${files})
  file(STRINGS ${file} includes REGEX "^ *# *include *(\"|<(fmt|protozero|nlohmann|ferrule|ir|import|passes|compile|backends)/)")
  list(FILTER includes EXCLUDE REGEX "\"(${core})[^.]*(\\.h)?\"")
  if(includes)
    message(SEND_ERROR "${file} reaches outside the core: ${includes}")
  endif()
endforeach()
