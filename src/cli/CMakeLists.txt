file(GLOB audio_sources CONFIGURE_DEPENDS audio/*.cpp)
add_library(ferrule_audio OBJECT ${audio_sources})
set_target_properties(ferrule_audio PROPERTIES UNITY_BUILD ON)
target_link_libraries(ferrule_audio PUBLIC ferrule_tools PkgConfig::SNDFILE)
target_compile_options(ferrule_audio PRIVATE -O1)

add_executable(ferrule_command
  arguments.cpp array_files.cpp delegates.cpp expect.cpp flag_reader.cpp flag_values.cpp handover.cpp main.cpp
  npy.cpp bench_runner.cpp serve_verb.cpp verbs.cpp worker_verb.cpp)
set_target_properties(ferrule_command PROPERTIES OUTPUT_NAME ferrule UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_include_directories(ferrule_command SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(ferrule_command PRIVATE ferrule_audio ferrule_serve ferrule_tools ferrule_worker PkgConfig::LIBZIP)
target_compile_options(ferrule_command PRIVATE -O1)
# They run once, and optimising their libraries' templates would take longer than all the rest.
set_source_files_properties(arguments.cpp handover.cpp PROPERTIES COMPILE_OPTIONS -O0)
