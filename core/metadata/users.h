/* users.h: the SCRAM credentials of the image. They prove a password, but do not reveal it. */
#pragma once

#include "metadata/image.h"
#include "protocol/messages/security_records.h"

/* The protocol's numbers for SCRAM, and one of ours for PLAIN. */
enum mechanism { MECHANISM_PLAIN, MECHANISM_SCRAM_256, MECHANISM_SCRAM_512, MECHANISM_COUNT };

static inline bool mechanism_is_scram(int number) {
    return number == MECHANISM_SCRAM_256 || number == MECHANISM_SCRAM_512;
}

/* A user has at least one credential. */
struct image_user {
    struct image_credential {
        struct user_scram_credential_record record; /* Its `mechanism` is 0 if there is none. */
        struct arena arena;
    } credentials[MECHANISM_COUNT];
};

/* NULL if there is none. Any number is safe as the mechanism. */
const struct user_scram_credential_record *image_credential(const struct image *image,
                                                            struct bytes user, int mechanism);
