/* The board has 4 MB of each kind of memory. These sizes are those of a common microcontroller. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 1M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256K
}

ENTRY(reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text .text.*)
  } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  /* The stack comes first, so that an overflow faults where it would otherwise overwrite data. */
  .stack (NOLOAD) : {
    stack_bottom = .;
    . += 32K;
    stack_top = .;
  } > RAM
  .data : ALIGN(4) {
    data_begin = .;
    *(.data .data.*)
    data_end = ALIGN(4);
  } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) {
    bss_begin = .;
    *(.bss .bss.* COMMON)
    bss_end = ALIGN(4);
  } > RAM

  .init_array : { KEEP(*(.init_array*)) } > FLASH
  ASSERT(SIZEOF(.init_array) == 0, "startup.c runs no static constructors")
}
