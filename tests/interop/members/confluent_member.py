"""A group member on confluent-kafka. ../README.md has the line protocol."""

import os
import sys
import threading

from confluent_kafka import Consumer, KafkaException, Producer

CLASSIC = {"heartbeat.interval.ms": 500}
MODES = {
    "eager": CLASSIC,
    "cooperative": CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}
VARIABLES = {
    "security.protocol": "MEMBER_PROTOCOL",
    "sasl.mechanism": "MEMBER_MECHANISM",
    "sasl.username": "MEMBER_USER",
    "sasl.password": "MEMBER_PASSWORD",
    "ssl.ca.location": "MEMBER_AUTHORITY",
    "ssl.certificate.location": "MEMBER_IDENTITY",
    "ssl.key.location": "MEMBER_IDENTITY",
}


def produce(settings, topic):
    producer = Producer(settings | {"enable.idempotence": True})
    for line in sys.stdin:
        partition, value = line.split()
        producer.produce(topic, value, partition=int(partition))
    producer.flush()


def reporter(event):
    def report(_consumer, partitions):
        for each in partitions:
            print(event, each.partition, flush=True)

    return report


def main(mode, bootstrap, topic, group):
    common = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 500}
    common |= {key: os.environ[name] for key, name in VARIABLES.items() if name in os.environ}
    writer = threading.Thread(target=produce, args=(common, topic), daemon=True)
    writer.start()

    settings = {"group.id": group, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 200}
    consumer = Consumer(common | settings | MODES[mode])
    consumer.subscribe([topic], on_assign=reporter("assigned"), on_revoke=reporter("revoked"))
    while writer.is_alive():
        if (message := consumer.poll(0.1)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        print("read", message.partition(), message.offset(), message.value().decode(), flush=True)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
