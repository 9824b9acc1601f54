/* A tenth of the binary, and of no use in it: a panic aborts, and there are no symbols for a backtrace. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
