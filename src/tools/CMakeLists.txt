# What both the command and the Python package need.
add_library(ferrule_tools STATIC
  array.cpp backend_report.cpp benchmark.cpp call_times.cpp dataflow.cpp devices.cpp dot.cpp formula.cpp json.cpp
  needed_kernels.cpp option_fit.cpp port_names.cpp progress.cpp samples.cpp size_search.cpp state_suggestions.cpp
  summary.cpp summary_text.cpp wording.cpp
  runner_benchmark.cpp runner_kinds.cpp runner_requests.cpp)
target_link_libraries(ferrule_tools PUBLIC ferrule_internal ferrule::compiler ferrule::runners ferrule::runtime fmt::fmt)
target_include_directories(ferrule_tools SYSTEM PUBLIC ${JSON_INCLUDE_DIR})
# None of this is hot, and it compiles in half the time.
target_compile_options(ferrule_tools PRIVATE -O1)
set_target_properties(ferrule_tools PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
