"""The main job with NumPy alone: pack shards, and stream them through the training recipe.

Arguments: a folder or s3:// prefix to write to, and optionally storage_options as JSON.
"""

import json
import struct
import sys
import zlib

import numpy as np

import feedline as fl
from feedline import transforms as T


def grey_png(level):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, pixels = struct.pack(">IIBBBBB", 40, 30, 8, 0, 0, 0, 0), (b"\0" + bytes([level]) * 40) * 30
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(pixels))
        + chunk(b"IEND", b"")
    )


options = json.loads(sys.argv[2]) if len(sys.argv) > 2 else None
with fl.ShardWriter(sys.argv[1] + "/train-%04d.tar", maxcount=40, storage_options=options) as writer:
    for number in range(100):
        writer.write({"__key__": str(number), "png": grey_png(number), "cls": number})

recipe = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)]
fields = {"image": fl.Image("jpg;png", recipe), "label": fl.Int("cls")}
data = fl.Dataset(sys.argv[1] + "/train-{0000..0002}.tar", fields, storage_options=options)
seen = []
for batch in fl.Loader(data, batch_size=64, shuffle=True):
    np.testing.assert_allclose(batch["image"][:, 1, 100, 100], (batch["label"] / 255 - 0.5) / 0.25, atol=1e-5)
    seen += batch["label"].tolist()
assert sorted(seen) == list(range(100)) != seen
print(fl.__file__)
