# The shared libraries, and what `cmake --install` puts where. Inside the tree every library is static.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ferrule)

# Compiles a target's sources once more, with their C functions exported.
function(ferrule_exporting_objects library)
  foreach(original ${ARGN})
    set(twin ${original}_exported)
    get_target_property(folder ${original} SOURCE_DIR)
    get_target_property(sources ${original} SOURCES)
    list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[a-z_]+[/.]")
    add_library(${twin} OBJECT ${sources})
    foreach(property COMPILE_OPTIONS UNITY_BUILD UNITY_BUILD_BATCH_SIZE)
      get_property(value TARGET ${original} PROPERTY ${property})
      set_property(TARGET ${twin} PROPERTY ${property} ${value})
    endforeach()
    target_include_directories(${twin} SYSTEM PRIVATE $<TARGET_PROPERTY:${original},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${twin} PRIVATE $<TARGET_PROPERTY:${original},COMPILE_DEFINITIONS> FERRULE_BUILDS_SHARED)
    add_dependencies(${twin} ${original})
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${twin}>)
  endforeach()
endfunction()

# Makes ferrule::NAME of the installed package, and its file for pkg-config.
function(ferrule_shared_library name description)
  set(library ferrule_${name}_shared)
  add_library(${library} SHARED ${ARGN})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME ferrule_${name} LINKER_LANGUAGE CXX
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                        INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  if(NOT name STREQUAL "runtime")
    target_link_libraries(${library} PUBLIC ferrule_runtime_shared)
    set(requires ferrule)
  endif()
  if(NOT WIN32 AND NOT APPLE)
    # The standard library's templates would be exported despite -fvisibility.
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    target_link_options(${library} PRIVATE LINKER:--version-script=${script} LINKER:--gc-sections)
    set_property(TARGET ${library} PROPERTY LINK_DEPENDS ${script})
  endif()
  install(TARGETS ${library} EXPORT ferrule INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  string(REGEX REPLACE "-runtime$" "" package ferrule-${name})
  ferrule_pkg_config(${package} "${description}" "${requires}" -lferrule_${name})
endfunction()

function(ferrule_pkg_config package description requires libraries)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
             OUTPUT_VARIABLE headers)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ferrule.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

ferrule_shared_library(runtime "Runs .fer files" $<TARGET_OBJECTS:ferrule_base> $<TARGET_OBJECTS:ferrule_cpu_kernels>)
ferrule_exporting_objects(ferrule_runtime_shared ferrule_instances ferrule_adapter ferrule_calls ferrule_remote)
target_link_libraries(ferrule_runtime_shared PRIVATE $<TARGET_PROPERTY:ferrule_runtime,LINK_LIBRARIES>)

set_target_properties(ferrule_runtime PROPERTIES EXPORT_NAME runtime_static OUTPUT_NAME ferrule_runtime_static)
install(TARGETS ferrule_runtime EXPORT ferrule INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set(system_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER system_libraries INCLUDE REGEX "^(stdc|c)\\+\\+$")
if(WIN32)
  list(APPEND system_libraries synchronization ws2_32)
else()
  list(APPEND system_libraries pthread m)
endif()
list(JOIN system_libraries " -l" system_libraries)
ferrule_pkg_config(ferrule-static "Runs .fer files, as a part of the caller's own binary" ""
                   "-lferrule_runtime_static -l${system_libraries}")

# These take the private helpers that they share with the runtime from its static library.
ferrule_shared_library(backends "Ferrule's XNNPACK, Vulkan and remote backends")
ferrule_exporting_objects(ferrule_backends_shared ferrule_backends)
foreach(backend ferrule_xnnpack ferrule_vulkan)
  if(TARGET ${backend})
    ferrule_exporting_objects(ferrule_backends_shared ${backend})
  endif()
endforeach()
target_link_libraries(ferrule_backends_shared PRIVATE $<BUILD_INTERFACE:ferrule_backends>)

# A DLL would need its C++ classes marked for export, and a caller with the same C++ library.
if(NOT WIN32)
  ferrule_shared_library(runners "Batches and packs requests to a .fer file" $<TARGET_OBJECTS:ferrule_runners>)
  target_compile_features(ferrule_runners_shared PUBLIC cxx_std_20)
  target_link_libraries(ferrule_runners_shared PRIVATE Threads::Threads)
endif()

if(NOT FERRULE_RUNTIME_ONLY)
  get_target_property(objects ferrule_compiler SOURCES)
  ferrule_shared_library(compiler "Compiles ONNX, .pt2 and .pte models to .fer files" ${objects})
  target_compile_features(ferrule_compiler_shared PUBLIC cxx_std_20)
  target_link_libraries(ferrule_compiler_shared PUBLIC ferrule_backends_shared
                        PRIVATE $<BUILD_INTERFACE:ferrule_runtime> fmt::fmt ZLIB::ZLIB)
  install(TARGETS ferrule_command)
endif()

install(DIRECTORY include/ferrule TYPE INCLUDE)
install(FILES LICENSE NOTICE.md TYPE DOC)
ferrule_install_licences(${CMAKE_INSTALL_DOCDIR}/licenses ferrule)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferrule-targets.cmake DESTINATION ${package})
write_basic_package_version_file(ferrule-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ferrule-config.cmake ${PROJECT_BINARY_DIR}/ferrule-config-version.cmake DESTINATION ${package})
