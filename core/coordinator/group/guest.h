/* guest.h: a consumer that speaks the classic protocol inside a consumer group, as during a
 * migration. The coordinator plays the group's leader: a guest's generation is its member epoch,
 * its JoinGroup reports what it owns, and its SyncGroup fetches what it has been assigned. */
#pragma once

#include "coordinator/group/embedded.h"
#include "coordinator/group/group.h"
#include "protocol/messages/leave_group.h"

/* The profile of a guest that says this of itself. Of its protocols, the first of a name counts. */
struct consumer_group_member_metadata_value
guest_profile(const struct embedded_subscription *subscription,
              const struct join_group_request_protocol_array *protocols, int32_t session_timeout_ms,
              struct arena *arena);

/* Each decides a call of its API. */
enum kafka_error guest_join(struct group *group, struct call *call);
enum kafka_error guest_sync(struct group *group, struct call *call);
enum kafka_error guest_heartbeat(struct group *group, struct call *call);
/* Marks any member, guest or not, for consumer_drop_leavers. */
enum kafka_error guest_leave(struct group *group, const struct leave_group_request_member *leaver);
