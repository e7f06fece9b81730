"""The consumer group protocol of KIP-848."""

from .groups import LONG_MS, Member, await_coordinator, describe
from .registry import case

STATIC_LEAVE_EPOCH = -2


class Consumer:
    """Owns at once whatever it is assigned. The range assignor has only one right answer."""

    def __init__(self, peer, group, member_id, topic, instance=None):
        self.peer, self.group, self.id = peer, group, member_id
        self.topic, self.instance = topic, instance
        self.epoch, self.owned = 0, []

    def beat(self, label, **fields):
        request = {
            "groupId": self.group,
            "memberId": self.id,
            "memberEpoch": self.epoch,
            "instanceId": self.instance,
            "topicPartitions": self.owned,
        }
        reply = self.peer.ask(label, "ConsumerGroupHeartbeat", **request | fields)
        if reply.errorCode == 0:
            self.epoch = reply.memberEpoch
        if reply.assignment is not None:
            self.owned = reply.assignment.topicPartitions
        return reply

    def join(self, label, **fields):
        request = {
            "memberEpoch": 0,
            "rebalanceTimeoutMs": LONG_MS,
            "subscribedTopicNames": [self.topic.name],
            "serverAssignor": "range",
            "topicPartitions": [],
        }
        return self.beat(label, **request | fields)


def describe_consumers(peer, label, *groups, **fields):
    peer.ask(label, "ConsumerGroupDescribe", groupIds=groups, **fields)


@case("ConsumerGroupHeartbeat")
def consumer_refusals(peer):
    await_coordinator(peer)
    topic = peer.topic("t")
    consumer = Consumer(peer, peer.name("g"), "x", topic)
    owned = [{"topicId": topic.id, "partitions": [0]}]
    consumer.join("wrong broker", at=2)
    consumer.join("no group id", groupId="")
    consumer.join("empty instance id", instanceId="")
    consumer.join("empty rack", rackId="")
    consumer.join("no rebalance timeout", rebalanceTimeoutMs=-1)
    consumer.join("no subscription", subscribedTopicNames=None)
    consumer.join("already owns some", topicPartitions=owned)
    consumer.join("does not say what it owns", topicPartitions=None)
    consumer.join("unknown assignor", serverAssignor="other")
    for number in (1, -1, STATIC_LEAVE_EPOCH, -3):
        consumer.beat(f"epoch {number} in no group", memberEpoch=number)
    Consumer(peer, peer.name("h"), "", topic).join("no member id")

    consumer.join("join", serverAssignor="uniform")
    consumer.beat("unknown member", memberId="nobody")
    consumer.beat("unknown member leaves", memberId="nobody", memberEpoch=-1)
    consumer.beat("no member id later", memberId="")
    consumer.beat("future epoch", memberEpoch=9)
    consumer.beat("unknown instance", instanceId="none")


@case("ConsumerGroupHeartbeat")
def consumer_rebalance(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t", [1], [1], [1]), peer.name("g")
    first, second = (Consumer(peer, group, name, topic) for name in "xy")
    first.join("first joins")
    first.beat("acknowledges")
    first.beat("says nothing", topicPartitions=None)
    second.join("second joins")
    describe_consumers(peer, "reconciling", group)
    everything, before = first.owned, first.epoch
    first.beat("is told to revoke")
    first.beat("has not revoked yet", topicPartitions=everything)
    second.beat("still waits")
    first.beat("has revoked")
    first.beat("missed the reply", memberEpoch=before)
    first.beat("missed more", memberEpoch=before, topicPartitions=everything)
    second.beat("gets its share")
    describe_consumers(peer, "stable", group)

    growth = {"name": topic.name, "count": 4, "assignments": [{"brokerIds": [1]}]}
    peer.call("CreatePartitions", topics=[growth], timeoutMs=LONG_MS)
    second.beat("the topic has grown", until=lambda reply: reply.assignment is not None)
    first.beat("leaves", memberEpoch=-1)
    second.beat("takes over")
    second.beat("subscribes to nothing that exists", subscribedTopicNames=[peer.name("unknown")])
    second.beat("has revoked all")
    first.join("comes back")


@case("ConsumerGroupHeartbeat")
def consumer_static_members(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t"), peer.name("g")
    old, new = (Consumer(peer, group, name, topic, "one") for name in "xy")
    old.join("join")
    new.join("instance in use")
    new.beat("fenced", memberEpoch=old.epoch)
    old.beat("will be back", memberEpoch=STATIC_LEAVE_EPOCH)
    describe_consumers(peer, "away", group)
    new.join("is back")
    new.beat("leaves for good", memberEpoch=-1)
    describe_consumers(peer, "outcome", group)


@case()
def consumer_patterns(peer):
    def without_epoch(reply):
        """Kafka resolves a pattern in the background, which takes an epoch."""
        return reply | {"memberEpoch": reply.memberEpoch > 0}

    await_coordinator(peer)
    topic = peer.topic("wanted", [1], [1])
    peer.topic("unwanted")
    consumer = Consumer(peer, peer.name("g"), "x", topic)
    consumer.join("bad pattern", subscribedTopicNames=None, subscribedTopicRegex="[")
    consumer.join("not RE2", subscribedTopicNames=None, subscribedTopicRegex=r"(a)\1")
    consumer.join(
        "pattern",
        until=lambda reply: reply.assignment and reply.assignment.topicPartitions,
        view=without_epoch,
        subscribedTopicNames=None,
        subscribedTopicRegex=peer.name("w.*"),
    )


@case()
def consumer_migration(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t", [1], [1]), peer.name("g")
    classic = Member(peer, group, topics=[topic])
    classic.join("join")
    # Version 0 of a consumer's assignment, with no topics and no user data.
    nothing = [{"memberId": classic.id, "assignment": bytes(6) + b"\xff" * 4}]
    classic.sync("sync", assignments=nothing)
    # A member id that sorts after any that the broker makes.
    consumer = Consumer(peer, group, "~", topic)
    consumer.join("upgrades the group")
    describe(peer, "upgraded", group)
    describe_consumers(peer, "upgraded", group)
    classic.heartbeat("is told to rejoin")
    classic.join("rejoins")
    classic.sync("gets its share")
    classic.heartbeat("stable")
    consumer.beat("downgrades the group", memberEpoch=-1)
    describe_consumers(peer, "downgraded", group)
    classic.heartbeat("is told to rejoin")
    classic.join("leads again")

    Member(peer, peer.name("connect")).join("join", protocolType="connect")
    Consumer(peer, peer.name("connect"), "x", topic).join("not consumers")


@case("ConsumerGroupDescribe")
def consumer_group_describe(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t", [1], [1]), peer.name("g")
    consumer = Consumer(peer, group, "x", topic)
    consumer.join("join", rackId="rack-1", serverAssignor=None)
    Member(peer, peer.name("classic")).settle()
    describe_consumers(peer, "stable", group, includeAuthorizedOperations=True)
    describe_consumers(peer, "wrong broker", group, at=2)
    describe_consumers(peer, "good and bad", group, peer.name("classic"), peer.name("unknown"), "")
    describe_consumers(peer, "nothing")
    consumer.beat("leave", memberEpoch=-1)
    describe_consumers(peer, "empty", group)
