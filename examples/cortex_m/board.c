/* The serial ports and the clock of Arm's MPS2 board with the AN500 image, a Cortex-M7. */
#include "board.h"

enum { kClockHz = 25000000, kBaud = 115200 };

typedef struct {
  uint32_t data, state, control, clear_interrupt, baud_divider;
} Uart;
enum { kSendFull = 1, kReceiveFull = 2 };
enum { kEnableSend = 1, kEnableReceive = 2, kEnableReceiveInterrupt = 8 };
enum { kReceiveInterrupt = 2, kLineInterruptNumber = 2 };

typedef struct {
  uint32_t control, reload, value;
} SysTick;
enum { kTickOnProcessorClockWithInterrupt = 7, kRequestReset = 0x05FA0004 };

static volatile Uart* const console = (volatile Uart*)0x40004000;
static volatile Uart* const line = (volatile Uart*)0x40005000;
static volatile SysTick* const ticker = (volatile SysTick*)0xE000E010;
static volatile uint32_t* const enable_interrupts = (volatile uint32_t*)0xE000E100;
static volatile uint32_t* const reset_control = (volatile uint32_t*)0xE000ED0C;

static volatile uint32_t milliseconds;

void board_init(void) {
  console->baud_divider = kClockHz / kBaud;
  console->control = kEnableSend;
  line->baud_divider = kClockHz / kBaud;
  line->control = kEnableSend | kEnableReceive | kEnableReceiveInterrupt;
  *enable_interrupts = 1U << kLineInterruptNumber;
  ticker->reload = kClockHz / 1000 - 1;
  ticker->value = 0;
  ticker->control = kTickOnProcessorClockWithInterrupt;
}

void board_on_tick(void) { ++milliseconds; }

/* It only wakes the processor. The port holds one byte, so a real line needs flow control or a queue here. */
void board_on_byte(void) { line->clear_interrupt = kReceiveInterrupt; }

void board_restart(void) {
  while (console->state & kSendFull) continue;
  *reset_control = kRequestReset;
  for (;;) __asm__ volatile("wfi");
}

void board_print(const char* text) {
  for (; *text != '\0'; ++text) {
    while (console->state & kSendFull) continue;
    console->data = (uint8_t)*text;
  }
}

/* The C library's printf would link its heap. */
void board_print_number(uint64_t number, int least_digits) {
  if (number >= 10 || least_digits > 1) board_print_number(number / 10, least_digits - 1);
  const char digit[] = {(char)('0' + number % 10), '\0'};
  board_print(digit);
}

static uint32_t now_ms(void* context) {
  (void)context;
  return milliseconds;
}

static ptrdiff_t send(void* context, const void* data, size_t bytes, uint32_t timeout_ms) {
  for (const uint32_t start = now_ms(context); line->state & kSendFull;) {
    if (now_ms(context) - start >= timeout_ms) return 0;
  }
  size_t sent = 0;
  while (sent < bytes && !(line->state & kSendFull)) line->data = ((const uint8_t*)data)[sent++];
  return (ptrdiff_t)sent;
}

/* With interrupts masked, one that comes between the test and the sleep still ends the sleep. */
static void sleep_unless_a_byte_waits(void) {
  __asm__ volatile("cpsid i" ::: "memory");
  if (!(line->state & kReceiveFull)) __asm__ volatile("wfi");
  __asm__ volatile("cpsie i" ::: "memory");
}

static ptrdiff_t receive(void* context, void* data, size_t bytes, uint32_t timeout_ms) {
  for (const uint32_t start = now_ms(context); !(line->state & kReceiveFull); sleep_unless_a_byte_waits()) {
    if (now_ms(context) - start >= timeout_ms) return 0;
  }
  size_t received = 0;
  while (received < bytes && (line->state & kReceiveFull)) ((uint8_t*)data)[received++] = (uint8_t)line->data;
  return (ptrdiff_t)received;
}

const ferrule_transport board_line = {.send = send, .receive = receive, .now_ms = now_ms};
