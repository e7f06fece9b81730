"""Copies a topic exactly once with librdkafka. The arguments are BOOTSTRAP INPUT OUTPUT."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

ABORT_EVERY = 5
RECORDS_PER_TRANSACTION = 50
RETRY_INTERVAL_S = 0.1


def persist(action: Callable[..., object], *arguments: object) -> None:
    while True:
        try:
            action(*arguments)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise
        else:
            return


def committed(consumer: Consumer) -> list[TopicPartition]:
    """Asks until a coordinator answers."""
    while True:
        with contextlib.suppress(KafkaException):
            partitions = consumer.committed(consumer.assignment())
            if all(each.error is None for each in partitions):
                return list(partitions)
        time.sleep(RETRY_INTERVAL_S)


def abort(producer: Producer, consumer: Consumer) -> None:
    persist(producer.abort_transaction)
    for partition in committed(consumer):
        partition.offset = partition.offset if partition.offset >= 0 else OFFSET_BEGINNING
        consumer.seek(partition)


def main(bootstrap: str, source: str, target: str) -> None:
    common = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 500}
    producer = Producer(common | {"transactional.id": "pipeline"})
    persist(producer.init_transactions)
    membership = {"group.id": "pipeline", "group.instance.id": "only"}
    position = {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer(common | membership | position | {"fetch.wait.max.ms": 50})
    consumer.subscribe([source])

    numbers = itertools.count(1)
    while True:
        received = consumer.consume(RECORDS_PER_TRANSACTION, 0.05)
        records = [each for each in received if each.error() is None]
        if not records:
            continue
        producer.begin_transaction()
        try:
            for record in records:
                producer.produce(target, record.value(), record.key())
            positions = consumer.position(consumer.assignment())
            group = consumer.consumer_group_metadata()
            persist(producer.send_offsets_to_transaction, positions, group)
            if next(numbers) % ABORT_EVERY == 0:
                producer.flush()
                abort(producer, consumer)
            else:
                persist(producer.commit_transaction)
        except KafkaException as failure:
            if failure.args[0].fatal():
                raise
            abort(producer, consumer)


if __name__ == "__main__":
    main(*sys.argv[1:])
