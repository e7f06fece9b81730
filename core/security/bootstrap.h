/* bootstrap.h: the SCRAM passwords that a new cluster starts with. `klamm format --add-scram` puts
 * them in bootstrap.checkpoint, as Kafka's storage tool does, and the first controller copies them
 * into the metadata log. After that the file means nothing. */
#pragma once

#include "base/task.h"
#include "config/config.h"
#include "protocol/messages/security_records.h"

struct credential_array {
    ARRAY_FIELDS(struct user_scram_credential_record);
};

/* Reads MECHANISM=[name=N,password=P], or with salt=, saltedpassword= (both base64) and
 * iterations=. NULL, or else a clause that quotes none of it. */
const char *bootstrap_parse(struct task *task, struct bytes text, struct arena *arena,
                            struct user_scram_credential_record *credential);

/* Each logs why it returns false. The first leaves a file that exists as it is, and the second
 * takes a missing one as empty. */
bool bootstrap_write(struct task *task, const struct config *config,
                     const struct credential_array *credentials);
bool bootstrap_read(struct task *task, const struct config *config, struct arena *arena,
                    struct credential_array *credentials);
