"""The metrics listener and the logs of real processes."""

import json
import re
import socket
import struct
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import message_sets, secure
from harness.cluster import COMBINED
from harness.messages import API_VERSIONS, CREATE_TOPICS, FETCH, PRODUCE, Api, Error
from harness.monitoring import Monitors
from harness.node import stop
from harness.records import build
from harness.wire import HOST, encode_request, frame
from test_damage import spoil_record, write_values
from test_old_clients import FETCH_V0, PRODUCE_V0, one_partition
from test_security import ALTER_CONFIGS, BROKER, DESCRIBE_CONFIGS

pytestmark = pytest.mark.klamm_only

MANUAL = Path(__file__).resolve().parents[2] / "docs/operations.md"
LOGGER, SET, DELETE = 8, 0, 1
BATCH = build([b"a" * 100, b"b" * 100])
HOSTILE = b'x" api="Forged\\\n2030-01-01T00:00:00.000Z ERROR \x1b[2J\xff\0\xe2\x80\xae\xc3\xa9'

ALTER_CLIENT_QUOTAS = Api(
    "AlterClientQuotas",
    key=49,
    versions=(0, 0),
    flexible_from=1,
    layout="""
    entries []struct
      entity []struct
        type string
        name string default=null
      changes []struct
        key string
        value_bits int64
        remove bool
    validate_only bool

    throttle_time_ms int32
    entries []struct
      error int16
      message string
      entity []struct
        type string
        name string
    """,
)


def launch(clusters, roles, settings=None):
    # On a busy machine, short timeouts would move the figures too.
    steady = {"broker.session.timeout.ms": 30_000, "controller.quorum.fetch.timeout.ms": 30_000}
    cluster = clusters.new(roles, steady | {"offsets.topic.num.partitions": 1} | (settings or {}))
    monitors = Monitors(cluster)
    cluster.format()
    cluster.start()
    return cluster, monitors


def becomes(cluster, monitors, node, expected, name, **labels):
    def attempt():
        page = monitors.scrape(node)
        return page if page.values(name, **labels) == expected else None

    return cluster.wait_for(f"{name} {labels} on {node} to be {expected}", attempt)


def commit(cluster, group, topic, *offsets):
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": group})
    try:
        partitions = [TopicPartition(topic.name, *each) for each in enumerate(offsets)]
        consumer.commit(offsets=partitions, asynchronous=False)
    finally:
        consumer.close()


def test_requests_and_bytes_are_counted_and_promtool_accepts_every_metric(clusters):
    began = time.time()
    cluster, monitors = launch(clusters, [COMBINED])
    (node,) = cluster.nodes
    topic = cluster.create_topic()
    with node.connect() as connection:
        for _ in range(5):
            assert connection.produce(topic, BATCH).error == Error.NONE
        assert connection.produce(topic, BATCH[:-1] + b"?").error == Error.CORRUPT_MESSAGE
        fetched = connection.fetch(topic, 4).records
        connection.send(
            FETCH, topics=[topic.entry({"offset": 10})], min_bytes=1, max_wait_ms=600_000
        )
        becomes(cluster, monitors, node, [1], "klamm_purgatory_requests", api="Fetch")
    becomes(cluster, monitors, node, [0], "klamm_purgatory_requests", api="Fetch")
    commit(cluster, 'a "group"\\\n100%', topic, 3)

    page = monitors.scrape(node)
    page.check()
    assert page("klamm_requests_total", api="Produce") == 6
    assert page("klamm_request_seconds_bucket", api="Produce", le="+Inf") == 6
    assert page("klamm_produce_errors_total") == 1
    assert page("klamm_request_bytes_total", api="Produce") > 6 * len(BATCH)
    assert page("klamm_response_bytes_total", api="Fetch") > len(fetched)
    assert page("klamm_topic_produced_bytes_total", topic=topic.name) == 5 * len(BATCH)
    assert page("klamm_topic_produced_records_total", topic=topic.name) == 10
    assert page("klamm_topic_size_bytes", topic=topic.name) == 5 * len(BATCH)
    assert page("klamm_topic_consumed_bytes_total", topic=topic.name) == len(fetched)
    assert page("klamm_group_lag_offsets", group='a \\"group\\"\\\\%0A100%25') == 7
    for stage in ("append", "purgatory", "send"):
        assert page("klamm_request_stage_seconds_sum", api="Produce", stage=stage) > 0
    assert page("klamm_request_stage_seconds_sum", api="Produce") == pytest.approx(
        page("klamm_request_seconds_sum", api="Produce")
    )
    assert page("klamm_core_thread_cpu_seconds_total") > 0
    assert page("process_resident_memory_bytes") > 1 << 20
    assert page("klamm_event_loop_longest_turn_seconds") > 0
    assert 0 < page("klamm_thread_idle_ratio", pool="core") < 1
    assert page("klamm_quorum_state", state="leader") == page("klamm_active_controller") == 1
    assert page("klamm_quorum_voters") == 1
    assert page("klamm_quorum_end_offset") >= page("klamm_quorum_high_watermark") > 0
    assert page("klamm_cluster_topics") == 2
    assert page("klamm_node_info", node_id="1", cluster_id=cluster.id, roles=COMBINED) == 1
    assert page("klamm_event_loop_turn_seconds_count") > 6
    assert page("klamm_event_loop_recent_longest_turn_seconds") > 0
    assert page("klamm_thread_idle_seconds_total", pool="core") > 0
    assert page("process_cpu_seconds_total") > 0
    assert 0 < page("process_open_fds") < page("process_max_fds")
    assert began - 1 < page("process_start_time_seconds") < time.time()

    documented = re.findall(r"(?m)^\| `(\w+)` \| (counter|gauge|histogram) ", MANUAL.read_text())
    assert sorted(re.findall(r"# TYPE (\w+) (\w+)", page.text)) == sorted(documented)
    for name, _ in documented:
        assert page.values(name) or page.values(f"{name}_count"), name


def test_conversions_are_counted(clusters):
    cluster, monitors = launch(clusters, [COMBINED])
    (node,) = cluster.nodes
    topic = cluster.create_topic()
    old = message_sets.build([message_sets.OldMessage(b"old", magic=0)])
    with node.connect() as connection:
        connection.call(PRODUCE_V0, topics=one_partition(topic, records=old))
        connection.produce(topic, BATCH)
        connection.fetch(topic)
        connection.call(FETCH_V0, topics=one_partition(topic, offset=0))
    page = monitors.scrape(node)
    assert page("klamm_converted_batches_total", direction="up") == 1
    assert page("klamm_converted_bytes_total", direction="up") == len(old)
    assert page("klamm_converted_batches_total", direction="down") == 2
    assert page("klamm_converted_bytes_total", direction="down") == len(node.stored(topic.name))


def test_throttles_are_counted(clusters):
    cluster, monitors = launch(clusters, [COMBINED])
    (node,) = cluster.nodes
    topic = cluster.create_topic()
    (rate,) = struct.unpack(">q", struct.pack(">d", 1000))
    change = {"key": "producer_byte_rate", "value_bits": rate}
    with node.connect() as connection:
        entry = {"entity": [{"type": "client-id"}], "changes": [change]}
        assert connection.call(ALTER_CLIENT_QUOTAS, entries=[entry]).entries[0].error == Error.NONE

    def throttle_ms():
        with node.connect() as connection:
            topics = [topic.entry({"index": 0, "records": build([bytes(100_000)])})]
            return connection.call(PRODUCE, topics=topics).throttle_time_ms

    told_ms = cluster.wait_for("a throttle", throttle_ms)
    page = monitors.scrape(node)
    assert page("klamm_request_throttle_seconds_total", api="Produce") == told_ms / 1000
    assert page("klamm_request_throttle_seconds_total", api="Fetch") == 0


def test_refusals_are_counted(clusters):
    cluster, monitors = launch(clusters, [COMBINED], {"max.connections.per.ip": 20})
    (node,) = cluster.nodes
    before = monitors.scrape(node)
    with node.connect() as connection:
        connection.socket.sendall(frame(struct.pack(">hhih", 4321, 0, 0, 0)))
        assert connection.is_closed_by_broker()
    becomes(cluster, monitors, node, [0], "klamm_connections", role="broker")
    with ExitStack() as stack:
        crowd = [stack.enter_context(node.connect()) for _ in range(21)]
        assert crowd[-1].is_closed_by_broker()
        after = monitors.scrape(node)
    assert before("klamm_refused_requests_total") == before("klamm_refused_connections_total") == 0
    assert after("klamm_refused_requests_total") == 1
    assert after("klamm_refused_connections_total") == 1
    assert after("klamm_connections", role="broker") == 20
    assert after("klamm_log_lines_total", level="warn") > before(
        "klamm_log_lines_total", level="warn"
    )


def test_half_sent_requests_and_unread_replies_show_in_the_queues(clusters):
    cluster, monitors = launch(clusters, [COMBINED])
    (node,) = cluster.nodes

    def rises(name):
        cluster.wait_for(f"{name} to rise", lambda: monitors.scrape(node)(name) > 100_000)

    with node.connect() as connection:
        connection.socket.sendall(frame(bytes(1_000_000))[:500_000])
        rises("klamm_request_queue_bytes")
    becomes(cluster, monitors, node, [0], "klamm_request_queue_bytes", role="broker")

    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect((HOST, node.port))
        resources = [{"type": BROKER, "name": str(node.id)}] * 400
        request = encode_request(DESCRIBE_CONFIGS, 1, resources=resources, with_synonyms=True)
        reader.sendall(frame(request))
        rises("klamm_response_queue_bytes")
        assert monitors.scrape(node)("klamm_response_queue_responses") >= 1
    becomes(cluster, monitors, node, [0], "klamm_response_queue_bytes")


def test_an_outage_and_a_repair_show(clusters):
    settings = {"min.insync.replicas": 2, "offsets.topic.replication.factor": 1}
    cluster, monitors = launch(clusters, ["controller", "broker", "broker"], settings)
    controller, *brokers = cluster.nodes
    idle = cluster.create_topic()
    commit(cluster, "readers", idle, 0)
    (near,) = [node for node in brokers if node.segments("__consumer_offsets")]
    (far,) = set(brokers) - {near}
    led_near, led_far = (cluster.create_topic(leader=node) for node in (near, far))
    lonely = {"name": "lonely", "assignments": [{"index": 0, "replicas": [far.id]}]}
    with near.connect() as connection:
        assert connection.call(CREATE_TOPICS, topics=[lonely]).topics[0].error == Error.NONE
    for topic in (led_near, led_far):
        write_values(cluster, topic)
    commit(cluster, "readers", led_far, 30)

    lag = {"name": "klamm_group_lag_offsets", "group": "readers", "topic": led_far.name}
    before = becomes(cluster, monitors, near, [70], **lag)
    size = len(near.stored(led_near.name))
    assert before("klamm_topic_replicated_out_bytes_total", topic=led_near.name) == size
    assert before("klamm_topic_replicated_in_bytes_total", topic=led_far.name) == size
    assert before("klamm_under_replicated_partitions") == before("klamm_offline_partitions") == 0
    assert before("klamm_quorum_state", state="observer") == 1
    assert before("klamm_quorum_leader") == controller.id
    assert monitors.get(controller, "/readyz") == (200, "ready\n")

    stop(far)
    during = becomes(cluster, monitors, near, [3], "klamm_under_replicated_partitions")
    assert during("klamm_under_min_isr_partitions") == 3
    assert during("klamm_isr_shrinks_total") > before("klamm_isr_shrinks_total")
    assert during("klamm_leaderships_total") > before("klamm_leaderships_total")
    from_controller = becomes(cluster, monitors, controller, [1], "klamm_offline_partitions")
    from_controller.check()
    assert from_controller("klamm_cluster_brokers", state="active") == 1

    spoil_record(far.segments(led_near.name)[0], 50)
    cluster.start(far)
    assert monitors.scrape(far)("klamm_recovery_logs") >= 4
    after = becomes(cluster, monitors, near, [0], "klamm_under_replicated_partitions")
    assert after("klamm_isr_expansions_total") >= before("klamm_isr_expansions_total") + 3
    becomes(cluster, monitors, controller, [0], "klamm_offline_partitions")
    with far.connect() as connection:

        def is_repaired():
            connection.fetch(led_near, 50)
            return monitors.scrape(far)("klamm_repairs_total", kind="patch") == 1

        cluster.wait_for("the repair", is_repaired)
    repaired = becomes(cluster, monitors, far, [0], "klamm_damaged_replicas")
    assert repaired("klamm_damage_found_total") == 1


def test_a_broker_without_a_controller_is_alive_and_not_ready(clusters):
    cluster = clusters.new(["controller", "broker"])
    monitors = Monitors(cluster)
    controller, broker = cluster.nodes
    cluster.format()
    broker.start()
    waiting = (503, "waiting to register with the controller\n")
    cluster.wait_for("the reason", lambda: monitors.get(broker, "/readyz") == waiting)
    assert monitors.get(broker, "/healthz") == (200, "alive\n")
    page = monitors.scrape(broker)
    assert (page("klamm_ready"), page("klamm_quorum_leader")) == (0, -1)

    cluster.start(controller)
    cluster.wait_for("readiness", lambda: monitors.get(broker, "/readyz") == (200, "ready\n"))
    # Idle connections give way to a probe.
    idlers = [socket.create_connection((HOST, monitors.ports[broker.id])) for _ in range(100)]
    assert monitors.get(broker, "/nothing")[0] == 404
    for idler in idlers:
        idler.close()


def switch(node, kind, name, key, value):
    change = {"name": key, "operation": DELETE if value is None else SET, "value": value}
    with node.connect() as connection:
        resource = {"type": kind, "name": name, "configs": [change]}
        assert connection.call(ALTER_CONFIGS, resources=[resource]).results[0].error == Error.NONE


def is_logged(node, client_id):
    """Sends a request whose line, if there is one, is written before its response is."""
    before = node.log().count("Request")
    with node.connect() as connection:
        header = struct.pack(">hhih", API_VERSIONS.key, 0, 4711, len(client_id))
        connection.socket.sendall(frame(header + client_id))
        connection.receive_frame()
    return node.log().count("Request") > before


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_request_log_is_switched_live_and_escapes_what_clients_say(clusters, log_format):
    settings = {"klamm.log.format": log_format, "no.such.setting": 1}
    cluster, _ = launch(clusters, [COMBINED], settings)
    (node,) = cluster.nodes
    assert not is_logged(node, b"before")
    switch(node, LOGGER, "1", "kafka.request.logger", "DEBUG")
    assert is_logged(node, HOSTILE)
    with node.connect() as connection:
        connection.call(CREATE_TOPICS, topics=[{"name": "no/such"}])
        connection.socket.sendall(frame(struct.pack(">hhih", 4321, 0, 0, len(HOSTILE)) + HOSTILE))
        assert connection.is_closed_by_broker()
    switch(node, LOGGER, "1", "kafka.request.logger", None)
    assert not is_logged(node, b"between")
    switch(node, BROKER, "", "klamm.log.requests", "true")
    cluster.wait_for("the setting", lambda: is_logged(node, b"again"))
    switch(node, LOGGER, "1", "kafka.request.logger", "WARN")
    assert not is_logged(node, b"after")
    stop(node)

    log = node.log_path.read_bytes().decode()
    lines = log.removesuffix("\n").split("\n")
    assert all(line.isprintable() and not line.startswith("2030") for line in lines)
    if log_format == "text":
        escaped = r"x\" api=\"Forged\\\n2030-01-01T00:00:00.000Z ERROR \u001b[2J\xff\u0000\u202eé"
        assert f' client_id="{escaped}" version=0 correlation_id=4711 ' in log
        assert re.search(r'api="CreateTopics" error="INVALID_TOPIC_EXCEPTION".*"no/such"', log)
        return
    entries = [json.loads(line) for line in lines]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
    assert any("no.such.setting" in entry["message"] for entry in entries)
    (entry, *_) = [entry for entry in entries if entry.get("correlation_id") == 4711]
    assert entry["client_id"] == HOSTILE.decode(errors="backslashreplace")
    assert (entry["api"], entry["principal"]) == ("ApiVersions", "User:ANONYMOUS")
    assert any(entry.get("error") == "CLOSED" for entry in entries)


def test_request_log_names_the_user_and_shows_no_secret(clusters):
    settings = {"klamm.log.requests": "true", "klamm.log.level": "debug"}
    secured = secure.SecureCluster(clusters.new([COMBINED]), settings).start()
    (node,) = secured.cluster.nodes
    for mechanism in secure.MECHANISMS:
        with secured.dial("SASL_PLAINTEXT") as connection:
            secure.log_in(connection, "alice", mechanism)
            connection.call(API_VERSIONS, 0)
    with secured.connect("admin") as connection:
        change = {"name": "ssl.key.password", "operation": SET, "value": "hunter2"}
        connection.call(
            ALTER_CONFIGS, resources=[{"type": BROKER, "name": "1", "configs": [change]}]
        )
    log = node.log()
    assert 'api="SaslAuthenticate"' in log
    assert re.search(r'api="IncrementalAlterConfigs".* principal="User:admin"', log)
    for secret in ("hunter2", secure.password_of("alice"), secure.password_of("admin")):
        assert secret not in log
