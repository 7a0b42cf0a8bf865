# A toolchain for the runtime alone, on a Cortex-M with no operating system.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CORTEX_M_FLAGS "-mcpu=cortex-m7 -mfloat-abi=hard" CACHE STRING "The processor and its floating-point unit")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORTEX_M_FLAGS)

set(CMAKE_C_FLAGS_INIT "${CORTEX_M_FLAGS} -mthumb -ffunction-sections -fdata-sections")
# Highway needs a 16-bit float type. Libraries of headers come from the host, after the target's own C library.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -mfp16-format=ieee -Wno-psabi -idirafter /usr/include")
set(CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)
set(CMAKE_INCLUDE_PATH /usr/include)
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=nano.specs -Wl,--gc-sections")
