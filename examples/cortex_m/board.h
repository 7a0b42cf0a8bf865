/* All that the examples need from the board. A port to another one rewrites board.c and the linker script. */
#ifndef BOARD_H_
#define BOARD_H_

#include "ferrule/remote.h"

/* Called by the startup code. */
void board_init(void);
void board_on_tick(void);
void board_on_byte(void);

/* qemu's -no-reboot turns this into an exit. */
_Noreturn void board_restart(void);

/* To the first serial port. */
void board_print(const char* text);
void board_print_number(uint64_t number, int least_digits);

/* The second serial port. */
extern const ferrule_transport board_line;

/* The most that the stack has held since the reset. */
size_t board_stack_peak(void);

#endif /* BOARD_H_ */
