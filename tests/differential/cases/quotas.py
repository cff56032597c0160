"""Client quotas. No case sets one that could slow down another case's client."""

from itertools import product

from rights import climb, cluster

from cases import case, guarded

PRODUCE, CONSUME = "producer_byte_rate", "consumer_byte_rate"
REQUESTS, MUTATIONS = "request_percentage", "controller_mutation_rate"
CONNECTIONS = "connection_creation_rate"
EXACT, DEFAULT, ANY = range(3)


def entry(entity, rates):
    """Both are dictionaries, or lists of pairs. A rate of None is removed."""
    entity, rates = (it.items() if isinstance(it, dict) else it for it in [entity, rates])
    return {
        "Entity": [{"EntityType": kind, "EntityName": name} for kind, name in entity],
        "Ops": [{"Key": key, "Value": it or 0, "Remove": it is None} for key, it in rates],
    }


def alter(*entries, **more):
    return "AlterClientQuotas", {"Entries": list(entries)} | more


def describe(*components, strict=False):
    fields = ["EntityType", "MatchType", "Match"]
    components = [dict(zip(fields, it, strict=False)) for it in components]
    components = [{"Match": None} | it for it in components]
    return "DescribeClientQuotas", {"Components": components, "Strict": strict}


def settle(w):
    """Kafka's broker applies changes in order, so it has applied all once it shows a new one."""
    name = w.name(f"marker-{len(w.transcript)}").upper()
    w.do(alter(entry({"client-id": name}, {PRODUCE: 1})))
    w.until(describe(("client-id", EXACT, name)), lambda reply: reply["Entries"])


def show(w, kind, name):
    settle(w)
    w.ask(describe((kind, EXACT, name)))


def address(w, number):
    """Returns a loopback address that no client has, and that is this case's own."""
    return f"127.9.{w.version('AlterClientQuotas')}.{number}"


@case("AlterClientQuotas")
def sets_changes_and_removes(w):
    user = w.name("u")
    for rates in [
        {PRODUCE: 1024, CONSUME: 2048, REQUESTS: 12.5, MUTATIONS: 0.1},
        {PRODUCE: 1, CONSUME: None},
        {CONSUME: None, CONNECTIONS: None, "unknown": None},
        {},
        dict.fromkeys([PRODUCE, REQUESTS, MUTATIONS]),
    ]:
        w.ask(alter(entry({"user": user}, rates)))
        show(w, "user", user)
    w.ask(alter())


@case("AlterClientQuotas")
def only_validates(w):
    entries = [entry({kind: w.name("n")}, {PRODUCE: 1}) for kind in ["user", "other"]]
    w.ask(alter(*entries, ValidateOnly=True))
    show(w, "user", w.name("n"))


@case("AlterClientQuotas")
def the_range_of_each_rate(w):
    values = [0, -1, 0.5, 1.0000001, 0.9999999, 2**31 - 1, 2**31, 2**63, 1e19]
    for entity, key, value in product(
        [{"client-id": w.name("c")}, {"ip": address(w, 1)}],
        [PRODUCE, CONSUME, REQUESTS, MUTATIONS, CONNECTIONS, "unknown"],
        [*values, float("nan"), float("inf")],
    ):
        if value == 1.0000001 or (key == CONNECTIONS) == ("ip" in entity):
            w.ask(alter(entry(entity, {key: value}), ValidateOnly=True))


@case("AlterClientQuotas")
def bad_entities(w):
    user, ip = w.name("u"), address(w, 2)
    for entity in [{}, {"other": user}, {"": user}, {"user": ""}, {"client-id": ""}]:
        w.ask(alter(entry(entity, {PRODUCE: 1})))
    for entity in [{"ip": ""}, {"ip": "[x]"}, {"ip": ip, "user": user}]:
        w.ask(alter(entry(entity, {CONNECTIONS: 1})))
    w.ask(alter(entry([("user", w.name("first")), ("user", user)], {PRODUCE: 1})))
    show(w, "user", user)


@case("AlterClientQuotas")
def each_entity_fails_as_a_whole(w):
    rates = [[(PRODUCE, 1), (CONSUME, -1)], [(PRODUCE, 1), (PRODUCE, 2)], [(PRODUCE, 1)]]
    user = w.name("u")
    w.ask(alter(*(entry({"user": user, "client-id": f"c{n}"}, it) for n, it in enumerate(rates))))
    show(w, "user", user)


@case("AlterClientQuotas")
def one_entity_twice(w):
    w.ask(alter(*(entry({"user": w.name("u")}, {key: 1}) for key in [PRODUCE, CONSUME])))
    show(w, "user", w.name("u"))


@case("AlterClientQuotas")
def addresses(w):
    for name in [address(w, 3), f"::ffff:{address(w, 4)}", f"[::ffff:{address(w, 5)}]"]:
        w.ask(alter(entry({"ip": name}, {CONNECTIONS: 7})))
        show(w, "ip", name)
    w.ask(alter(entry({"ip": None}, {CONNECTIONS: 7}), ValidateOnly=True))


@case("AlterClientQuotas")
def a_host_name(w):
    w.ask(alter(entry({"ip": "localhost"}, {CONNECTIONS: 7}), ValidateOnly=True))


@case("DescribeClientQuotas")
def filters(w):
    user, client = w.name("u"), w.name("c")
    entities = [{"user": user}, {"client-id": client}]
    pairs = [(user, client), (user, None), (None, client)]
    entities += [{"user": name, "client-id": id} for name, id in pairs]
    w.do(alter(*(entry(it, {PRODUCE: rate}) for rate, it in enumerate(entities, 1))))
    settle(w)
    for of_user, of_client, strict in product(
        [None, (EXACT, user), (EXACT, ""), (DEFAULT,), (ANY,)],
        [None, (EXACT, client), (DEFAULT,), (ANY,)],
        [False, True],
    ):
        parts = {"user": of_user, "client-id": of_client}
        request = describe(*((kind, *it) for kind, it in parts.items() if it), strict=strict)
        reply = w.until(request, bool)
        own = [
            it
            for it in reply["Entries"]
            if any(part["EntityName"] in (user, client) for part in it["Entity"])
        ]
        w.note(request[0], reply | {"Entries": own})


@case("DescribeClientQuotas")
def bad_filters(w):
    for components in [
        [("", EXACT, "a")],
        [("other", EXACT, "a")],
        [("user", EXACT)],
        [("user", DEFAULT, "a")],
        [("user", ANY, "a")],
        [("user", 7)],
        [("user", ANY), ("user", DEFAULT)],
        [("ip", ANY), ("user", ANY)],
        [("client-id", DEFAULT), ("ip", DEFAULT)],
    ]:
        w.ask(describe(*components))


@guarded("DescribeClientQuotas")
def needs_describe_configs(w):
    request = describe(("user", EXACT, w.name("u")))
    climb(w, request, cluster("Describe"), cluster("DescribeConfigs"))


@guarded("AlterClientQuotas")
def needs_alter_configs(w):
    request = alter(entry({"user": w.name("u"), "client-id": None}, {PRODUCE: 1}))
    climb(w, request, cluster("Alter"), cluster("AlterConfigs"))
