"""A group member on kafka-python. ../README.md has the line protocol."""

import logging
import os
import sys
import threading

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer

VARIABLES = {
    "security_protocol": "MEMBER_PROTOCOL",
    "sasl_mechanism": "MEMBER_MECHANISM",
    "sasl_plain_username": "MEMBER_USER",
    "sasl_plain_password": "MEMBER_PASSWORD",
    "ssl_cafile": "MEMBER_AUTHORITY",
    "ssl_certfile": "MEMBER_IDENTITY",
    "ssl_keyfile": "MEMBER_IDENTITY",
}
SECURITY = {key: os.environ[name] for key, name in VARIABLES.items() if name in os.environ}


class Reporter(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        for each in assigned:
            print("assigned", each.partition, flush=True)

    def on_partitions_revoked(self, revoked):
        for each in revoked:
            print("revoked", each.partition, flush=True)


def produce(servers, topic):
    producer = KafkaProducer(bootstrap_servers=servers, **SECURITY)
    for line in sys.stdin:
        partition, value = line.split()
        producer.send(topic, value.encode(), partition=int(partition))
    producer.close()


def main(bootstrap, topic, group):
    servers = bootstrap.split(",")
    writer = threading.Thread(target=produce, args=(servers, topic), daemon=True)
    writer.start()

    consumer = KafkaConsumer(
        bootstrap_servers=servers,
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=200,
        heartbeat_interval_ms=500,
        **SECURITY,
    )
    consumer.subscribe([topic], listener=Reporter())
    while writer.is_alive():
        for records in consumer.poll(timeout_ms=500).values():
            for each in records:
                print("read", each.partition, each.offset, each.value.decode(), flush=True)
    consumer.close()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    main(*sys.argv[1:])
