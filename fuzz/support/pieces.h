/* pieces.h: an input that is a series of things: frames, records or files.
 *
 *     | int32 size | piece | int32 size | piece | ... */
#pragma once

#include "fuzz/support/workshop.h"

void piece_write(struct writer *writer, struct bytes piece);
/* False, leaving `rest` as it is, if no whole piece is left. */
bool piece_next(struct bytes *rest, struct bytes *piece);

/* Drops or repeats a piece, or mutates one and mends its size. Seldom, it breaks the series. */
struct bytes mutate_pieces(struct workshop *workshop, struct bytes input, mutate_fn *mutate_piece);
/* Puts a piece of the second among those of the first. */
struct bytes cross_pieces(struct workshop *workshop, struct bytes first, struct bytes second);
