# A toolchain for the runtime alone, on a Cortex-M7 with no operating system.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m7 -mthumb -mfloat-abi=hard -ffunction-sections -fdata-sections")
# Highway needs a 16-bit float type. Libraries of headers come from the host, after the target's own C library.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -mfp16-format=ieee -Wno-psabi -idirafter /usr/include")
set(CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)
set(CMAKE_INCLUDE_PATH /usr/include)
