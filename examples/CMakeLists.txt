add_executable(example_c run.c)
target_link_libraries(example_c PRIVATE ferrule::runtime)

add_executable(example_cpp stream.cpp)
target_link_libraries(example_cpp PRIVATE ferrule::compiler ferrule::runtime)

add_executable(example_audio_callback audio_callback.cpp)
target_link_libraries(example_audio_callback PRIVATE ferrule::runtime)

add_subdirectory(own_backend)
add_subdirectory(own_operator)
