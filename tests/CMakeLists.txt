find_package(GTest REQUIRED)

set(format_files FERRULE_FORMAT_FILES="${CMAKE_CURRENT_SOURCE_DIR}/format1")

# A test program made of every source in the given folders.
function(ferrule_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM test_FOLDERS APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${test_FOLDERS})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Tests take longer to compile than to run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ferrule_internal ${test_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

ferrule_test(kernel_tests FOLDERS backends/cpu LIBRARIES ferrule::runtime)
ferrule_test(library_tests FOLDERS support ir compile custom runtime LIBRARIES ferrule::compiler fmt::fmt)
target_include_directories(library_tests SYSTEM PRIVATE ${JSON_INCLUDE_DIR})
target_compile_definitions(library_tests PRIVATE ${format_files}
                           FERRULE_EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}>)
# It defines functions of the C library, which other headers may declare differently.
set_source_files_properties(support/real_time.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS
                            -fvisibility=default COMPILE_DEFINITIONS $<$<BOOL:${FERRULE_SANITIZE}>:FERRULE_SANITIZED>)
set_target_properties(library_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)

ferrule_test(runner_tests FOLDERS runners LIBRARIES ferrule::runners ferrule::compiler)
set_target_properties(runner_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
if(FERRULE_SANITIZE_THREADS)
  # Only code that shares data between threads. The compiler and the kernels keep the release preset's flags, so
  # ccache already has their objects.
  foreach(part ferrule_base ferrule_instances ferrule_remote ferrule_runners runner_tests)
    target_compile_options(${part} PRIVATE -g1 -fsanitize=thread)
  endforeach()
  target_link_options(ferrule_runtime INTERFACE -fsanitize=thread)
endif()

function(ferrule_includes_test name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} "-DFOLDERS=${ARGN}" -P ${CMAKE_CURRENT_SOURCE_DIR}/runtime/includes_test.cmake)
endfunction()

ferrule_includes_test(core_includes_no_compiler_header base format platform runtime backends/cpu/run backends/remote/run)
ferrule_includes_test(a_compiler_header_would_be_noticed passes)
set_tests_properties(a_compiler_header_would_be_noticed PROPERTIES PASS_REGULAR_EXPRESSION "reaches +outside")

foreach(folder runners runtime)
  add_test(NAME ${folder}_and_private_headers COMMAND ${CMAKE_COMMAND} -DFOLDERS=${PROJECT_SOURCE_DIR}/src/${folder}
           -DPUBLIC_ONLY=ON -P ${CMAKE_CURRENT_SOURCE_DIR}/runtime/includes_test.cmake)
endforeach()
set_tests_properties(runtime_and_private_headers PROPERTIES PASS_REGULAR_EXPRESSION "reaches +outside")

add_subdirectory(fuzz)

if(TARGET ferrule_vulkan)
  add_library(vulkan_fault_layer MODULE backends/vulkan/fault_layer.cpp)
  target_include_directories(vulkan_fault_layer SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
  target_compile_options(vulkan_fault_layer PRIVATE -O0)
  # Tests set its variables.
  set_target_properties(vulkan_fault_layer PROPERTIES CXX_VISIBILITY_PRESET default)
endif()
