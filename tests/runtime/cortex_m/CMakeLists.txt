# The example firmware, and the other images that tests/python/backends/test_firmware.py examines.
cmake_minimum_required(VERSION 3.25)
project(firmware_tests LANGUAGES C CXX)

set(example ${CMAKE_CURRENT_SOURCE_DIR}/../../../examples/cortex_m)
add_subdirectory(${example} example)

add_image(every_kernel ${example}/worker.c)
target_link_libraries(every_kernel PRIVATE ferrule::runtime)

# The core and nothing else: no kernel, no board, and all that the functions in CORE_FUNCTIONS reach.
add_executable(core.elf)
ferrule_link_runtime(core.elf)
list(TRANSFORM CORE_FUNCTIONS PREPEND LINKER:--require-defined= OUTPUT_VARIABLE roots)
target_link_options(core.elf PRIVATE -nostartfiles LINKER:--entry=ferrule_worker_serve ${roots})

add_image(with_heap with_heap.cpp)
target_link_options(with_heap PRIVATE --specs=nosys.specs
                    LINKER:--defsym=end=bss_end,--defsym=__exidx_start=0,--defsym=__exidx_end=0)
