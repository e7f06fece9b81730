/* command.h: klamm-sim's command line. */
#pragma once

enum { EXIT_HELD = 0, EXIT_VIOLATION = 1, EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

/* Takes main's arguments, and returns one of the codes above. */
int command_main(int count, char *const *arguments);
