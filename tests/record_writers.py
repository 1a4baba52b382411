"""Small writers of pictures with labels. Tests show that they give the real writers' bytes."""

import itertools
import json
import struct


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _part(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _checked(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc = _CRC_TABLE[crc & 255 ^ byte] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(data):
    """A TFRecord record."""
    return _checked(struct.pack("<Q", len(data))) + _checked(data)


def tfrecord(pairs):
    def example(image, label):
        features = {b"image": _part(1, _part(1, image)), b"label": _part(3, _part(1, _varint(label)))}
        return _part(1, b"".join(_part(1, _part(1, name) + _part(2, one)) for name, one in features.items()))

    return b"".join(framed(example(*pair)) for pair in pairs)


def mds(*shards):
    """The names and contents of a folder's files, for shards that are each a list of pairs."""
    config = {
        "column_encodings": ["bytes", "int"],
        "column_names": ["image", "label"],
        "column_sizes": [None, 8],
    }
    config |= {"compression": None, "format": "mds", "hashes": [], "size_limit": 1 << 26, "version": 2}
    text, files, listed = json.dumps(config).encode(), [], []
    for number, pairs in enumerate(shards):
        samples = [struct.pack("<I", len(image)) + image + struct.pack("<q", label) for image, label in pairs]
        offsets = itertools.accumulate(map(len, samples), initial=4 * len(samples) + 8 + len(text))
        shard = struct.pack(f"<{len(samples) + 2}I", len(samples), *offsets) + text + b"".join(samples)
        files.append((f"shard.{number:05d}.mds", shard))
        raw = {"basename": files[-1][0], "bytes": len(shard), "hashes": {}}
        listed.append(config | {"raw_data": raw, "samples": len(samples), "zip_data": None})
    return [*files, ("index.json", json.dumps({"shards": listed, "version": 2}, sort_keys=True).encode())]


#: The sizes of a MindRecord file's header and pages.
HEADER, PAGE = 1 << 14, 1 << 20


def mindrecord(pairs, names=("a.mindrecord",), number=0):
    """File `number` of those called `names`. The pictures must fit one page, and the labels be below 128."""

    def joined(records):
        return b"".join(struct.pack("<Q", len(record)) + record for record in records)

    def page(page_id, kind, content, rows):
        facts = {"end_row_id": rows, "page_id": page_id, "page_size": len(content), "page_type": kind}
        groups = [{"id": 0, "offset": 0}]
        return facts | {"page_type_id": 0, "row_group_ids": groups, "shard_id": number, "start_row_id": 0}

    blobs = joined(image for image, _ in pairs)
    maps = joined(b"\x81\xa5label" + bytes([label]) for _, label in pairs)
    assert len(blobs) <= PAGE
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
    header = {
        "header_size": HEADER,
        "index_fields": [{"index_field": "label", "schema_id": 0}],
        "page": [page(0, "BLOB_DATA", blobs, len(pairs)), page(1, "RAW_DATA", maps, 0)],
        "page_size": PAGE,
        "compression_size": 0,
        "schema": [{"blob_fields": ["image"], "desc": "", "schema": schema}],
        "shard_addresses": list(names),
        "shard_id": number,
        "statistics": None,
        "version": "3.0",
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    return joined([text]).ljust(HEADER, b"\0") + blobs.ljust(PAGE, b"\0") + maps
