// The calling thread's floating-point control word. Reading and setting it is no system call.
#pragma once

#include <cstdint>

namespace ferrule::platform {

/// Sets a mode for as long as it lives, and then puts back the one that it found.
class FloatMode {
 public:
#if defined(__SSE2__)
  static constexpr uint32_t kStandard = 0x1F80;
  static constexpr uint32_t kFlushing = kStandard | 0x8040;
  static uint32_t current() {
    uint32_t mode = 0;
    asm volatile("stmxcsr %0" : "=m"(mode));
    return mode;
  }
#else
  static constexpr uint32_t kStandard = 0;
  static constexpr uint32_t kFlushing = 1U << 24;
  static uint32_t current() {
    uintptr_t mode = 0;
#if defined(__aarch64__)
    asm volatile("mrs %0, fpcr" : "=r"(mode));
#elif defined(__ARM_FP)
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
#endif
    return static_cast<uint32_t>(mode);
  }
#endif

  explicit FloatMode(uint32_t mode) : before_(current()) { set(mode); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { set(before_); }

 private:
  static void set([[maybe_unused]] uint32_t mode) {
#if defined(__SSE2__)
    asm volatile("ldmxcsr %0" : : "m"(mode) : "memory");
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode}) : "memory");
#elif defined(__ARM_FP)
    asm volatile("vmsr fpscr, %0" : : "r"(mode) : "memory");
#endif
  }

  uint32_t before_;
};

}  // namespace ferrule::platform
