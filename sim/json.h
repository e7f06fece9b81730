/* json.h: strings for JSON output. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"

/* With its quotes. It holds no "<", so it is safe inside an HTML script element too. */
void json_print_string(FILE *out, struct bytes text);
/* ,"key":"text" */
void json_print_member(FILE *out, const char *key, const char *text);
