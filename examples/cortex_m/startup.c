/* From reset to main, on any Cortex-M. The names that are declared extern come from the linker script. */
#include "board.h"

extern uint32_t stack_bottom[], stack_top[], data_begin[], data_end[], data_in_flash[], bss_begin[],
    bss_end[];

int main(void);

static const uint32_t kUnusedStack = 0xC5C5C5C5;

void reset(void) {
#ifdef __ARM_FP
  *(volatile uint32_t*)0xE000ED88 |= 0xFU << 20; /* turns on the floating-point unit */
  __asm__ volatile("dsb\n isb" ::: "memory");
#endif
  const uint32_t* initial = data_in_flash;
  for (uint32_t* word = data_begin; word < data_end; ++word) *word = *initial++;
  for (uint32_t* word = bss_begin; word < bss_end; ++word) *word = 0;
  uint32_t* in_use = NULL;
  __asm__ volatile("mov %0, sp" : "=r"(in_use));
  for (volatile uint32_t* word = stack_bottom; word < in_use; ++word) *word = kUnusedStack;

  board_init();
  main();
  board_restart();
}

size_t board_stack_peak(void) {
  const uint32_t* word = stack_bottom;
  while (*word == kUnusedStack) ++word;
  return (uintptr_t)stack_top - (uintptr_t)word;
}

__attribute__((used)) static void report_fault(void) {
  board_print("error: the processor faulted\n");
  board_restart();
}

/* The fault may be the stack's overflow, so the report gets a fresh one. */
__attribute__((naked)) static void on_fault(void) { __asm__("ldr sp, =stack_top\n b report_fault"); }

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*reset)(void);
  void (*exceptions[13])(void);
  void (*tick)(void);
  void (*interrupts[3])(void);
} vectors = {stack_top, reset, {on_fault, on_fault}, board_on_tick, {[2] = board_on_byte}};
