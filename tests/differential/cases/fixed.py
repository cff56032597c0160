"""The APIs for what cannot be changed here: delegation tokens, features and the quorum's members."""

from asks import metadata
from rights import cluster, grant
from world import UNKNOWN_ID

from cases import case, guarded

UPGRADE, SAFE_DOWNGRADE = 1, 2
VOTER = {"ClusterId": None, "VoterId": 77, "VoterDirectoryId": UNKNOWN_ID}
LISTENERS = {"Listeners": [{"Name": "CONTROLLER", "Host": "127.0.0.1", "Port": 1}]}


def tokens(api, *requests):
    def without_a_login(w):
        for fields in requests:
            w.ask((api, fields))

    def with_a_login(w):
        reply = w.until((api, requests[0]), bool, line="user")
        # A case gets whichever user is free.
        w.note(api, {name: "<user>" if it == w.user else it for name, it in reply.items()})
        without_a_login(w)

    case(api)(without_a_login)
    guarded(api)(with_a_login)


def principal(kind):
    return {"PrincipalType": kind, "PrincipalName": "other"}


tokens(
    "CreateDelegationToken",
    {"MaxLifetimeMs": -1},
    {"OwnerPrincipalType": None, "OwnerPrincipalName": None},
    {"OwnerPrincipalType": "User", "OwnerPrincipalName": "other"},
    {"Renewers": [principal("User")]},
    {"Renewers": [principal("Group")]},
)
tokens("RenewDelegationToken", {"Hmac": b"hmac", "RenewPeriodMs": -1})
tokens("ExpireDelegationToken", {"Hmac": b"hmac", "ExpiryTimePeriodMs": -1})
tokens("DescribeDelegationToken", {"Owners": None}, {"Owners": []}, {"Owners": [principal("User")]})


def update(*updates, **more):
    updates = [
        {
            "Feature": name,
            "MaxVersionLevel": level,
            "UpgradeType": kind,
            "AllowDowngrade": kind == SAFE_DOWNGRADE,
        }
        for name, level, kind in updates
    ]
    return "UpdateFeatures", {"FeatureUpdates": updates} | more


@case("UpdateFeatures")
def only_the_current_level_is_accepted(w):
    same = ("group.version", 1, UPGRADE)
    for updates in [
        [],
        [same],
        [same, same],
        [same, ("metadata.version", 33, UPGRADE), ("share.version", 2, SAFE_DOWNGRADE)],
        [same, ("share.version", 9, UPGRADE)],
        [("group.version", 2, UPGRADE), same],
        [("group.version", 0, UPGRADE)],
        [("group.version", -1, SAFE_DOWNGRADE)],
        [("group.version", 1, 0)],
        [("group.version", 1, 4)],
        [("metadata.version", 7, SAFE_DOWNGRADE)],
        [("other", 1, UPGRADE)],
        [("other", 0, SAFE_DOWNGRADE)],
    ]:
        w.ask(update(*updates))


@case("UpdateFeatures", since=1)
def a_downgrade(w):
    w.ask(update(("transaction.version", 1, SAFE_DOWNGRADE), ValidateOnly=True))


@case("UnregisterBroker")
def an_unknown_broker(w):
    for id in [77, -1]:
        w.ask(("UnregisterBroker", {"BrokerId": id}))


@case("UnregisterController")
def an_unknown_and_the_active_controller(w):
    for id in [77, -1, w.do(metadata())["ControllerId"]]:
        w.ask(("UnregisterController", {"ControllerId": id}))


def voters(api, valid, *mistakes):
    @case(api)
    def the_quorum_is_static(w):
        own, other = ({"ClusterId": it} for it in [w.do(metadata())["ClusterId"], "another"])
        for fields in [{}, own, other, {"VoterId": -1}, other | {"VoterId": -1}, *mistakes]:
            w.ask((api, valid | fields))
        w.ask((api, {name: it for name, it in valid.items() if name != "VoterDirectoryId"}))


voters("AddRaftVoter", VOTER | LISTENERS | {"TimeoutMs": 30_000}, {"Listeners": []})
voters("RemoveRaftVoter", VOTER)


def changes_the_cluster(api, fields):
    @guarded(api)
    def needs_alter(w):
        for operation in ["AlterConfigs", "Alter"]:
            grant(w, cluster(operation))
            w.ask_as_user((api, fields))


changes_the_cluster(*update(("group.version", 1, UPGRADE)))
changes_the_cluster("UnregisterBroker", {"BrokerId": 77})
changes_the_cluster("UnregisterController", {"ControllerId": 77})
changes_the_cluster("AddRaftVoter", VOTER | LISTENERS | {"TimeoutMs": 30_000})
changes_the_cluster("RemoveRaftVoter", VOTER)
