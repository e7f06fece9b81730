/* names.h: lists of names as sets. */
#pragma once

#include "protocol/codec.h"

/* Bytewise, a prefix first. */
int name_compare(struct bytes a, struct bytes b);
/* Sorts in place, and drops repeats. */
void names_sort(struct bytes_array *names);
/* These two take sorted lists. */
bool names_have(const struct bytes_array *names, struct bytes name);
bool names_equal(const struct bytes_array *a, const struct bytes_array *b);
