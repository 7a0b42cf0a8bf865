add_subdirectory(kernels)

add_executable(light_runner light_runner.cpp)
target_link_libraries(light_runner PRIVATE ferrule_internal ferrule::runners ferrule::compiler fmt::fmt)
target_compile_options(light_runner PRIVATE -O1)

# It chooses cores as Linux does.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(remote_call remote_call.cpp)
  target_link_libraries(remote_call PRIVATE ferrule_worker)
  target_compile_options(remote_call PRIVATE -O1)
endif()
