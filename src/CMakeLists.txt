set(generated ${PROJECT_BINARY_DIR}/generated)
set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/format/kernels.fbs ${CMAKE_CURRENT_SOURCE_DIR}/format/program.fbs)
set(schema_headers ${generated}/format/kernels_generated.h ${generated}/format/program_generated.h)
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api -o ${generated}/format ${schemas}
  DEPENDS ${schemas})
add_custom_target(ferrule_schemas DEPENDS ${schema_headers})

add_library(ferrule_internal INTERFACE)
add_dependencies(ferrule_internal ferrule_schemas)
target_include_directories(ferrule_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ferrule_internal SYSTEM INTERFACE ${generated} ${FLATBUFFERS_INCLUDE_DIR}
                           ${HIGHWAY_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(ferrule_internal INTERFACE FERRULE_VERSION="${PROJECT_VERSION}")

# ---- ferrule::runtime ----

if(CMAKE_SYSTEM_NAME STREQUAL "Generic")
  set(platform bare_metal)
  set(platform_sources platform/bare_metal/system.cpp)
  target_compile_definitions(ferrule_internal INTERFACE FERRULE_BARE_METAL)
elseif(WIN32)
  set(platform windows)
  set(platform_sources platform/windows/system.cpp)
  set(platform_libraries synchronization ws2_32)
else()
  set(platform posix)
  set(platform_sources platform/posix/system.cpp platform/posix/machine.cpp)
  find_package(Threads REQUIRED GLOBAL)
  set(platform_libraries Threads::Threads m)
endif()

ferrule_core_component(ferrule_base
  base/dtype.cpp base/memory.cpp base/meter.cpp base/status.cpp base/strided_copy.cpp base/text.cpp
  base/user_limits.cpp
  format/file.cpp format/header.cpp format/placement.cpp format/structure.cpp
  ${platform_sources} platform/thread_pool.cpp)
add_subdirectory(backends/cpu/run)
add_subdirectory(backends/remote/run)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
ferrule_core_component(ferrule_instances ${sources})
# An object of its own, which the linker leaves out of a program that does not use it.
file(GLOB sources CONFIGURE_DEPENDS runtime/adapter/*.cpp)
ferrule_core_component(ferrule_adapter ${sources})
# Likewise, one each for users' kernels and for nested programs.
file(GLOB sources CONFIGURE_DEPENDS runtime/calls/*.cpp)
ferrule_core_component(ferrule_calls ${sources})
set_source_files_properties(platform/windows/system.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(ferrule_base ferrule_instances ferrule_adapter PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)

add_library(ferrule_runtime STATIC $<TARGET_OBJECTS:ferrule_base> $<TARGET_OBJECTS:ferrule_instances>
            $<TARGET_OBJECTS:ferrule_adapter> $<TARGET_OBJECTS:ferrule_remote> $<TARGET_OBJECTS:ferrule_cpu_kernels>
            $<TARGET_OBJECTS:ferrule_calls>)
add_library(ferrule::runtime ALIAS ferrule_runtime)
add_library(ferrule::runtime_static ALIAS ferrule_runtime)
target_include_directories(ferrule_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ferrule_runtime PUBLIC ${platform_libraries})

# Seeing the whole core, the linker drops the paths for threads, pages and files, and merges equal functions. The
# objects also hold ordinary code, for tools that know nothing of this.
if(platform STREQUAL "bare_metal" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  foreach(part ferrule_base ferrule_instances ferrule_remote)
    target_compile_options(${part} PRIVATE -flto -ffat-lto-objects)
  endforeach()
  target_link_options(ferrule_runtime INTERFACE -flto -flto-partition=one)
endif()

# ---- ferrule::backends ----

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Generic")
  add_library(ferrule_backends STATIC backends/builtin.cpp)
  add_library(ferrule::backends ALIAS ferrule_backends)
  target_link_libraries(ferrule_backends PUBLIC ferrule::runtime PRIVATE ferrule_internal)
  add_subdirectory(backends/xnnpack)
  add_subdirectory(backends/vulkan/run)
endif()

# ---- ferrule::runners ----

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Generic")
  add_subdirectory(runners)
endif()

# ---- ferrule::backend_api ----

# For a backend outside the tree: runtime/backend.h, and with the compiler, compile/backend.h and ir/.
add_library(ferrule_backend_api INTERFACE)
add_library(ferrule::backend_api ALIAS ferrule_backend_api)
target_include_directories(ferrule_backend_api INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(ferrule_backend_api INTERFACE cxx_std_20)
target_link_libraries(ferrule_backend_api INTERFACE ferrule::runtime)

if(FERRULE_RUNTIME_ONLY)
  return()
endif()

# ---- ferrule::compiler ----

add_library(ferrule_compiler STATIC)
add_library(ferrule::compiler ALIAS ferrule_compiler)
target_compile_features(ferrule_compiler PUBLIC cxx_std_20)
target_link_libraries(ferrule_compiler PUBLIC ferrule::runtime ferrule::backends PRIVATE fmt::fmt)
# The IR's headers include fmt's. Only code that calls it needs the library, which the compiler brings.
target_include_directories(ferrule_backend_api SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

# A folder's sources are compiled together: most of each one's time would go to the same headers.
function(ferrule_compiler_component name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  ferrule_component(${name} ${sources})
  target_link_libraries(${name} PUBLIC fmt::fmt)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  target_sources(ferrule_compiler PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

ferrule_compiler_component(ferrule_ir ir ir/ops)
ferrule_compiler_component(ferrule_import import import/common)
ferrule_compiler_component(ferrule_onnx import/onnx import/onnx/ops)
set_target_properties(ferrule_onnx PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
ferrule_compiler_component(ferrule_aten import/aten)

# Each family of operators stands alone. They only build graphs, so their speed matters little.
ferrule_compiler_component(ferrule_aten_ops import/aten/ops)
set_target_properties(ferrule_aten_ops PROPERTIES UNITY_BUILD OFF)
target_compile_options(ferrule_aten_ops PRIVATE -O1)

set(executorch_schemas program data xnnpack)
list(TRANSFORM executorch_schemas REPLACE ".+" "${generated}/executorch/\\0_generated.h" OUTPUT_VARIABLE executorch_headers)
list(TRANSFORM executorch_schemas REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/executorch/\\0.fbs")
add_custom_command(
  OUTPUT ${executorch_headers}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums -o ${generated}/executorch ${executorch_schemas}
  DEPENDS ${executorch_schemas})
add_custom_target(ferrule_executorch_schemas DEPENDS ${executorch_headers})
ferrule_compiler_component(ferrule_pte executorch import/pte)
add_dependencies(ferrule_pte ferrule_executorch_schemas)
set_target_properties(ferrule_pte PROPERTIES UNITY_BUILD_BATCH_SIZE 9)
target_compile_options(ferrule_pte PRIVATE -O1)

ferrule_compiler_component(ferrule_builder builder)
target_compile_options(ferrule_builder PRIVATE -O1)

ferrule_compiler_component(ferrule_pt2 import/pt2)
target_include_directories(ferrule_pt2 SYSTEM PRIVATE ${JSON_INCLUDE_DIR})
target_compile_options(ferrule_pt2 PRIVATE -O1)
target_link_libraries(ferrule_pt2 PRIVATE ZLIB::ZLIB)
target_link_libraries(ferrule_compiler PRIVATE ZLIB::ZLIB)

ferrule_compiler_component(ferrule_options options)
target_include_directories(ferrule_options SYSTEM PRIVATE ${JSON_INCLUDE_DIR})
# It runs once, and optimising the JSON library's templates would take long.
target_compile_options(ferrule_options PRIVATE -O1)
ferrule_compiler_component(ferrule_passes passes)
ferrule_compiler_component(ferrule_custom custom)
target_compile_options(ferrule_custom PRIVATE -O1)
ferrule_compiler_component(ferrule_stream stream)
ferrule_compiler_component(ferrule_batching batching)
ferrule_compiler_component(ferrule_partition partition)
ferrule_compiler_component(ferrule_compile compile)
target_sources(ferrule_compile PRIVATE platform/posix/replacement.cpp)
set_source_files_properties(platform/posix/replacement.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ferrule_compiler_component(ferrule_export export)
target_compile_options(ferrule_export PRIVATE -O1)
ferrule_compiler_component(ferrule_pte_export export/pte)
add_dependencies(ferrule_pte_export ferrule_executorch_schemas)
target_compile_options(ferrule_pte_export PRIVATE -O1)
ferrule_compiler_component(ferrule_xnnpack_export export/xnnpack)
add_dependencies(ferrule_xnnpack_export ferrule_executorch_schemas)
target_compile_options(ferrule_xnnpack_export PRIVATE -O1)
ferrule_compiler_component(ferrule_edge export/aten export/aten/ops)
set_target_properties(ferrule_edge PROPERTIES UNITY_BUILD_BATCH_SIZE 6)
target_compile_options(ferrule_edge PRIVATE -O1)
ferrule_compiler_component(ferrule_coreml export/coreml export/coreml/ops)
set_target_properties(ferrule_coreml PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_compile_options(ferrule_coreml PRIVATE -O1)
ferrule_compiler_component(ferrule_cpu_compile backends/cpu/compile)
ferrule_compiler_component(ferrule_xnnpack_compile backends/xnnpack/compile)
target_compile_options(ferrule_xnnpack_compile PRIVATE -O1)
ferrule_compiler_component(ferrule_remote_compile backends/remote/compile)
ferrule_compiler_component(ferrule_vulkan_compile backends/vulkan/compile)
