/* interrupt.h: lets a long command end in good order on SIGINT or SIGTERM. */
#pragma once

#include <stdbool.h>

/* From now on such a signal is only noted, and breaks off a blocking call. */
void interrupt_watch(void);
bool interrupt_has_come(void);
/* For a worker, which its parent ends. */
void interrupt_ignore(void);
