# ferrule::vulkan, if what it is built from is installed. It does not link to Vulkan's loader.

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include)
find_path(VOLK_SOURCE_DIR volk.c HINTS ENV VULKAN_SDK PATH_SUFFIXES include include/volk)
find_program(GLSLANG NAMES glslangValidator glslang HINTS ENV VULKAN_SDK PATH_SUFFIXES bin)
if(NOT VULKAN_INCLUDE_DIR OR NOT VOLK_SOURCE_DIR OR NOT GLSLANG)
  message(STATUS "The vulkan backend will not run: it needs libvulkan-dev, libvulkan-volk-dev and glslang-tools")
  return()
endif()

# Volk's variables are named as Vulkan's functions are. In a namespace they cannot clash with a host's own Vulkan.
set(private ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(name volk.h volk.c)
  file(READ ${VOLK_SOURCE_DIR}/${name} text)
  string(REPLACE "extern \"C\" {" "namespace ferrule::vulkan {" text "${text}")
  # It declares some of Windows' own functions there too.
  string(REPLACE "__declspec(dllimport)" "extern \"C\" __declspec(dllimport)" text "${text}")
  file(CONFIGURE OUTPUT ${private}/${name} CONTENT "@text@" @ONLY)
endforeach()

file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
file(GLOB shader_includes CONFIGURE_DEPENDS shaders/*.glsl)
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  add_custom_command(
    OUTPUT ${private}/${name}.spv.inc
    COMMAND ${GLSLANG} --quiet -V -x -o ${private}/${name}.spv.inc ${shader}
    DEPENDS ${shader} ${shader_includes})
  list(APPEND compiled_shaders ${private}/${name}.spv.inc)
endforeach()
add_custom_target(ferrule_shaders DEPENDS ${compiled_shaders})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_vulkan STATIC ${sources})
add_library(ferrule::vulkan ALIAS ferrule_vulkan)
add_dependencies(ferrule_vulkan ferrule_shaders)
target_include_directories(ferrule_vulkan SYSTEM PRIVATE ${private} ${VULKAN_INCLUDE_DIR})
target_link_libraries(ferrule_vulkan PUBLIC ferrule::runtime PRIVATE ferrule_internal ${CMAKE_DL_LIBS})
# The core has no RTTI for these classes' bases.
target_compile_options(ferrule_vulkan PRIVATE -O1 -fno-rtti)
set_target_properties(ferrule_vulkan PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)

target_link_libraries(ferrule_backends PUBLIC ferrule::vulkan)
target_compile_definitions(ferrule_backends PRIVATE FERRULE_HAS_VULKAN)
