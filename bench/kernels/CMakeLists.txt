find_package(benchmark REQUIRED)

add_executable(kernel_bench peak.cpp products.cpp timed_step.cpp)
# The peak is compiled for the same instruction sets as the kernels.
target_compile_definitions(kernel_bench PRIVATE $<TARGET_PROPERTY:ferrule_cpu_kernels,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_options(kernel_bench PRIVATE $<TARGET_PROPERTY:ferrule_cpu_kernels,INTERFACE_COMPILE_OPTIONS>)
target_include_directories(kernel_bench PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(kernel_bench PRIVATE ferrule_internal ferrule::runtime benchmark::benchmark)
