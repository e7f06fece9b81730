"""Drives confluent-kafka with the command lines of Client.java."""

import sys

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)


def raise_on_failure(error: KafkaError | None, _message: object) -> None:
    if error is not None:
        raise KafkaException(error)


def write(bootstrap: str, targets: list[str]) -> None:
    settings = {
        "bootstrap.servers": bootstrap,
        "enable.idempotence": True,
        "reconnect.backoff.max.ms": 500,
    }
    producers = {
        topic: Producer(settings | {"compression.type": codec})
        for topic, codec in (target.split("=") for target in targets)
    }
    for line in sys.stdin:
        for topic, producer in producers.items():
            producer.produce(topic, line.rstrip("\n"), partition=0, on_delivery=raise_on_failure)
            producer.poll(0)
    for producer in producers.values():
        producer.flush()


def read(bootstrap: str, topics: list[str]) -> None:
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "never-joined",  # The library insists on one.
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "check.crcs": True,
        "fetch.wait.max.ms": 20,
    }
    consumer = Consumer(settings)
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in topics])
    unfinished = set(topics)
    while unfinished:
        message = consumer.poll()
        if message.error() is None:
            print(message.topic(), message.offset(), message.value().decode())
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unfinished.discard(message.topic())
        else:
            raise KafkaException(message.error())
    consumer.close()


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](sys.argv[2], sys.argv[3:])
