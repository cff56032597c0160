"""The APIs of ACLs, of SCRAM credentials and of SASL."""

from asks import alter_credentials, credential, describe_credentials
from rights import DENY, MATCH, PREFIXED, acl, acl_filter, await_count, cluster, on_group, on_topic
from world import is_clean

from cases import case, guarded


def several(w):
    who, name = f"User:{w.prefix}", w.name("t")
    rights = [
        on_topic("Read", name),
        on_topic("Write", name) | DENY | {"Host": "192.0.2.1"},
        on_topic("Read", w.prefix) | PREFIXED,
        on_topic("All", "*"),
        on_group("Read", name),
    ]
    w.do(("CreateAcls", {"Creations": [acl(it, who) for it in rights]}))
    await_count(w, who, len(rights))
    return who, name


@guarded("CreateAcls")
def valid_and_invalid(w):
    who, right = f"User:{w.prefix}", on_topic("Read", w.name("t"))
    for change in [
        {},
        {},
        {"ResourceName": ""},
        {"Principal": "nobody"},
        {"Principal": ""},
        {"Principal": ":"},
        {"Host": ""},
        {"Host": "example.com"},
        {"Host": "10.0.0.0/33"},
        {"Host": "10.0.0.1/8"},
        {"Host": "2001:db8::/32"},
        {"Host": "a/b"},
        {"Operation": 15},
        cluster("Read", "other"),
        *({it: 1} for it in ["ResourceType", "ResourcePatternType", "Operation", "PermissionType"]),
        {"ResourcePatternType": MATCH},
        {"Operation": 0},
        {"Operation": 99},
    ]:
        w.ask(("CreateAcls", {"Creations": [acl(right | change, who), acl(right, who)]}))
    w.ask(("CreateAcls", {"Creations": []}))


@guarded("DescribeAcls")
def filters(w):
    who, name = several(w)
    for more in [
        {},
        {"name": name},
        {"name": name, "PatternTypeFilter": MATCH, "ResourceTypeFilter": 2},
        {"PatternTypeFilter": MATCH},
        {"PatternTypeFilter": 4},
        {"Operation": 3},
        {"PermissionType": 2},
        {"HostFilter": "*"},
        {"name": ""},
        {"Operation": 0},
        {"Operation": 99},
    ]:
        w.ask(("DescribeAcls", acl_filter(who, **more)))


@guarded("DeleteAcls")
def overlapping_filters(w):
    who, name = several(w)
    for more in [{"Operation": 0}, {"Operation": 99}, {"name": "none"}]:
        w.ask(("DeleteAcls", {"Filters": [acl_filter(who, **more)]}))
    w.ask(("DeleteAcls", {"Filters": [acl_filter(who, name), acl_filter(who, Operation=3)]}))
    await_count(w, who, 1)
    w.ask(("DescribeAcls", acl_filter(who)))


@case("DescribeAcls")
def described_without_an_authorizer(w):
    w.ask(("DescribeAcls", acl_filter(None)))


@case("CreateAcls")
def created_without_an_authorizer(w):
    w.ask(("CreateAcls", {"Creations": [acl(cluster("Alter"), "User:a")]}))


@case("DeleteAcls")
def deleted_without_an_authorizer(w):
    w.ask(("DeleteAcls", {"Filters": [acl_filter(None)]}))


@case("SaslHandshake")
def handshake_without_sasl(w):
    w.ask(("SaslHandshake", {"Mechanism": "PLAIN"}))


@case("SaslAuthenticate")
def token_without_sasl(w):
    w.ask(("SaslAuthenticate", {"AuthBytes": b"\0a\0b"}))


@case("AlterUserScramCredentials")
def altered(w):
    a, b = w.name("a"), w.name("b")
    for change in [{"Name": ""}, {"Mechanism": 0}, {"Iterations": 4095}, {"Iterations": 16385}]:
        w.ask(alter_credentials(credential(a) | change, credential(b)))
    w.ask(alter_credentials(credential(a), credential(a)))
    w.ask(alter_credentials(credential(a), credential(a) | {"Mechanism": 2}))
    w.ask(alter_credentials(credential(b), deletions=[(b, 1)]))
    for deletion in [("", 1), (b, 9), (b, 2), (b, 1), (b, 1)]:
        w.ask(alter_credentials(deletions=[deletion]))
    w.ask(alter_credentials())


@case("DescribeUserScramCredentials")
def described(w):
    a = w.name("a")
    w.do(alter_credentials(credential(a)))
    w.do(alter_credentials(credential(a) | {"Mechanism": 2, "Iterations": 8192}))
    w.ask(
        describe_credentials(a),
        until=lambda it: is_clean(it) and len(it["Results"][0]["CredentialInfos"]) == 2,
    )
    w.ask(describe_credentials(a, a, w.name("missing"), ""))
    w.ask_own(describe_credentials(), "Results", "User")
