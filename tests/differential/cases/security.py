"""SASL, ACLs, SCRAM passwords and quotas, and what a user with some rights can do."""

from .commits import commit_request, fetch_request
from .configs import describing, resource
from .consumers import Consumer
from .groups import Member, await_coordinator
from .registry import case
from .requests import batch, fetch, fill, list_offsets, metadata, position, produce, read, succeeded

ANY, TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 1, 2, 3, 4, 5
MATCH, LITERAL, PREFIXED = 2, 3, 4
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, DESCRIBE_CONFIGS = 2, 3, 4, 5, 6, 7, 8, 10
DENY, ALLOW = 2, 3
TENANT = "tenant"


def acl(kind, name, operation, **fields):
    pattern = {"resourceType": kind, "resourceName": name, "resourcePatternType": LITERAL}
    entry = {"principal": f"User:{TENANT}", "host": "*", "operation": operation}
    return pattern | entry | {"permissionType": ALLOW} | fields


def acl_filter(name, pattern=ANY, **fields):
    return {
        "resourceTypeFilter": ANY,
        "resourceNameFilter": name,
        "patternTypeFilter": pattern,
        "principalFilter": None,
        "hostFilter": None,
        "operation": ANY,
        "permissionType": ANY,
    } | fields


def grant(peer, *acls):
    assert succeeded(peer.call("CreateAcls", version=3, creations=acls))
    peer.catch_up()
    last = acl_filter(acls[-1]["resourceName"], operation=acls[-1]["operation"])
    peer.call("DescribeAcls", version=3, until=lambda reply: reply.resources, **last)


# SASL


@case("SaslHandshake")
def sasl_handshake(peer):
    peer.ask("no SASL here", "SaslHandshake", mechanism="PLAIN")
    for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "plain"):
        peer.ask(mechanism, "SaslHandshake", by=peer.newcomer(), mechanism=mechanism)


@case("SaslAuthenticate")
def sasl_authenticate(peer):
    peer.ask("no SASL here", "SaslAuthenticate", authBytes=b"")
    right = f"{TENANT}\0{TENANT}-secret"
    tokens = [f"\0{right}", f"{TENANT}\0{right}", f"other\0{right}", f"\0{right}\0", right]
    for token in (*tokens, f"\0{TENANT}\0wrong", "\0unknown\0x", f"\0{TENANT}\0"):
        link = peer.newcomer()
        peer.call("SaslHandshake", by=link, mechanism="PLAIN")
        reply = peer.ask(repr(token), "SaslAuthenticate", by=link, authBytes=token.encode())
        if succeeded(reply):
            peer.ask("once more", "SaslAuthenticate", by=link, authBytes=token.encode())
    peer.ask("before the handshake", "Metadata", by=peer.newcomer(), **metadata())


# Administration


@case("CreateAcls")
def create_acls(peer):
    name = peer.name("t")
    good = acl(TOPIC, name, READ)
    peer.ask("new, and twice", "CreateAcls", creations=[good, good, acl(GROUP, name, ALL)])
    peer.ask("again", "CreateAcls", creations=[good])
    peer.ask("none", "CreateAcls", creations=[])
    for flaw in (
        {"resourceName": ""},
        {"resourceType": CLUSTER},
        {"principal": "no-type"},
    ):
        peer.ask(str(flaw), "CreateAcls", creations=[good | flaw])
    peer.catch_up()
    peer.ask(
        "made", "DescribeAcls", until=lambda reply: len(reply.resources) > 1, **acl_filter(name)
    )


def assorted_acls(peer):
    name = peer.name("abc")
    grant(
        peer,
        acl(TOPIC, name, READ),
        acl(TOPIC, name, WRITE, host="10.0.0.1", permissionType=DENY),
        acl(TOPIC, name, READ, resourcePatternType=PREFIXED),
        acl(TOPIC, name[:-1], ALL, resourcePatternType=PREFIXED, principal="User:other"),
        acl(GROUP, name, DELETE),
    )
    return {
        "other operation": acl_filter(name, operation=ALTER),
        "host": acl_filter(name, hostFilter="10.0.0.1"),
        "group": acl_filter(name, LITERAL, resourceTypeFilter=GROUP),
        "prefixed": acl_filter(name, PREFIXED, permissionType=ALLOW),
        "principal": acl_filter(name + "d", MATCH, principalFilter="User:other"),
        "match": acl_filter(name, MATCH),
    }


@case("DescribeAcls")
def describe_acls(peer):
    for label, wanted in assorted_acls(peer).items():
        peer.ask(label, "DescribeAcls", **wanted)


@case("DeleteAcls")
def delete_acls(peer):
    *first, second_last, last = assorted_acls(peer).items()
    for label, wanted in first:
        peer.ask(label, "DeleteAcls", filters=[wanted])
    grant(peer, acl(TOPIC, peer.name("ab"), READ, resourcePatternType=PREFIXED))
    peer.ask("overlapping", "DeleteAcls", filters=[second_last[1], last[1]])
    peer.ask("nothing left", "DeleteAcls", filters=[last[1]])


@case()
def scram_passwords(peer):
    def upsertion(name, mechanism=1, iterations=4096):
        fields = {"iterations": iterations, "salt": b"salt", "saltedPassword": b"salted"}
        return {"name": name, "mechanism": mechanism} | fields

    def alter(label, *upsertions, deletions=()):
        peer.ask(label, "AlterUserScramCredentials", upsertions=upsertions, deletions=deletions)
        peer.catch_up()

    def describe(label, *names):
        peer.ask(label, "DescribeUserScramCredentials", users=[{"name": each} for each in names])

    a, b = peer.name("a"), peer.name("b")
    alter("new", upsertion(a), upsertion(b, 2, 16384))
    alter("another mechanism", upsertion(a, 2, 5000))
    alter("twice", upsertion(a), upsertion(a, 2), upsertion(b, 2, 8000))
    alter("set and deleted", upsertion(a), deletions=[{"name": a, "mechanism": 2}])
    alter("flawed", upsertion(""), upsertion(a, 3), upsertion(b, 1, 4095), upsertion("c", 1, 16385))
    describe("both", a, b)
    describe("twice, and unknown", a, a, peer.name("unknown"))
    alter("delete", deletions=[{"name": each, "mechanism": 1} for each in (a, b)])
    peer.ask("all", "DescribeUserScramCredentials", view=peer.own("results", "user"), users=[])


def entity(**names):
    return [
        {"entityType": kind.replace("_", "-"), "entityName": name} for kind, name in names.items()
    ]


CONNECTIONS = "connection_creation_rate"


def quota(whose, value=1e9, key="producer_byte_rate", remove=False):
    return {"entity": whose, "ops": [{"key": key, "value": value, "remove": remove}]}


@case("AlterClientQuotas")
def alter_quotas(peer):
    user = entity(user=peer.name("u"))
    for label, entry in {
        "user": quota(user),
        "pair": quota(entity(user=peer.name("u"), client_id=None), key="consumer_byte_rate"),
        "mutations": quota(user, 0.5, "controller_mutation_rate"),
        "remove": quota(user, 0.0, remove=True),
        "remove what is not there": quota(entity(client_id=peer.name("c")), 0.0, remove=True),
        "zero": quota(user, 0.0),
        "fraction": quota(user, 1.5),
        "unknown key": quota(user, key="rate"),
        "key twice": {"entity": user, "ops": quota(user)["ops"] * 2},
        "no entity": quota([]),
        "unknown type": quota(entity(group="g")),
        "empty name": quota(entity(user="")),
        "address with user": quota(entity(user="u", ip="10.0.0.1")),
        "address with bytes": quota(entity(ip="10.0.0.1")),
        "request time": quota(user, 50.0, "request_percentage"),
        "a sliver of time": quota(user, 0.25, "request_percentage"),
        "no time": quota(user, 0.0, "request_percentage"),
        "connections": quota(entity(ip="192.0.2.1"), 10.0, CONNECTIONS),
        "connections over IPv6": quota(entity(ip="2001:db8::1"), 10.0, CONNECTIONS),
        "connections from anywhere": quota(entity(ip=None), 1e9, CONNECTIONS),
        "remove connections": quota(entity(ip=None), 0.0, CONNECTIONS, remove=True),
        "no connections": quota(entity(ip="192.0.2.1"), 0.0, CONNECTIONS),
        "part of a connection": quota(entity(ip="192.0.2.1"), 1.5, CONNECTIONS),
        "too many connections": quota(entity(ip="192.0.2.1"), 3e9, CONNECTIONS),
        "connections of a user": quota(user, 10.0, CONNECTIONS),
        "time of an address": quota(entity(ip="192.0.2.1"), 10.0, "request_percentage"),
        "host name": quota(entity(ip="localhost"), 1e9, CONNECTIONS),
    }.items():
        peer.ask(label, "AlterClientQuotas", entries=[entry])
    peer.ask("validate", "AlterClientQuotas", entries=[quota(user)], validateOnly=True)


@case("DescribeClientQuotas")
def describe_quotas(peer):
    def component(kind, name=None, how=0):
        return {"entityType": kind, "matchType": how, "match": name}

    user, client = peer.name("u"), peer.name("c")
    owners = [entity(user=user), entity(user=user, client_id=None), entity(client_id=client)]
    owners.append(entity(user=user, client_id=client))
    peer.call("AlterClientQuotas", entries=[quota(each) for each in owners])
    time = quota(owners[0], 12.5, "request_percentage")
    peer.call("AlterClientQuotas", entries=[time, quota(entity(ip="192.0.2.2"), 5.0, CONNECTIONS)])
    peer.catch_up()
    own = component("user", user)
    for label, components in {
        "user": [own],
        "client": [component("client-id", client)],
        "default client": [own, component("client-id", how=1)],
        "any client": [own, component("client-id", how=2)],
        "address": [component("ip", "192.0.2.2")],
        "twice": [own, own],
        "unknown type": [component("group", "g")],
        "exact without a name": [component("user")],
        "address with user": [own, component("ip", how=2)],
    }.items():
        for strict in (False, True):
            peer.ask(
                f"{label}, {strict}", "DescribeClientQuotas", components=components, strict=strict
            )


# A user with some rights


def three_topics(peer, operation):
    """One that the tenant may use, one that it may only see, and one that is hidden."""
    topics = [peer.topic(name) for name in ("open", "seen", "hidden")]
    grant(
        peer,
        acl(TOPIC, peer.name("open"), operation, resourcePatternType=PREFIXED),
        acl(TOPIC, peer.name("seen"), DESCRIBE, resourcePatternType=PREFIXED),
    )
    return topics


@case()
def some_rights_to_records(peer):
    topics = [*three_topics(peer, ALL), peer.unknown_topic()]
    fill(peer, topics[0])
    for version in (9, 13):
        writes = [(each, 0, batch(peer)) for each in topics]
        peer.ask("write", "Produce", by=TENANT, version=version, **produce(*writes))
    peer.ask("no reply", "Produce", by=TENANT, **produce((topics[1], 0, batch(peer)), acks=0))
    for version in (12, 17):
        peer.ask("read", "Fetch", by=TENANT, version=version, **fetch(*map(read, topics)))
    peer.ask("ends", "ListOffsets", by=TENANT, **list_offsets(*map(position, topics)))
    request = {"transactionalId": None, "transactionTimeoutMs": 1000}
    peer.ask("may write somewhere", "InitProducerId", by=TENANT, until=succeeded, **request)


@case()
def some_rights_to_topics(peer):
    def ask(label, api, **fields):
        peer.ask(label, api, by=TENANT, **fields)

    topics = three_topics(peer, DELETE)
    grant(peer, acl(TOPIC, peer.name("open"), CREATE, resourcePatternType=PREFIXED))
    missing = [peer.name(each) for each in ("seen-missing", "hidden-missing")]
    names = [each.name for each in topics] + missing
    operations = {"includeTopicAuthorizedOperations": True}
    operations["includeClusterAuthorizedOperations"] = True
    for version in (10, 13):
        ask("named", "Metadata", version=version, **metadata(*names, **operations))
    ask("not to be created", "Metadata", **metadata(*missing, allowAutoTopicCreation=True))
    ask("by id", "Metadata", topics=[{"topicId": each.id, "name": None} for each in topics])
    ask("all", "Metadata", view=peer.own("topics", "name"), topics=None)
    ask("named", "DescribeTopicPartitions", topics=[{"name": each} for each in names], cursor=None)
    ask("all", "DescribeTopicPartitions", view=peer.own("topics", "name"), cursor=None)
    ask("settings", "DescribeConfigs", resources=[describing(TOPIC, each) for each in names])
    ask("settings", "IncrementalAlterConfigs", resources=[resource(TOPIC, each) for each in names])

    shape = {"numPartitions": 1, "replicationFactor": 1}
    wishes = [{"name": peer.name(each)} | shape for each in ("open-new", "seen-new")]
    ask("create", "CreateTopics", topics=wishes)
    ask(
        "by id",
        "DeleteTopics",
        timeoutMs=9000,
        topics=[{"topicId": each.id} for each in topics[1:]],
    )
    ask("by name", "DeleteTopics", timeoutMs=9000, topics=[{"name": each} for each in names])


@case()
def some_rights_to_groups(peer):
    def ask(label, api, **fields):
        peer.ask(label, api, by=TENANT, **fields)

    await_coordinator(peer)
    topics = three_topics(peer, READ)
    groups = [peer.name(each) for each in ("open", "seen", "hidden")]
    grant(peer, acl(GROUP, groups[0], READ), acl(GROUP, groups[1], DESCRIBE))
    commits = [(each, 0, 5) for each in topics]
    for group in groups:
        peer.call("OffsetCommit", version=9, **commit_request(group, *commits))
        for version in (9, 10):
            ask("commit", "OffsetCommit", version=version, **commit_request(group, *commits))
        for version in (1, 7, 9, 10):
            request = fetch_request(group, *((each, 0) for each in topics))
            ask("named", "OffsetFetch", version=version, **request)
        for version in (7, 9):
            ask("all", "OffsetFetch", version=version, **fetch_request(group))
    ask("find", "FindCoordinator", coordinatorKeys=groups)
    ask("list", "ListGroups", view=peer.own("groups", "groupId"))
    ask("describe", "DescribeGroups", groups=groups, includeAuthorizedOperations=True)
    ask("delete", "DeleteGroups", groupsNames=groups)
    ask("join", "JoinGroup", **Member(peer, groups[1]).join_request())


@case()
def some_rights_to_consumers(peer):
    def is_assigned(reply):
        return reply.assignment and reply.assignment.topicPartitions

    await_coordinator(peer)
    open_topic, _, hidden = three_topics(peer, READ)
    grant(peer, acl(GROUP, peer.name("g"), READ, resourcePatternType=PREFIXED))
    Consumer(peer, peer.name("g1"), "x", hidden).join("a hidden topic", by=TENANT)
    Consumer(peer, peer.name("g2"), "x", open_topic).join(
        "a pattern over hidden topics",
        by=TENANT,
        until=is_assigned,
        view=lambda reply: reply | {"memberEpoch": reply.memberEpoch > 0},
        subscribedTopicNames=None,
        subscribedTopicRegex=peer.name("(open|hidden)"),
    )
    Consumer(peer, peer.name("g3"), "x", hidden).join("by another", until=is_assigned)
    peer.ask("hidden topics", "ConsumerGroupDescribe", by=TENANT, groupIds=[peer.name("g3")])
