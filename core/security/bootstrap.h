/* bootstrap.h: the feature levels and SCRAM passwords that a new cluster starts with. `klamm
 * format` puts them in bootstrap.checkpoint, as Kafka's storage tool does, and the first controller
 * copies them into the metadata log. After that the file means nothing. The latest releases of
 * Kafka put them in the metadata log's snapshot at offset 0 instead. */
#pragma once

#include "base/task.h"
#include "config/config.h"
#include "metadata/features.h"
#include "protocol/messages/security_records.h"

struct credential_array {
    ARRAY_FIELDS(struct user_scram_credential_record);
};

/* Reads MECHANISM=[name=N,password=P], or with salt=, saltedpassword= (both base64) and
 * iterations=. NULL, or else a clause that quotes none of it. */
const char *bootstrap_parse(struct task *task, struct bytes text, struct arena *arena,
                            struct user_scram_credential_record *credential);

/* `wishes` are like "group.version=0", and `release` is like "4.1" or NULL. What they leave open is
 * as in that release. NULL, or else a sentence in the arena. */
const char *bootstrap_choose_levels(const char *release, const char *const *wishes, size_t count,
                                    struct arena *arena, struct feature_levels *levels);

/* The caller frees it. */
struct image *bootstrap_image(struct env *env, struct feature_levels levels);

/* Each logs why it returns false. The first leaves a file that exists as it is. The second gives
 * an image for the caller to free, or NULL if there is no file. */
bool bootstrap_write(struct task *task, const struct config *config, struct feature_levels levels,
                     const struct credential_array *credentials);
bool bootstrap_read(struct task *task, const struct config *config, struct image **first);
