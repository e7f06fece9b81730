/* java_string.h: what Java says of a string that came as UTF-8. It counts in UTF-16 code units, and
 * reads each malformed sequence as U+FFFD. */
#pragma once

#include "base/bytes.h"

int32_t java_string_hash(struct bytes text);
size_t java_string_length(struct bytes text);
/* Whether trim() would leave nothing. */
bool java_string_is_blank(struct bytes text);
