# From bytes to a request, and from tensors to a reply. It needs no socket or runner.
add_library(ferrule_protocol STATIC datatypes.cpp infer_request.cpp json_elements.cpp json_reader.cpp reply.cpp)
target_link_libraries(ferrule_protocol PUBLIC ferrule_tools)

# `ferrule serve`.
add_library(ferrule_serve STATIC
  connection.cpp http.cpp metadata.cpp metrics.cpp model.cpp model_files.cpp runner_choice.cpp sequences.cpp
  server.cpp service.cpp)
target_link_libraries(ferrule_serve PUBLIC ferrule_protocol ferrule_worker ferrule::runners PRIVATE ferrule_httplib)
target_compile_options(ferrule_serve PRIVATE -O1)
set_target_properties(ferrule_protocol ferrule_serve PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
