file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ferrule_component(ferrule_import ${sources})
target_link_libraries(ferrule_import PUBLIC fmt::fmt)
