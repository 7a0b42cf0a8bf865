find_package(benchmark REQUIRED)

# The limits are compiled for the same instruction sets as the kernels.
add_library(kernel_limits OBJECT peak.cpp)
target_compile_definitions(kernel_limits PUBLIC $<TARGET_PROPERTY:ferrule_cpu_kernels,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_options(kernel_limits PUBLIC $<TARGET_PROPERTY:ferrule_cpu_kernels,INTERFACE_COMPILE_OPTIONS>)
target_include_directories(kernel_limits PUBLIC ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(kernel_limits PUBLIC ferrule_internal ferrule::runtime benchmark::benchmark)

add_executable(kernel_bench products.cpp timed_step.cpp)
target_link_libraries(kernel_bench PRIVATE kernel_limits)

add_executable(machine_limits machine_limits.cpp)
target_link_libraries(machine_limits PRIVATE kernel_limits)
