# Not a unity build, so that the linker can take the client without the worker, or the worker alone.
ferrule_core_component(ferrule_remote client.cpp framing.cpp link.cpp protocol.cpp serve.cpp
                       ${PROJECT_SOURCE_DIR}/src/platform/${platform}/line.cpp)
if(NOT platform STREQUAL "bare_metal")
  target_sources(ferrule_remote PRIVATE ${PROJECT_SOURCE_DIR}/src/platform/address.cpp)
endif()
