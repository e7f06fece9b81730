#include "fuzz/support/pieces.h"

#include "base/reader.h"

enum { PREFIX_SIZE = sizeof(int32_t) };

void piece_write(struct writer *writer, struct bytes piece) {
    write_int32(writer, (int32_t)piece.size);
    write_bytes(writer, piece);
}

bool piece_next(struct bytes *rest, struct bytes *piece) {
    struct reader reader = reader_make(*rest);
    *piece = read_bytes(&reader, (uint32_t)read_int32(&reader));
    if (!reader.failed) *rest = bytes_make(reader.next, reader.remaining);
    return !reader.failed;
}

/* With its size in front. Empty if there is none. */
static struct bytes pick_piece(struct workshop *workshop, struct bytes input) {
    struct bytes chosen = bytes_make(input.data, 0), piece;
    for (size_t seen = 1; piece_next(&input, &piece); seen++)
        if (one_in(workshop, seen))
            chosen = bytes_make(piece.data - PREFIX_SIZE, piece.size + PREFIX_SIZE);
    return chosen;
}

struct bytes cross_pieces(struct workshop *workshop, struct bytes first, struct bytes second) {
    struct bytes neighbour = pick_piece(workshop, first);
    struct bytes gap = bytes_make(neighbour.data + (one_in(workshop, 3) ? 0 : neighbour.size), 0);
    return workshop_replace(workshop, first, gap, pick_piece(workshop, second));
}

struct bytes mutate_pieces(struct workshop *workshop, struct bytes input, mutate_fn *mutate_piece) {
    struct bytes chosen = pick_piece(workshop, input);
    if (chosen.size == 0 || one_in(workshop, 50)) return mutate_raw(workshop, input);
    if (one_in(workshop, 20)) return cross_pieces(workshop, input, input);

    struct writer writer = {.env = workshop->env};
    if (chosen.size == input.size || !one_in(workshop, 12))
        piece_write(&writer, mutate_piece(workshop, bytes_skip(chosen, PREFIX_SIZE)));
    return workshop_replace(workshop, input, chosen, workshop_take(workshop, &writer));
}
