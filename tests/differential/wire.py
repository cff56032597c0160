"""Kafka's messages as dictionaries, by the schemas in Kafka's own client jar.

It shares nothing with the broker's codec, so a fault in that cannot hide itself.
"""

import json
import re
import socket
import struct
import uuid
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path
from subprocess import check_output

ROOT = Path(__file__).parents[2]
NUMBERS = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "float64": "d",
}
SIZED = ("string", "bytes", "records")
NO_ID = uuid.UUID(int=0)
TIMEOUT = 60


@cache
def schemas():
    classpath = check_output([ROOT / "scripts/kafka", "classpath"], text=True).strip()
    directory = Path(classpath.split(":")[0]).parent
    with zipfile.ZipFile(next(directory.glob("kafka-clients-*.jar"))) as jar:
        names = [it for it in jar.namelist() if re.fullmatch(r"common/message/\w+\.json", it)]
        texts = [re.sub(r"(?m)^\s*//.*", "", jar.read(name).decode()) for name in names]
    return {schema["name"]: schema for schema in map(json.loads, texts)}


@cache
def served():
    """The versions of each API that Clattering serves, from the manual's generated table."""
    rows = re.findall(
        r"(?m)^\| (\w+) \| \d+ \| (\d+)–(\d+) \|$", (ROOT / "docs/compatibility.md").read_text()
    )
    return {api: range(int(oldest), int(newest) + 1) for api, oldest, newest in rows}


def within(versions, version):
    if versions in (None, "none"):
        return False
    oldest, _, newest = versions.rstrip("+").partition("-")
    return int(oldest) <= version and (versions.endswith("+") or version <= int(newest or oldest))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(source):
    byte = source.read(1)[0]
    return byte if byte < 128 else byte & 127 | read_varint(source) << 7


class Codec:
    """One message at one version."""

    def __init__(self, name, version):
        self.schema, self.version = schemas()[name], version
        self.is_flexible = within(self.schema["flexibleVersions"], version)
        self.common = {it["name"]: it["fields"] for it in self.schema.get("commonStructs", [])}

    def members(self, field, kind):
        return field.get("fields") or self.common.get(kind, [])

    def split(self, fields):
        present = [it for it in fields if within(it["versions"], self.version)]
        tagged = {it["tag"]: it for it in present if within(it.get("taggedVersions"), self.version)}
        return [it for it in present if it not in tagged.values()], tagged

    def default(self, field):
        kind, given = field["type"], field.get("default")
        if given == "null":
            return None if within(field.get("nullableVersions"), self.version) else []
        if kind == "bool":
            return str(given).lower() == "true"
        if kind in NUMBERS:
            return int(str(given or 0), 0)
        if kind.startswith("[]"):
            return []
        return {"string": given or "", "uuid": NO_ID, "bytes": b"", "records": None}.get(kind, {})

    def length(self, size, code):
        return varint(size + 1) if self.is_flexible else struct.pack(">" + code, size)

    def encode(self, message, fields=None):
        """Fields that this version lacks are left out."""
        fields = self.schema["fields"] if fields is None else fields
        unknown = message.keys() - {it["name"] for it in fields}
        assert not unknown, f"{self.schema['name']} has no {unknown}"
        plain, tagged = self.split(fields)
        out = b"".join(
            self.put(it, it["type"], message.get(it["name"], self.default(it))) for it in plain
        )
        tags = [
            (tag, self.put(it, it["type"], message[it["name"]]))
            for tag, it in sorted(tagged.items())
            if it["name"] in message
        ]
        if self.is_flexible:
            out += varint(len(tags)) + b"".join(
                varint(tag) + varint(len(it)) + it for tag, it in tags
            )
        return out

    def put(self, field, kind, value):
        if kind in NUMBERS:
            return struct.pack(">" + NUMBERS[kind], value)
        if kind == "uuid":
            return value.bytes
        if not kind.startswith("[]") and kind not in SIZED:
            if kind != field["type"] or not within(field.get("nullableVersions"), self.version):
                return self.encode(value, self.members(field, kind))
            return (
                b"\xff" if value is None else b"\1" + self.encode(value, self.members(field, kind))
            )
        code = "h" if kind == "string" else "i"
        if value is None:
            return self.length(-1, code)
        if kind.startswith("[]"):
            return self.length(len(value), code) + b"".join(
                self.put(field, kind[2:], it) for it in value
            )
        data = value.encode() if isinstance(value, str) else value
        return self.length(len(data), code) + data

    def decode(self, source, fields=None):
        plain, tagged = self.split(self.schema["fields"] if fields is None else fields)
        message = {it["name"]: self.take(it, it["type"], source) for it in plain}
        for _ in range(read_varint(source) if self.is_flexible else 0):
            tag, data = read_varint(source), BytesIO(source.read(read_varint(source)))
            field = tagged.get(tag, {"name": f"Tag{tag}", "type": "int8"})
            message[field["name"]] = self.take(field, field["type"], data)
        return message

    def take(self, field, kind, source):
        def number(code):
            return struct.unpack(">" + code, source.read(struct.calcsize(">" + code)))[0]

        if kind in NUMBERS:
            return number(NUMBERS[kind])
        if kind == "uuid":
            return uuid.UUID(bytes=source.read(16))
        may_be_null = kind == field["type"] and within(field.get("nullableVersions"), self.version)
        if not kind.startswith("[]") and kind not in SIZED:
            return (
                None
                if may_be_null and number("b") < 0
                else self.decode(source, self.members(field, kind))
            )
        size = (
            read_varint(source) - 1
            if self.is_flexible
            else number("h" if kind == "string" else "i")
        )
        if size < 0:
            assert may_be_null, f"{field['name']} is null"
            return None
        if kind.startswith("[]"):
            return [self.take(field, kind[2:], source) for _ in range(size)]
        return source.read(size).decode() if kind == "string" else source.read(size)


class Connection:
    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def log_in(self, user):
        """Each user's password is its name."""
        for api, request in [
            ("SaslHandshake", {"Mechanism": "PLAIN"}),
            ("SaslAuthenticate", {"AuthBytes": f"\0{user}\0{user}".encode()}),
        ]:
            self.send(api, 1, request)
            assert self.receive(api, 1)["ErrorCode"] == 0, f"{user} cannot log in"

    def send(self, api, version, request):
        codec = Codec(f"{api}Request", version)
        header = struct.pack(">hhih", codec.schema["apiKey"], version, 1, 4) + b"diff"
        frame = header + b"\0" * codec.is_flexible + codec.encode(request)
        self.socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive(self, api, version):
        """None if the broker has closed the connection."""
        size = self.read(4)
        if not size:
            return None
        source, codec = (
            BytesIO(self.read(int.from_bytes(size, "big"))),
            Codec(f"{api}Response", version),
        )
        source.read(4 + (codec.is_flexible and api != "ApiVersions"))
        reply = codec.decode(source)
        assert not source.read(), f"{api} v{version} has bytes after its end"
        return reply

    def read(self, size):
        data = b""
        try:
            while len(data) < size and (more := self.socket.recv(size - len(data))):
                data += more
        except ConnectionResetError:
            pass
        return data
