add_subdirectory(kernels)

# It chooses cores as Linux does.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(remote_call remote_call.cpp)
  target_link_libraries(remote_call PRIVATE ferrule_worker)
  target_compile_options(remote_call PRIVATE -O1)
endif()
