file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ferrule_component(ferrule_import ${sources})
target_link_libraries(ferrule_import PUBLIC fmt::fmt)
# Most of each file's time would go to the same headers.
set_target_properties(ferrule_import PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
