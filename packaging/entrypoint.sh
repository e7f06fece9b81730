#!/bin/sh
# A container's command. As in Apache Kafka's image, CLUSTER_ID formats an empty volume.
set -eu
if [ -n "${CLUSTER_ID-}" ]; then
    # shellcheck disable=SC2086 # The options are several words.
    (set -f && klamm format --cluster-id "$CLUSTER_ID" --ignore-formatted ${KLAMM_FORMAT_OPTIONS-})
fi
exec klamm serve "$@"
