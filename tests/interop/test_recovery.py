"""A node that was killed starts again from whatever its last segment holds."""

from harness.node import kill
from harness.records import build, values_of

KEPT = [b"first", b"second"]
NEXT = build([b"torn"], base_offset=2, leader_epoch=0)

TAILS = {
    "half a header": NEXT[:30],
    "half a batch": NEXT[:-3],
    "wrong checksum": NEXT[:-2] + b"?\0",
    "zeros": bytes(4096),
}


def test_torn_tail_is_cut_and_lost_indexes_are_rebuilt(single):
    (node,) = single.nodes
    topics = {name: single.create_topic() for name in TAILS}
    with node.connect() as connection:
        for topic in topics.values():
            assert connection.produce(topic, build(KEPT)).base_offset == 0
    kill(node)
    for name, topic in topics.items():
        (segment,) = node.segments(topic.name)
        segment.write_bytes(segment.read_bytes() + TAILS[name])
        segment.with_suffix(".index").unlink(missing_ok=True)

    single.start()
    for name, topic in topics.items():
        with single.leader(topic).connect() as connection:
            assert connection.produce(topic, build([b"third"])).base_offset == 2, name
            assert values_of(connection.fetch(topic).records) == [*KEPT, b"third"], name
