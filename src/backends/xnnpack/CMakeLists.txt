# The blob's schema, which both halves need, and the run half, if the library is there.

set(header ${generated}/format/xnnpack_generated.h)
add_custom_command(
  OUTPUT ${header}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api -I ${PROJECT_SOURCE_DIR}/src/format
          -o ${generated}/format ${CMAKE_CURRENT_SOURCE_DIR}/xnnpack.fbs
  DEPENDS xnnpack.fbs ${schemas})
add_custom_target(ferrule_xnnpack_schema DEPENDS ${header})
add_dependencies(ferrule_schemas ferrule_xnnpack_schema)

option(FERRULE_XNNPACK "Build the xnnpack backend's run half, if XNNPACK is installed" ON)
if(FERRULE_XNNPACK)
  add_subdirectory(run)
endif()
