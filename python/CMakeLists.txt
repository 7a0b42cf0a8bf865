find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(ferrule_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(ferrule_python PRIVATE ferrule_tools ferrule_worker Python::NumPy)
# Other extensions in the process may bring their own copies of the libraries that these use.
target_link_options(ferrule_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

# With this folder on PYTHONPATH, the package can be imported from the build tree.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ferrule)
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule ferrule/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${module} ${package}/${module} SYMBOLIC)
endforeach()

# Puts a target in the wheel, with the shared libraries that it needs and that a system may lack.
function(ferrule_bundle target destination library_destination relative_library_path)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${relative_library_path}")
  # RPATH, unlike RUNPATH, also finds the libraries that those libraries need.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
  install(TARGETS ${target} RUNTIME_DEPENDENCY_SET ${target}_libraries DESTINATION ${destination} COMPONENT wheel)
  install(RUNTIME_DEPENDENCY_SET ${target}_libraries DESTINATION ${library_destination} COMPONENT wheel
          PRE_EXCLUDE_REGEXES "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so" "^ld-linux" "^/usr/lib/.*dylib$")
endfunction()

if(SKBUILD)
  ferrule_bundle(ferrule_python ferrule ferrule/lib lib)
  ferrule_bundle(ferrule_command ${SKBUILD_SCRIPTS_DIR} ${SKBUILD_DATA_DIR}/lib/ferrule ../lib/ferrule)

  set(licences ${SKBUILD_METADATA_DIR}/licenses/bundled)
  ferrule_install_licences(${licences} wheel libbrotli-dev libbz2-1.0 libcpp-httplib-dev libcpuinfo0 libflac-dev
                           libmp3lame0 libmpg123-dev libogg-dev libopus-dev libpthreadpool-dev libsndfile1-dev libssl-dev
                           libvorbis-dev libxnnpack-dev libzip-dev)
  # Debian's texts only point to these.
  install(FILES /usr/share/common-licenses/LGPL-2 /usr/share/common-licenses/LGPL-2.1 DESTINATION ${licences}
          COMPONENT wheel OPTIONAL)
  file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} DESTINATION ${licences} RENAME nanobind.txt COMPONENT wheel)
endif()
