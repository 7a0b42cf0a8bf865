# `ferrule worker`: the processes and sockets around the core's loop.
add_library(ferrule_worker STATIC client_process.cpp listener.cpp local_worker.cpp server.cpp)
target_link_libraries(ferrule_worker PUBLIC ferrule_tools)
target_compile_options(ferrule_worker PRIVATE -O1)
set_target_properties(ferrule_worker PROPERTIES UNITY_BUILD ON)
# The Python package links this one alone.
set_source_files_properties(local_worker.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
