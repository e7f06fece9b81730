/* readers.h: reading back what writers had acknowledged, with one link for each partition. */
#ifndef KLAMM_LOAD_READERS_H
#define KLAMM_LOAD_READERS_H

#include "meter.h"
#include "produce.h"

/* Times reading the topic over and over, and checks the offset and length of each batch. */
void readers_circle(struct writers *writers, struct meter *meter);

/* Reads the topic once. It must hold, byte for byte, each acknowledged batch at the offset that
 * the broker gave it, and nothing else. With --retention it may lack those below its start. */
void readers_verify(struct writers *writers, struct meter *meter);

#endif
