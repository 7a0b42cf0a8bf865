# It is not given the private headers' libraries: runners use the runtime's public interface alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_runners STATIC ${sources})
add_library(ferrule::runners ALIAS ferrule_runners)
target_include_directories(ferrule_runners PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_features(ferrule_runners PUBLIC cxx_std_20)
target_link_libraries(ferrule_runners PUBLIC ferrule::runtime)
set_target_properties(ferrule_runners PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
