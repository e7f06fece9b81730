"""DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

from .registry import case
from .topics import BAD_CONFIGS

TOPIC, BROKER, LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
# Their values name ports and directories.
LOCAL_SETTINGS = {"listeners", "advertised.listeners", "controller.quorum.voters", "log.dirs"}


def resource(kind, name, **fields):
    return {"resourceType": kind, "resourceName": name} | fields


def describing(kind, name, keys=None):
    return resource(kind, name, configurationKeys=keys)


def expect_value(peer, label, kind, name, key, value):
    """A broker puts a change into force a moment after it has read it."""

    def is_in_force(reply):
        return [each.value for each in reply.results[0].configs] == [value] * (value is not None)

    peer.catch_up()
    resources = [describing(kind, name, [key])]
    peer.ask(label, "DescribeConfigs", until=is_in_force, resources=resources, includeSynonyms=True)


def without_local_settings(reply):
    for result in reply.results:
        result["configs"] = [each for each in result.configs if each.name not in LOCAL_SETTINGS]
    return reply


@case("DescribeConfigs")
def describe_configs(peer):
    def ask(label, *resources, **fields):
        peer.ask(label, "DescribeConfigs", resources=resources, **fields)

    topic = peer.topic("t", configs={"segment.ms": " 5000", "min.insync.replicas": 2})
    ask("topic", describing(TOPIC, topic.name))
    ask("with synonyms", describing(TOPIC, topic.name), includeSynonyms=True)
    ask("some keys", describing(TOPIC, topic.name, ["segment.ms", "no.such.setting"]))
    ask("no keys", describing(TOPIC, topic.name, []))
    ask("bad topics", *(describing(TOPIC, name) for name in (peer.name("unknown"), "a b", "")))
    ask("cluster", describing(BROKER, ""), includeSynonyms=True)
    ask("bad brokers", describing(BROKER, "2"), describing(BROKER, "one"))
    ask("bad loggers", *(describing(LOGGER, name) for name in ("", "2", "one")))
    ask("unknown type", describing(3, "x"))
    ask("group", describing(GROUP, peer.name("g"), ["no.such.setting"]))
    ask("nothing")
    ask("broker", describing(BROKER, "1"), includeSynonyms=True, view=without_local_settings)


@case("AlterConfigs")
def alter_configs(peer):
    def change(kind, name, *pairs):
        return resource(kind, name, configs=[{"name": key, "value": each} for key, each in pairs])

    def ask(label, *resources, **fields):
        peer.ask(label, "AlterConfigs", resources=resources, **fields)

    topic = peer.topic("t", configs={"flush.ms": 5})
    good = ("segment.ms", "5000")
    ask("replace", change(TOPIC, topic.name, good), at=2)
    ask("only validated", change(TOPIC, topic.name, ("segment.ms", "7")), validateOnly=True)
    for pair in BAD_CONFIGS[:4]:
        ask("{}={}".format(*pair), change(TOPIC, topic.name, pair), validateOnly=True)
    ask("key twice", change(TOPIC, topic.name, good, good))
    ask("bad topics", *(change(TOPIC, name, good) for name in (peer.name("unknown"), "a b", "")))
    ask("unknown type", change(3, "x", good))
    ask("logger", change(LOGGER, "1", ("root", "INFO")))
    ask("another broker", change(BROKER, "2", ("log.roll.ms", "5000")))
    ask("not dynamic", change(BROKER, "1", ("node.id", "5")))
    ask("nothing")
    expect_value(peer, "set", TOPIC, topic.name, *good)
    expect_value(peer, "dropped", TOPIC, topic.name, "flush.ms", str(2**63 - 1))

    ask("broker", change(BROKER, "1", ("log.index.interval.bytes", "99")))
    expect_value(peer, "inherited", TOPIC, topic.name, "index.interval.bytes", "99")
    ask("broker, cleared", change(BROKER, "1"))
    expect_value(peer, "default again", TOPIC, topic.name, "index.interval.bytes", "4096")


@case("IncrementalAlterConfigs")
def incremental_alter_configs(peer):
    def change(kind, name, *steps):
        configs = [{"name": key, "configOperation": how, "value": each} for how, key, each in steps]
        return resource(kind, name, configs=configs)

    def ask(label, *resources, **fields):
        peer.ask(label, "IncrementalAlterConfigs", resources=resources, **fields)

    topic = peer.topic("t", configs={"flush.ms": 5})
    name, good = topic.name, (SET, "segment.ms", "5000")
    ask("set and delete", change(TOPIC, name, good, (DELETE, "flush.ms", None)), at=2)
    expect_value(peer, "set", TOPIC, name, "segment.ms", "5000")
    throttled = "leader.replication.throttled.replicas"
    for how, value, outcome in (
        (APPEND, "0:1,0:2", "0:1,0:2"),
        (APPEND, "0:2,0:3", "0:1,0:2,0:3"),
        (SUBTRACT, "0:1,9:9", "0:2,0:3"),
    ):
        ask("change a list", change(TOPIC, name, (how, throttled, value)))
        expect_value(peer, "list", TOPIC, name, throttled, outcome)

    for key, value in BAD_CONFIGS:
        ask(f"{key}={value}", change(TOPIC, name, (SET, key, value)), validateOnly=True)
    ask("append to a number", change(TOPIC, name, (APPEND, "segment.ms", "1")))
    ask("append null", change(TOPIC, name, (APPEND, throttled, None)))
    ask("delete an unknown key", change(TOPIC, name, (DELETE, "no.such.setting", None)))
    ask("nonsense: operation", change(TOPIC, name, (9, "segment.ms", "1")))
    ask("key twice", change(TOPIC, name, good, good))
    ask("resource twice", change(TOPIC, name, good), change(TOPIC, name, good))
    ask("good and bad", *(change(TOPIC, each, good) for each in (name, peer.name("x"), "a b", "")))
    ask("unknown type", change(3, "x", good))
    ask("nothing")

    interval = "log.index.interval.bytes"
    for label, target, step in (
        ("another broker", "2", (SET, interval, "1")),
        ("not a number", "one", (SET, interval, "1")),
        ("not dynamic", "1", (SET, "node.id", "5")),
        ("bad value", "1", (SET, interval, "-1")),
        ("bad value for the cluster", "", (SET, interval, "many")),
        ("one broker's min.insync.replicas", "1", (SET, "min.insync.replicas", "2")),
        ("no min.insync.replicas at all", "", (DELETE, "min.insync.replicas", None)),
    ):
        ask(label, change(BROKER, target, step))
    ask("unknown logger", change(LOGGER, "1", (SET, "no.such.logger", "INFO")))
    ask("unknown level", change(LOGGER, "1", (SET, "root", "LOUD")))
    ask("root logger deleted", change(LOGGER, "1", (DELETE, "root", None)))
    ask("root logger", change(LOGGER, "1", (SET, "root", "INFO")))

    for target, how, value, outcome in (
        ("", SET, "100", "100"),
        ("1", SET, "200", "200"),
        ("1", DELETE, None, "100"),
        ("", DELETE, None, "4096"),
    ):
        ask("layers", change(BROKER, target, (how, interval, value)))
        expect_value(peer, "layers of a broker", BROKER, "1", interval, outcome)
        expect_value(peer, "layers of a topic", TOPIC, name, "index.interval.bytes", outcome)


@case("ListConfigResources")
def list_config_resources(peer):
    def own_and_brokers(reply):
        shown = [
            each
            for each in reply.configResources
            if each.resourceName.isdigit() or each.resourceName.startswith(peer.name(""))
        ]
        keyed = {f"{each.resourceName} {each.get('resourceType')}": True for each in shown}
        return reply | {"configResources": keyed}

    peer.topic("t")
    for kinds in ([], [TOPIC], [BROKER, LOGGER], [CLIENT_METRICS], [TOPIC, 3]):
        peer.ask(f"types {kinds}", "ListConfigResources", view=own_and_brokers, resourceTypes=kinds)
