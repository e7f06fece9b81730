#!/bin/sh
# A container's command. As in Apache Kafka's image, CLUSTER_ID formats an empty volume.
set -eu
if [ -n "${CLUSTER_ID-}" ]; then klamm format --cluster-id "$CLUSTER_ID" --ignore-formatted; fi
exec klamm serve "$@"
