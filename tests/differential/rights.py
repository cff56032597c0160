"""ACLs as requests have them, and the way to give them to a case's user."""

from world import is_clean

OPERATIONS = "All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite"
ANY, MATCH, LITERAL = 1, 2, 3
PREFIXED = {"ResourcePatternType": 4}
DENY = {"PermissionType": 2}


def on(kind):
    return lambda operation, name="kafka-cluster": {
        "ResourceType": kind,
        "ResourceName": name,
        "Operation": 2 + OPERATIONS.split().index(operation),
    }


on_topic, on_group, cluster, on_id = map(on, [2, 3, 4, 5])


def acl(right, principal):
    usual = {"ResourcePatternType": LITERAL, "Host": "*", "PermissionType": 3}
    return usual | {"Principal": principal} | right


def acl_filter(principal, name=None, **more):
    kinds = ["ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"]
    texts = {"ResourceNameFilter": name, "PrincipalFilter": principal, "HostFilter": None}
    return dict.fromkeys(kinds, ANY) | texts | more


def await_count(w, principal, count):
    def has_all(reply):
        return sum(len(it["Acls"]) for it in reply["Resources"]) == count

    w.until(("DescribeAcls", acl_filter(principal)), has_all, 3)


def grant(w, *rights):
    w.do(("CreateAcls", {"Creations": [acl(it, f"User:{w.user}") for it in rights]}))
    w.granted += len(rights)
    await_count(w, f"User:{w.user}", w.granted)


def revoke_all(w):
    w.do(("DeleteAcls", {"Filters": [acl_filter(f"User:{w.user}")]}))
    await_count(w, f"User:{w.user}", 0)


def climb(w, request, *rights):
    """Asks before each right is granted, and once more, which must succeed."""
    for right in rights:
        w.ask_as_user(request)
        grant(w, right)
    reply = w.ask_as_user(request)
    assert is_clean(reply), f"{request} gave {reply}"
