"""Seeded random sequences, in which versions, valid requests and faults meet in any order."""

from .commits import commit_request, fetch_request
from .consumers import Consumer
from .groups import Member, await_coordinator
from .registry import case
from .requests import (
    batch,
    epoch,
    epoch_ends,
    fetch,
    fill,
    list_offsets,
    new_producer,
    position,
    produce,
    read,
)
from .topics import placed_topic

DATA_STEPS = 1000
GROUP_STEPS = 600
TOPIC_STEPS = 150
UNKNOWN_MEMBER_ID = 25


def mostly(peer, usual, *others):
    return usual if peer.random.random() < 0.85 else peer.random.choice(others)


def ask_in_any_version(peer, step, api, **fields):
    return peer.ask(f"step {step}", api, version=peer.random.choice(peer.versions[api]), **fields)


def random_batch(peer, producers):
    options = {"framing": peer.random.choice(["none", "none", "gzip", "xerial", "lz4"])}
    if peer.random.random() < 0.5:
        options["producer_id"] = peer.random.choice(producers)
        options["producer_epoch"] = peer.random.randrange(2)
        options["base_sequence"] = peer.random.randrange(5)
    options |= mostly(peer, {}, {"crc": 1}, {"record_count": 9}, {"size": 900}, {"base_offset": 1})
    return batch(peer, peer.random.randint(1, 3), peer.random.randrange(5000), **options)


@case()
def walk_the_data_path(peer):
    choose, below = peer.random.choice, peer.random.randrange
    topics = [peer.topic(name, [1], [1], [2], configs={"max.message.bytes": 1000}) for name in "ab"]
    places = [(topic, index) for topic in topics for index in range(4)]
    places += [(peer.unknown_topic(), 0)]
    producers = [new_producer(peer) for _ in range(3)]

    # So that no producer writes the very first batch of a log, where the two differ on purpose.
    for topic in topics:
        for index, leader in enumerate([1, 1, 2]):
            fill(peer, topic, index, batches=1, at=leader)

    for step in range(DATA_STEPS):
        chosen = peer.random.sample(places, peer.random.randint(1, 4))
        current = {"currentLeaderEpoch": mostly(peer, -1, 0, 1)}
        api = choose(
            ["Produce", "Produce", "Fetch", "Fetch", "ListOffsets", "OffsetForLeaderEpoch"]
        )
        if api == "Produce":
            writes = [(*place, random_batch(peer, producers)) for place in chosen]
            request = produce(*writes, acks=mostly(peer, -1, 1, 3))
        elif api == "Fetch":
            reads = [
                read(*place, below(-1, step // 8 + 2), partitionMaxBytes=below(600), **current)
                for place in chosen
            ]
            request = fetch(*reads, maxBytes=mostly(peer, 9999, 0, 300), isolationLevel=below(2))
        elif api == "ListOffsets":
            times = [-1, -2, -3, -4, peer.past_ms + below(5500)]
            request = list_offsets(*(position(*each, choose(times), **current) for each in chosen))
        else:
            request = epoch_ends(*(epoch(*place, below(-1, 2), **current) for place in chosen))
        ask_in_any_version(peer, step, api, at=mostly(peer, 1, 2), **request)


def random_topic_request(peer, name):
    def replicas():
        return mostly(peer, peer.random.sample([1, 2, 3], 2), [1], [1, 9], [2, 2])

    api = peer.random.choice(["CreateTopics", "CreatePartitions", "DeleteTopics"])
    if api == "CreateTopics":
        topics = [placed_topic(name, (0, replicas()), (mostly(peer, 1, 0, 2), replicas()))]
        return api, {"topics": topics, "validateOnly": mostly(peer, False, True)}
    if api == "CreatePartitions":
        count = peer.random.randint(2, 4)
        topics = [{"name": name, "count": count, "assignments": [{"brokerIds": replicas()}]}]
        return api, {"topics": topics, "timeoutMs": 20000}
    return api, {"topics": [{"name": name}], "topicNames": [name], "timeoutMs": 20000}


@case()
def walk_the_topics(peer):
    names = [peer.name(suffix) for suffix in ("a", "b.c", "b_c", "d e")]
    for step in range(TOPIC_STEPS):
        api, request = random_topic_request(peer, peer.random.choice(names))
        ask_in_any_version(peer, step, api, at=peer.random.randint(1, 3), **request)
        if step % 10 == 0:
            peer.catch_up()
            peer.ask(f"step {step}", "DescribeTopicPartitions", topics=[{"name": n} for n in names])


def step_classic(peer, label, member):
    """With one member to a group, no request has to wait for another."""
    api = peer.random.choice(["JoinGroup", "JoinGroup", "SyncGroup", "Heartbeat", "LeaveGroup"])
    options = {"version": peer.random.choice(peer.versions[api])}
    stale = {"generationId": member.generation + mostly(peer, 0, -1, 1)}
    if api == "JoinGroup":
        if member.try_join(label, **options).errorCode == UNKNOWN_MEMBER_ID:
            member.id = ""
    elif api == "SyncGroup":
        member.sync(label, member, **stale, **options)
    elif api == "Heartbeat":
        member.heartbeat(label, **stale, **options)
    else:
        member.leave(label, **options)


def step_consumer(peer, label, consumer, topics):
    names = [topic.name for topic in peer.random.sample(topics, peer.random.randint(1, 2))]
    action = peer.random.random()
    if action < 0.2 or consumer.epoch <= 0:
        consumer.join(label, subscribedTopicNames=names)
    elif action < 0.3:
        consumer.beat(label, memberEpoch=-1)
    elif action < 0.45:
        consumer.beat(label, subscribedTopicNames=names)
    else:
        consumer.beat(label, memberEpoch=max(consumer.epoch + mostly(peer, 0, -1, 1), 1))


@case()
def walk_the_groups(peer):
    choose = peer.random.choice
    await_coordinator(peer)
    topics = [peer.topic("a", [1], [1], [1]), peer.topic("b", [1], [1])]
    member = Member(peer, peer.name("classic"), topics=topics[:1])
    consumers = [Consumer(peer, peer.name("new"), name, topics[0]) for name in "xyz"]

    for step in range(GROUP_STEPS):
        consumer = choose(consumers)
        group, member_id, generation = choose(
            [
                (member.group, member.id, member.generation),
                (consumer.group, consumer.id, consumer.epoch),
                (choose([member.group, consumer.group]), "", -1),
            ]
        )
        place = choose(topics), peer.random.randrange(3)
        action = peer.random.random()
        if action < 0.25:
            step_classic(peer, f"step {step}", member)
        elif action < 0.6:
            step_consumer(peer, f"step {step}", consumer, topics)
        elif action < 0.8:
            sender = {"memberId": member_id, "generationIdOrMemberEpoch": generation}
            request = commit_request(group, (*place, step), **sender)
            ask_in_any_version(peer, step, "OffsetCommit", **request)
        elif action < 0.9:
            ask_in_any_version(peer, step, "OffsetFetch", **fetch_request(group, place))
        elif action < 0.95:
            ask_in_any_version(peer, step, "ConsumerGroupDescribe", groupIds=[group])
        else:
            entry = {"name": place[0].name, "partitions": [{"partitionIndex": place[1]}]}
            ask_in_any_version(peer, step, "OffsetDelete", groupId=group, topics=[entry])
