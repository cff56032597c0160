"""The exchanges of SASL, and every API before one."""

import hashlib
import hmac
from base64 import b64decode, b64encode

from asks import alter_credentials, credential, describe_credentials
from wire import served
from world import is_clean

from cases import guarded

METADATA = ("Metadata", {"Topics": []})
HASHES = {1: "sha256", 2: "sha512"}


def send(w, request, version=None):
    try:
        return w.start(request, "stranger", version)()
    except (BrokenPipeError, ConnectionResetError):
        w.connections.pop("stranger").socket.close()
        return None


def handshake(w, mechanism):
    return send(w, ("SaslHandshake", {"Mechanism": mechanism}), 1)


def token(w, text):
    return send(w, ("SaslAuthenticate", {"AuthBytes": text.encode()}))


def note_end(w, reply):
    """Also notes whether requests are served afterwards, and starts afresh."""
    w.note("SaslAuthenticate", reply)
    w.note("Metadata", {"IsServed": send(w, METADATA) is not None})
    if "stranger" in w.connections:
        w.connections.pop("stranger").socket.close()


@guarded("SaslHandshake", since=1)
def every_api_before_a_login(w):
    for api in sorted(served().keys() - {"ApiVersions", "SaslHandshake"}):
        w.note(api, send(w, (api, {})))
        note_end(w, {})


@guarded("SaslAuthenticate")
def plain_tokens(w):
    for text in [
        "",
        "admin",
        "\0admin\0",
        "\0\0admin",
        "\0nobody\0x",
        "\0admin\0admin\0",
        "other\0admin\0admin",
        "admin\0admin\0admin",
    ]:
        handshake(w, "PLAIN")
        note_end(w, token(w, text))


@guarded("SaslAuthenticate")
def a_second_login(w):
    for mechanism, user in [("PLAIN", "admin"), ("PLAIN", "user0"), (None, "admin")]:
        handshake(w, "PLAIN")
        token(w, "\0admin\0admin")
        if mechanism:
            w.note("SaslHandshake", handshake(w, mechanism))
        note_end(w, token(w, f"\0{user}\0{user}"))


def scram(w, number, user, password, header="n,,", nonce_for=str):
    """The last reply, with the broker's signature replaced by whether it is right."""
    name = HASHES[number]
    handshake(w, f"SCRAM-SHA-{name[3:]}")
    first = f"n={user},r=abc"
    reply = token(w, header + first)
    if not reply or reply["ErrorCode"]:
        return reply
    challenge = reply["AuthBytes"].decode()
    fields = dict(it.split("=", 1) for it in challenge.split(","))
    salted = hashlib.pbkdf2_hmac(name, password, b64decode(fields["s"]), int(fields["i"]))
    last = f"c={b64encode(header.encode()).decode()},r={nonce_for(fields['r'])}"
    transcript = f"{first},{challenge},{last}".encode()
    key = hmac.digest(salted, b"Client Key", name)
    mask = hmac.digest(hashlib.new(name, key).digest(), transcript, name)
    proof = b64encode(bytes(a ^ b for a, b in zip(key, mask, strict=True)))
    reply = token(w, f"{last},p={proof.decode()}")
    signature = hmac.digest(hmac.digest(salted, b"Server Key", name), transcript, name)
    return reply | {"AuthBytes": reply["AuthBytes"] == b"v=" + b64encode(signature)}


def scram_user(w, number):
    user = w.name(HASHES[number])
    salted = hashlib.pbkdf2_hmac(HASHES[number], b"right", b"salt", 4096)
    stored = {"Mechanism": number, "Iterations": 4096, "Salt": b"salt", "SaltedPassword": salted}
    w.do(alter_credentials(credential(user) | stored))
    w.until(describe_credentials(user), is_clean)
    return user


@guarded("SaslAuthenticate")
def scram_exchanges(w):
    for number in HASHES:
        user = scram_user(w, number)
        note_end(w, scram(w, number, user, b"right"))
        note_end(w, scram(w, number, user, b"wrong"))
        note_end(w, scram(w, number, "nobody", b"right"))
        note_end(w, scram(w, 3 - number, user, b"right"))
        for header in [f"n,a={user},", "n,a=other,", "y,,", "p=tls-unique,,"]:
            note_end(w, scram(w, number, user, b"right", header))
        note_end(w, scram(w, number, user, b"right", nonce_for=lambda it: it + "x"))


@guarded("SaslAuthenticate")
def a_repeated_nonce(w):
    note_end(w, scram(w, 1, scram_user(w, 1), b"right", nonce_for=lambda it: "abc" + it))
