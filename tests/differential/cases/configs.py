from asks import BROKER, GROUP, TOPIC, describe_configs, edit_config, has_value, topic

from cases import case


@case("DescribeConfigs")
def of_a_topic(w):
    name = topic(w, configs={"retention.ms": "5000000"})
    w.ask(describe_configs(TOPIC, name))
    w.ask(
        describe_configs(
            TOPIC, name, ["retention.ms", "segment.bytes", "nonsense"], IncludeSynonyms=True
        )
    )


@case("DescribeConfigs")
def of_the_broker_and_a_group(w):
    keys = [
        "num.partitions",
        "log.retention.hours",
        "message.max.bytes",
        "node.id",
        "ssl.key.password",
        "log.retention.check.interval.ms",
    ]
    w.ask(describe_configs(BROKER, "1", keys, IncludeSynonyms=True))
    w.ask(describe_configs(BROKER, "", keys))
    w.ask(
        describe_configs(
            GROUP,
            w.name("g"),
            ["consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"],
            IncludeSynonyms=True,
        )
    )


@case("DescribeConfigs")
def refusals(w):
    for kind, name in [
        (TOPIC, w.name("missing")),
        (TOPIC, "bad name"),
        (BROKER, "7"),
        (BROKER, "x"),
        (GROUP, ""),
        (99, "x"),
    ]:
        w.ask(describe_configs(kind, name))


def replace_configs(kind, name, configs, **more):
    configs = [{"Name": key, "Value": value} for key, value in configs]
    return "AlterConfigs", {
        "Resources": [{"ResourceType": kind, "ResourceName": name, "Configs": configs}],
        **more,
    }


@case("AlterConfigs")
def replaces_all(w):
    name = topic(w, configs={"retention.ms": "5000000"})
    w.ask(replace_configs(TOPIC, name, [("retention.bytes", "7")], ValidateOnly=True))
    w.ask(replace_configs(TOPIC, name, [("retention.bytes", "9")]))
    w.ask(describe_configs(TOPIC, name, ["retention.bytes"]), until=has_value("9"))
    w.ask(describe_configs(TOPIC, name, ["retention.ms"]))


@case("AlterConfigs")
def refused_replacements(w):
    name = topic(w)
    for configs in [
        [("nonsense", "1")],
        [("retention.ms", "x")],
        [("retention.ms", None)],
        [("retention.ms", "1")] * 2,
    ]:
        w.ask(replace_configs(TOPIC, name, configs))
    for kind, resource in [(TOPIC, w.name("missing")), (TOPIC, ""), (BROKER, "7"), (99, "x")]:
        w.ask(replace_configs(kind, resource, []))
    w.ask(replace_configs(BROKER, "1", [("node.id", "2")], ValidateOnly=True))


@case("IncrementalAlterConfigs")
def each_operation(w):
    name = topic(w)
    for operation, value, result in [
        (0, "compact", "compact"),
        (2, "delete", "compact,delete"),
        (3, "compact", "delete"),
        (0, "compact", "compact"),
        (1, None, "delete"),
    ]:
        w.ask(edit_config(TOPIC, name, "cleanup.policy", value, operation))
        w.ask(describe_configs(TOPIC, name, ["cleanup.policy"]), until=has_value(result))


@case("IncrementalAlterConfigs")
def refused_edits(w):
    name = topic(w)
    for key, value, operation in [
        ("nonsense", "1", 0),
        ("nonsense", None, 1),
        ("retention.ms", "x", 0),
        ("retention.ms", None, 0),
        ("retention.ms", "1", 2),
        ("retention.ms", "1", 9),
    ]:
        w.ask(edit_config(TOPIC, name, key, value, operation))
    for kind, resource in [(TOPIC, w.name("missing")), (BROKER, "7"), (GROUP, ""), (99, "x")]:
        w.ask(edit_config(kind, resource, "retention.ms", "1"))
    w.ask(edit_config(BROKER, "1", "node.id", "2"))


@case("IncrementalAlterConfigs")
def of_a_group(w):
    group, key = w.name("g"), "consumer.session.timeout.ms"
    for value in ["1", "99999999", "50000"]:
        w.ask(edit_config(GROUP, group, key, value))
    w.ask(edit_config(GROUP, group, "nonsense", "1"))
    w.ask(describe_configs(GROUP, group, [key]), until=has_value("50000"))


@case("ListConfigResources")
def lists(w):
    topic(w)
    for kinds in [[], [TOPIC], [99]]:
        w.ask_own(
            ("ListConfigResources", {"ResourceTypes": kinds}), "ConfigResources", "ResourceName"
        )
    w.ask(("ListConfigResources", {"ResourceTypes": [BROKER]}))
