/* Runs the programs that a host sends over the second serial port, and reports its use of RAM on the first.
 */
#include "board.h"
#include "ferrule/fixed_allocator.h"

static unsigned char memory[216 * 1024];
static ferrule_status status;

/* A product would start a watchdog here before each request, and stop it after. */
static void report_new_peaks(void* allocator, uint32_t patience_ms) {
  static size_t reported;
  if (patience_ms != 0) return;
  const size_t memory_peak = ferrule_fixed_allocator_peak(allocator);
  const size_t stack_peak = board_stack_peak();
  if (memory_peak + stack_peak == reported) return;
  reported = memory_peak + stack_peak;
  board_print("bytes of memory: ");
  board_print_number(memory_peak, 1);
  board_print("\nbytes of stack: ");
  board_print_number(stack_peak, 1);
  board_print("\n");
}

int main(void) {
  ferrule_allocator allocator = ferrule_fixed_allocator(memory, sizeof(memory));
  const ferrule_load_options load = {.struct_size = sizeof(load), .allocator = &allocator};
  const ferrule_worker_options options = {
      .struct_size = sizeof(options), .load = &load, .watch = report_new_peaks, .watch_context = &allocator};
  board_print("ready\n");
  ferrule_worker_serve(&board_line, &options, &status);
  board_print(status.message);
  return 1;
}
