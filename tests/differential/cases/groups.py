"""The classic group protocol, and the APIs that find, list, describe and delete groups."""

import struct

from peer import Topic

from .registry import case
from .requests import OFFSETS_TOPIC, batch, metadata, produce, succeeded
from .topics import placed_topic

MEMBER_ID_REQUIRED = 79
ID_FIRST_VERSION, STATIC_MEMBERS_VERSION = 4, 5  # Of JoinGroup.
LONG_MS = 120_000


def await_coordinator(peer):
    """Makes node 1 the coordinator of every group, unless an earlier case has."""
    peer.call("CreateTopics", version=7, topics=[placed_topic(OFFSETS_TOPIC, (0, [1]))])
    peer.catch_up()
    peer.call("OffsetFetch", version=7, until=succeeded, groupId="any", topics=None)


def subscription(*topics):
    """Version 0 of what a consumer puts into JoinGroup."""
    names = b"".join(struct.pack(">h", len(each.name)) + each.name.encode() for each in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


class Member:
    """Each method sends what a well-behaved member would, but for the fields that it is given."""

    def __init__(self, peer, group, instance=None, protocols=("range",), topics=()):
        self.peer, self.group, self.instance = peer, group, instance
        self.protocols = [{"name": name, "metadata": subscription(*topics)} for name in protocols]
        self.id, self.generation, self.protocol = "", -1, None

    def identity(self):
        return {"groupId": self.group, "memberId": self.id, "groupInstanceId": self.instance}

    def join_request(self):
        timeouts = {"sessionTimeoutMs": LONG_MS, "rebalanceTimeoutMs": LONG_MS}
        return (
            self.identity() | timeouts | {"protocolType": "consumer", "protocols": self.protocols}
        )

    def adopt(self, reply):
        if reply.errorCode in (0, MEMBER_ID_REQUIRED):
            self.id = reply.memberId
        if reply.errorCode == 0:
            self.generation, self.protocol = reply.generationId, reply.protocolName
        return reply

    def try_join(self, label, **fields):
        return self.adopt(self.peer.ask(label, "JoinGroup", **self.join_request() | fields))

    def begin_join(self, label, **fields):
        """Gets an id if that takes a request of its own. Returns the function that waits."""
        if (
            not self.id
            and not self.instance
            and self.peer.version_of("JoinGroup") >= ID_FIRST_VERSION
        ):
            self.try_join(f"{label}, for an id", **fields)
        finish = self.peer.begin(label, "JoinGroup", **self.join_request() | fields)
        return lambda: self.adopt(finish())

    def join(self, label, **fields):
        return self.begin_join(label, **fields)()

    def sync_request(self, *members):
        shares = [{"memberId": each.id, "assignment": bytes([n])} for n, each in enumerate(members)]
        protocol = {"protocolType": "consumer", "protocolName": self.protocol}
        return self.identity() | protocol | {"generationId": self.generation, "assignments": shares}

    def sync(self, label, *members, **fields):
        return self.peer.ask(label, "SyncGroup", **self.sync_request(*members) | fields)

    def heartbeat(self, label, **fields):
        request = self.identity() | {"generationId": self.generation}
        return self.peer.ask(label, "Heartbeat", **request | fields)

    def await_rebalance(self):
        self.heartbeat("is told to rejoin", until=lambda reply: reply.errorCode != 0)

    def leave(self, label, **fields):
        entry = {"memberId": self.id, "groupInstanceId": self.instance}
        request = {"groupId": self.group, "memberId": self.id, "members": [entry]}
        return self.peer.ask(label, "LeaveGroup", **request | fields)

    def settle(self):
        """Becomes the only member of a stable group."""
        self.join("join alone")
        assert succeeded(self.sync("sync alone", self))
        return self


def describe(peer, label, *groups, **fields):
    return peer.ask(label, "DescribeGroups", groups=groups, **fields)


@case("FindCoordinator")
def find_coordinator(peer):
    def ask(label, key, **fields):
        peer.ask(label, "FindCoordinator", key=key, coordinatorKeys=[key], **fields)

    await_coordinator(peer)
    ask("group", "g")
    ask("from another broker", "g", at=2)
    ask("empty key", "")
    ask("nonsense: key type", "g", keyType=9)
    for keys in ([], ["a", "b", "a"]):
        peer.ask(f"keys {keys}", "FindCoordinator", key="g", coordinatorKeys=keys)


@case("Produce")
def internal_topics(peer):
    await_coordinator(peer)
    reply = peer.ask("describe", "Metadata", **metadata(OFFSETS_TOPIC))
    topic = Topic(OFFSETS_TOPIC, reply.topics[0].topicId)
    for node_id in (1, 2):
        peer.ask("write", "Produce", at=node_id, **produce((topic, 0, batch(peer))))
    peer.ask("write, unknown partition", "Produce", **produce((topic, 1, batch(peer))))
    peer.ask("write, bad acks", "Produce", **produce((topic, 0, batch(peer)), acks=3))
    for name in ("__transaction_state", "__cluster_metadata"):
        peer.ask(f"write to {name}", "Produce", **produce((Topic(name), 0, batch(peer))))


@case("JoinGroup")
def join_group(peer):
    await_coordinator(peer)
    group = peer.name("g")
    stranger = Member(peer, group)
    stranger.try_join("wrong broker", at=2)
    stranger.try_join("no group id", groupId="")
    stranger.try_join("session too short", sessionTimeoutMs=1)
    stranger.try_join("session too long", sessionTimeoutMs=2**31 - 1)
    stranger.try_join("unknown member of no group", memberId="nobody")
    stranger.try_join("no protocols", protocols=[])
    stranger.try_join("no protocol type", protocolType="")

    first = Member(peer, group, protocols=("sticky", "range")).settle()
    stranger.try_join("unknown member", memberId="nobody")
    stranger.try_join("other protocol type", protocolType="connect")
    stranger.try_join("no common protocol", protocols=[{"name": "other"}])

    second = Member(peer, group)
    joined = second.begin_join("second joins")
    first.await_rebalance()
    joined_again = first.begin_join("first rejoins")
    joined()
    joined_again()
    second.join("follower repeats itself before the sync")
    first.sync("leader syncs", first, second)
    second.join("follower repeats itself after the sync")
    first.heartbeat("undisturbed")

    rejoined = first.begin_join("leader starts a rebalance")
    second.await_rebalance()
    second.leave("follower leaves instead")
    rejoined()


@case("JoinGroup")
def static_members(peer):
    if peer.version < STATIC_MEMBERS_VERSION:
        return
    await_coordinator(peer)
    group = peer.name("g")
    old = Member(peer, group, "one").settle()
    new = Member(peer, group, "one")
    new.join("restarted")
    new.sync("keeps its assignment")
    old.heartbeat("fenced")
    old.sync("fenced")
    old.try_join("fenced")
    old.leave("fenced")
    new.heartbeat("unknown instance", groupInstanceId="two")
    new.try_join("unknown instance", groupInstanceId="two")
    describe(peer, "static", group)
    new.leave("by instance alone", members=[{"groupInstanceId": "one"}])
    new.heartbeat("gone")


@case()
def group_timeouts(peer):
    await_coordinator(peer)
    group = peer.name("g")
    silent = Member(peer, group)
    silent.try_join("short session", version=ID_FIRST_VERSION - 1, sessionTimeoutMs=100)
    describe(peer, "expired", group, until=lambda reply: reply.groups[0].groupState == "Empty")
    silent.heartbeat("expired")

    group = peer.name("h")
    slow, prompt = Member(peer, group), Member(peer, group)
    slow.join("will not rejoin", rebalanceTimeoutMs=2000)
    slow.sync("sync alone", slow)
    prompt.join("waits out the rebalance", rebalanceTimeoutMs=2000)
    slow.heartbeat("dropped")


def misaddressed(send):
    send("wrong broker", at=2)
    send("no group id", groupId="")
    send("unknown group", groupId="no such group")
    send("unknown member", memberId="nobody")


@case("SyncGroup")
def sync_group(peer):
    await_coordinator(peer)
    group = peer.name("g")
    first, second = Member(peer, group).settle(), Member(peer, group)
    misaddressed(first.sync)
    first.sync("again")
    first.sync("wrong generation", generationId=7)
    first.sync("no protocol", protocolType=None, protocolName=None)
    first.sync("wrong protocol type", protocolType="connect")
    first.sync("wrong protocol", protocolName="sticky")

    joined = second.begin_join("second joins")
    first.await_rebalance()
    first.sync("during a rebalance")
    joined_again = first.begin_join("first rejoins")
    joined()
    joined_again()
    synced = peer.begin("follower waits", "SyncGroup", **second.sync_request())
    first.sync("leader leaves itself out", second)
    synced()


@case("Heartbeat")
def heartbeat(peer):
    await_coordinator(peer)
    member = Member(peer, peer.name("g"))
    member.join("join")
    member.heartbeat("before the sync")
    member.sync("sync", member)
    member.heartbeat("stable")
    misaddressed(member.heartbeat)
    for generation in (-1, 0, 2):
        member.heartbeat(f"generation {generation}", generationId=generation)
    member.leave("leave")
    member.heartbeat("empty group")


@case("LeaveGroup")
def leave_group(peer):
    await_coordinator(peer)
    group = peer.name("g")
    member = Member(peer, group).settle()
    stranger = Member(peer, group)
    stranger.id = "nobody"
    misaddressed(stranger.leave)
    member.leave("nobody", memberId="", members=[])
    other = Member(peer, peer.name("h"))
    other.try_join("has only an id")
    other.leave("pending")
    entries = [{"memberId": "nobody"}, {"groupInstanceId": "none"}, {"memberId": member.id}]
    member.leave("good and bad", members=entries)
    member.leave("again")
    describe(peer, "outcome", group)


@case("DescribeGroups")
def describe_groups(peer):
    await_coordinator(peer)
    group = peer.name("g")
    describe(peer, "unknown", group, "", includeAuthorizedOperations=True)
    describe(peer, "wrong broker", group, at=2)
    describe(peer, "nothing")
    first, second = Member(peer, group), Member(peer, group)
    first.join("join")
    describe(peer, "awaits the sync", group)
    first.sync("sync", first)
    describe(peer, "stable", group, includeAuthorizedOperations=True)
    describe(peer, "twice", group, group)
    joined = second.begin_join("second joins")
    first.await_rebalance()
    describe(peer, "rebalancing", group)
    first.leave("first leaves")
    joined()
    second.leave("second leaves")
    describe(peer, "empty", group)
