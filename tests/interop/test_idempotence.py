"""A retried batch is written once, whichever broker gets the retry and whenever."""

import pytest

from harness.messages import INIT_PRODUCER_ID, Error
from harness.node import kill, stop
from harness.records import build


class Producer:
    """Sends batches of two records, at whatever sequence it is told."""

    def __init__(self, cluster, topic):
        self.cluster = cluster
        self.topic = topic
        self.id = cluster.wait_for("a producer id", self.ask_for_id).producer_id

    def ask_for_id(self):
        with self.cluster.live_brokers()[0].connect() as connection:
            reply = connection.call(INIT_PRODUCER_ID)
        return None if reply.error else reply

    def send(self, sequence, epoch=0):
        """Returns the batch's offset, or the name of the error."""
        identity = {"producer_id": self.id, "producer_epoch": epoch, "base_sequence": sequence}
        with self.cluster.leader(self.topic).connect() as connection:
            reply = connection.produce(self.topic, build([b"a", b"b"], **identity))
        return Error(reply.error).name if reply.error else reply.base_offset


OUT_OF_ORDER = Error.OUT_OF_ORDER_SEQUENCE_NUMBER.name


@pytest.fixture
def producer(single, topic):
    return Producer(single, topic)


def test_last_five_batches_are_remembered(connection, topic, producer):
    sequences = [0, 2, 4, 6, 8, 10]
    assert [producer.send(each) for each in sequences] == sequences
    assert [producer.send(each) for each in sequences] == [OUT_OF_ORDER, *sequences[1:]]
    assert connection.list_offset(topic).offset == 12


@pytest.mark.parametrize("sequence", [1, 3, 2**31 - 1])
def test_gap_or_overlap_is_refused(producer, sequence):
    assert [producer.send(each) for each in (0, sequence, 2)] == [0, OUT_OF_ORDER, 2]


def test_new_epoch_starts_at_zero_and_fences_the_old(producer):
    assert producer.send(0) == 0
    assert producer.send(2, epoch=1) == OUT_OF_ORDER
    assert producer.send(0, epoch=1) == 2
    assert producer.send(2, epoch=0) == Error.INVALID_PRODUCER_EPOCH.name


def test_unknown_producer_resumes_anywhere_and_wraps(single, topic, producer):
    assert producer.send(0) == 0
    stranger = Producer(single, topic)
    assert [stranger.send(each) for each in (2**31 - 1, 2**31 - 1, 1)] == [2, 2, 4]


@pytest.mark.klamm_only
def test_first_batch_of_a_partition_cannot_be_overtaken(producer):
    """Kafka 4.2 takes the later batch, and then refuses the earlier for ever (KAFKA-15591)."""
    assert [producer.send(each) for each in (2, 0, 2)] == [OUT_OF_ORDER, 0, 2]


@pytest.mark.parametrize("end", [stop, kill])
def test_retry_is_recognised_after_a_restart(single, topic, producer, end):
    assert [producer.send(each) for each in (0, 2)] == [0, 2]
    end(*single.nodes)
    single.start()
    assert [producer.send(each) for each in (2, 4)] == [2, 4]
    assert Producer(single, topic).id != producer.id


def test_retry_is_recognised_by_the_next_leader(trio):
    topic = trio.create_topic()
    producer = Producer(trio, topic)
    assert [producer.send(each) for each in (0, 2)] == [0, 2]
    leader = trio.leader(topic)
    stop(leader)
    assert [producer.send(each) for each in (0, 2, 4)] == [0, 2, 4]
    trio.start(leader)
