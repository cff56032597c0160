"""Record batches: built for a produce, and taken apart after a fetch."""

import gzip
import struct
from io import BytesIO

from wire import read_varint, varint

HEADER = ">qiibIhiqqqhii"
HEADER_BYTES = struct.calcsize(HEADER)
GZIP, LZ4, TRANSACTIONAL, CONTROL = 1, 3, 16, 32
NO_PRODUCER = (-1, -1, -1)


def crc_step(crc):
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


CRC_TABLE = [crc_step(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 255]
    return crc ^ 0xFFFFFFFF


def zigzag(number):
    return varint(number << 1 ^ number >> 63)


def read_zigzag(source):
    number = read_varint(source)
    return number >> 1 ^ -(number & 1)


def field(text):
    return zigzag(-1) if text is None else zigzag(len(text.encode())) + text.encode()


def batch(
    *values,
    key=None,
    headers=None,
    time=1000,
    flags=0,
    producer=NO_PRODUCER,
    count=None,
    base=0,
    magic=2,
):
    """Its records are 10 ms apart. `producer` is an id, an epoch and a sequence."""
    pairs = [field(name) + field(value) for name, value in (headers or {}).items()]
    tail = zigzag(len(pairs)) + b"".join(pairs)
    records = [
        b"\0" + zigzag(10 * at) + zigzag(at) + field(key) + field(it) + tail
        for at, it in enumerate(values)
    ]
    body = b"".join(zigzag(len(record)) + record for record in records)
    body = gzip.compress(body, mtime=0) if flags & 7 == GZIP else body
    count = len(values) if count is None else count
    last = (count - 1, time, time + 10 * (len(values) - 1))
    checked = struct.pack(">hiqqqhii", flags, *last, *producer, count) + body
    return seal(checked, base, magic)


def seal(checked, base=0, magic=2):
    return struct.pack(">qiibI", base, len(checked) + 9, -1, magic, crc32c(checked)) + checked


def lz4_batch(*values, empty_at):
    """Has a block for each record, and an empty one among them. The values have one length."""
    plain = batch(*values, flags=LZ4)
    size = (len(plain) - HEADER_BYTES) // len(values)
    blocks = [
        struct.pack("<I", 1 << 31 | size) + plain[at : at + size]
        for at in range(HEADER_BYTES, len(plain), size)
    ]
    blocks.insert(empty_at, struct.pack("<IB", 1, 0))
    frame = bytes.fromhex("04224d18604082") + b"".join(blocks) + bytes(4)
    return seal(plain[21:HEADER_BYTES] + frame)


def unpack(data):
    """The batches as dictionaries. One that is cut short shows only as such."""
    batches = []
    while data:
        size = 12 + int.from_bytes(data[8:12], "big")
        if len(data) < max(size, HEADER_BYTES):
            return [*batches, {"CutAfter": len(data)}]
        names = "BaseOffset Length LeaderEpoch Magic Crc Flags LastDelta FirstTimestamp MaxTimestamp ProducerId ProducerEpoch Sequence Count"
        header = dict(zip(names.split(), struct.unpack(HEADER, data[:HEADER_BYTES]), strict=True))
        assert header.pop("Crc") == crc32c(data[21:size])
        body = data[HEADER_BYTES:size]
        if header["Flags"] & 7 == GZIP:
            body = gzip.decompress(body)
        if header["Flags"] & 7:
            del header["Length"]
        if header["Flags"] & 7 <= GZIP:
            source = BytesIO(body)
            header["Body"] = " ".join(
                source.read(read_zigzag(source)).hex() for _ in range(header["Count"])
            )
        batches.append(header)
        data = data[size:]
    return batches


def records_of(data: bytes) -> list[dict]:
    """The key, value and headers of each record, as text."""

    def text(source: BytesIO) -> str | None:
        size = read_zigzag(source)
        return None if size < 0 else source.read(size).decode()

    records = []
    for body in [body for it in unpack(data) for body in it["Body"].split()]:
        source = BytesIO(bytes.fromhex(body)[1:])
        read_zigzag(source), read_zigzag(source)
        record = {"Key": text(source), "Value": text(source)}
        headers = [f"{text(source)}={text(source)}" for _ in range(read_zigzag(source))]
        records.append(record | {"Headers": " ".join(headers)})
    return records
