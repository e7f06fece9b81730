"""Committed offsets, and the APIs that list and delete groups."""

from .consumers import Consumer
from .groups import Member, await_coordinator, describe
from .registry import case
from .requests import by_topic


def commit_request(group, *commits, note="", **fields):
    """Each commit is (topic, index, offset)."""
    details = {"committedLeaderEpoch": 0, "committedMetadata": note}
    entries = (
        (topic, {"partitionIndex": index, "committedOffset": offset} | details)
        for topic, index, offset in commits
    )
    topics = [
        {"name": topic.name, "topicId": topic.id, "partitions": partitions}
        for topic, partitions in by_topic(entries)
    ]
    return {"groupId": group, "topics": topics} | fields


def fetch_request(group, *places, **member):
    """With no places it asks for all."""
    topics = [{"name": topic.name, "partitionIndexes": each} for topic, each in by_topic(places)]
    with_ids = [
        {"name": topic.name, "topicId": topic.id, "partitionIndexes": each}
        for topic, each in by_topic(places)
    ]
    entry = {"groupId": group, "topics": with_ids or None} | member
    return {"groupId": group, "topics": topics or None, "groups": [entry]}


def commit(peer, label, group, *commits, **fields):
    peer.ask(label, "OffsetCommit", **commit_request(group, *commits, **fields))


@case("OffsetCommit")
def offset_commit(peer):
    await_coordinator(peer)
    topic, group = peer.topic("t", [1], [1], [1]), peer.name("g")
    one = (topic, 0, 5)
    commit(peer, "member of no group", group, one, memberId="x", generationIdOrMemberEpoch=1)
    commit(peer, "no member", group, one, note="hello")
    commit(peer, "null note", group, (topic, 1, -7), note=None)
    commit(peer, "long note", group, (topic, 0, 6), note="x" * 4097)
    commit(peer, "wrong broker", group, one, at=2)
    commit(peer, "no group id", "", one)
    commit(peer, "nothing", group)
    unknown = (topic, 3, 1), (topic, -1, 1), (peer.unknown_topic(), 0, 1)
    commit(peer, "good and bad", group, (topic, 2, 9), *unknown)
    commit(peer, "only bad, wrong broker", group, *unknown, at=2)
    peer.ask("outcome", "OffsetFetch", **fetch_request(group))

    def commit_as(label, member_id, generation, **fields):
        sender = {"memberId": member_id, "generationIdOrMemberEpoch": generation}
        commit(peer, label, group, one, **sender, **fields)

    member = Member(peer, group)
    member.join("join")
    commit_as("before the sync", member.id, 1)
    member.sync("sync", member)
    for generation in (-1, 0, 1, 2):
        commit_as(f"generation {generation}", member.id, generation)
    commit_as("unknown member", "nobody", 1)
    commit_as("unknown instance", member.id, 1, groupInstanceId="none")
    commit_as("outsider", "", -1)

    group = peer.name("new")
    consumer = Consumer(peer, group, "x", topic)
    consumer.join("join")
    for change in (-1, 0, 1):
        commit_as(f"new protocol, epoch {change:+}", consumer.id, consumer.epoch + change)
    commit_as("new protocol, unknown member", "nobody", 1)
    commit_as("new protocol, outsider", "", -1)


@case("OffsetFetch")
def offset_fetch(peer):
    def ask(label, group, *places, at=1, **member):
        peer.ask(label, "OffsetFetch", at=at, **fetch_request(group, *places, **member))

    await_coordinator(peer)
    topic, group = peer.topic("t", [1], [1]), peer.name("g")
    ask("unknown group", group, (topic, 0))
    commit(peer, "commit", group, (topic, 0, 5), note="hello")
    ask("committed or not", group, (topic, 0), (topic, 1))
    ask("unknown partitions", group, (topic, 9), (topic, -1), (peer.unknown_topic(), 0))
    ask("wrong broker", group, (topic, 0), at=2)
    ask("no group id", "", (topic, 1))
    peer.ask("stable", "OffsetFetch", requireStable=True, **fetch_request(group, (topic, 0)))
    if peer.version > 1:
        ask("all", group)
        ask("all of an unknown group", peer.name("unknown"))
        ask("all, wrong broker", group, at=2)
    several = [{"groupId": each, "topics": None} for each in (group, peer.name("unknown"))]
    peer.ask("two groups", "OffsetFetch", groupId=group, groups=several)

    consumer = Consumer(peer, group, "x", topic)
    consumer.join("join")
    for change in (-1, 0, 1):
        member = {"memberId": consumer.id, "memberEpoch": consumer.epoch + change}
        ask(f"epoch {change:+}", group, (topic, 0), **member)
    ask("unknown member", group, (topic, 0), memberId="nobody", memberEpoch=1)
    ask("outsider", group, (topic, 0))


@case("OffsetDelete")
def offset_delete(peer):
    def ask(label, group, *places, at=1):
        entries = by_topic((topic, {"partitionIndex": index}) for topic, index in places)
        topics = [{"name": topic.name, "partitions": each} for topic, each in entries]
        peer.ask(label, "OffsetDelete", at=at, groupId=group, topics=topics)

    await_coordinator(peer)
    used, unused = peer.topic("used", [1], [1]), peer.topic("unused")
    group = peer.name("g")
    ask("unknown group", group, (used, 0))
    ask("no group id", "", (used, 0))
    commit(peer, "commit", group, (used, 0, 1), (used, 1, 2), (unused, 0, 3))
    ask("wrong broker", group, (used, 0), at=2)
    ask("plain", group, (used, 1))
    ask("good and bad", group, (used, 1), (used, 7), (peer.unknown_topic(), 0))
    ask("nothing", group)
    Member(peer, group, topics=[used]).settle()
    ask("subscribed or not", group, (used, 0), (unused, 0))
    peer.ask("outcome", "OffsetFetch", **fetch_request(group))

    Member(peer, peer.name("connect")).join("join", protocolType="connect")
    ask("not consumers", peer.name("connect"), (used, 0))
    Consumer(peer, peer.name("new"), "x", used).join("join")
    ask("new protocol", peer.name("new"), (used, 0), (unused, 0))


def assorted_groups(peer):
    await_coordinator(peer)
    topic = peer.topic("t")
    commit(peer, "commit", peer.name("offsets"), (topic, 0, 1))
    Member(peer, peer.name("stable")).settle()
    Member(peer, peer.name("empty")).settle().leave("leave")
    Consumer(peer, peer.name("new"), "x", topic).join("join")
    left = Consumer(peer, peer.name("new-empty"), "x", topic)
    left.join("join")
    left.beat("leave", memberEpoch=-1)
    return [peer.name(each) for each in ("offsets", "stable", "empty", "new", "new-empty")]


@case("ListGroups")
def list_groups(peer):
    def ask(label, **fields):
        peer.ask(label, "ListGroups", view=peer.own("groups", "groupId"), **fields)

    assorted_groups(peer)
    ask("all")
    ask("another broker", at=2)
    for states in (["Stable"], ["empty", " STABLE "], ["Bored"]):
        ask(f"states {states}", statesFilter=states)
    for types in (["classic"], ["Consumer"], ["share"], ["other"]):
        ask(f"types {types}", typesFilter=types)


@case("DeleteGroups")
def delete_groups(peer):
    groups = assorted_groups(peer)
    peer.ask("wrong broker", "DeleteGroups", at=2, groupsNames=groups[:1])
    peer.ask("twice", "DeleteGroups", groupsNames=groups[2:3] * 2)
    peer.ask("plain", "DeleteGroups", groupsNames=groups[:1])
    peer.ask("good and bad", "DeleteGroups", groupsNames=groups)
    peer.ask("nothing", "DeleteGroups")
    peer.ask("outcome", "OffsetFetch", **fetch_request(groups[0]))
    describe(peer, "outcome", *groups)
