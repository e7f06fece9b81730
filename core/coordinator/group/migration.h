/* migration.h: turns a group that has members from one kind into the other, in one batch. Members
 * keep their ids and partitions, and generations carry on as epochs. The group may be freed and
 * made again, so after a conversion look it up. */
#pragma once

#include "coordinator/group/group.h"

/* Makes a classic group of consumers a consumer group of guests. */
enum kafka_error migration_upgrade(struct group *group, struct call *call);

/* These two say whether they made the group a classic one. */

/* If only guests would remain once the marked members have left. A rebalance follows. */
bool migration_downgrade(struct group *group, struct bytes cause);
/* If there are only guests, and none has anything left to do. */
bool migration_downgrade_at_rest(struct group *group);
