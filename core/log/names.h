/* names.h: the names of partitions' directories, as Kafka has them: "topic-N", or for one that is
 * moving in, deleted or set aside, "topic-N.<32 hex digits>" and "-future", "-delete" or "-stray".
 */
#pragma once

#include "base/fs.h"
#include "log/log.h"
#include "log/volume.h"

struct path partition_name(const char *topic, int32_t partition);
/* `topic` is a view into `name`. */
bool partition_name_parse(const char *name, struct bytes *topic, int32_t *partition);
bool name_has_suffix(const char *name, const char *suffix);

/* A fresh path of the second kind on the volume, with the topic cut to fit. */
struct path tagged_path(const struct volume *volume, const struct log *log, const char *suffix);
/* Whether that leaves a future log's topic whole. */
bool future_name_fits(struct bytes topic, int32_t partition);
/* Gives the "topic-N" of a future log. */
bool future_name_parse(const char *name, struct path *plain);
