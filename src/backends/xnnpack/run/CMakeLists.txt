find_path(XNNPACK_INCLUDE_DIR xnnpack.h)
find_library(XNNPACK_LIBRARY XNNPACK)
find_library(PTHREADPOOL_LIBRARY pthreadpool)
if(NOT XNNPACK_INCLUDE_DIR OR NOT XNNPACK_LIBRARY OR NOT PTHREADPOOL_LIBRARY)
  message(STATUS "The xnnpack backend is left out: it needs libxnnpack-dev and libpthreadpool-dev")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_xnnpack STATIC ${sources})
add_library(ferrule::xnnpack ALIAS ferrule_xnnpack)
set_target_properties(ferrule_xnnpack PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
target_include_directories(ferrule_xnnpack SYSTEM PRIVATE ${XNNPACK_INCLUDE_DIR})
target_link_libraries(ferrule_xnnpack PUBLIC ferrule::runtime
                      PRIVATE ferrule_internal ${XNNPACK_LIBRARY} ${PTHREADPOOL_LIBRARY})

target_link_libraries(ferrule_backends PUBLIC ferrule::xnnpack)
target_compile_definitions(ferrule_backends PRIVATE FERRULE_HAS_XNNPACK)
