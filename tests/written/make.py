"""Writes the files beside it with each format's own writer, and notes what its own reader gives for them.

They were made with tensorflow-cpu 2.22.1 and mosaicml-streaming 0.13.0, which the tests do without:

    python tests/written/make.py tfrecord
    python tests/written/make.py mds
"""

import decimal
import io
import pickle
import pprint
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

RNG = np.random.default_rng(0)


def picture(mode="RGB"):
    return Image.frombytes(mode, (3, 2), RNG.bytes(len(Image.new(mode, (3, 2)).tobytes())))


def encoded(kind):
    out = io.BytesIO()
    picture().save(out, kind)
    return out.getvalue()


def tfrecord(folder):
    import tensorflow as tf
    from tensorflow import train

    def feature(kind, values):
        lists = {"bytes": train.BytesList, "float": train.FloatList, "int64": train.Int64List}
        return train.Feature(**{f"{kind}_list": lists[kind](value=values)})

    def steps(kind, lists):
        return train.FeatureList(feature=[feature(kind, values) for values in lists])

    def example(at):
        features = {
            "image/encoded": feature("bytes", [encoded("PNG")]),
            "image/class/label": feature("int64", [at + 1]),
            "Make": feature("bytes", [f"BMW 猫 {at}".encode()]),
            "boxes": feature("float", [0.1, -2.5, 3e20, 4][: 2 * at]),
            "ids": feature("int64", [-1, 2**63 - 1, -(2**63), 300][: at + 2]),
            "names": feature("bytes", [b"cat", b'"dog"'][:at]),
        }
        late = {"late": feature("int64", [7]), "unset": train.Feature()} if at == 2 else {}
        return train.Example(features=train.Features(feature=features | late))

    def sequence(at):
        lists = {
            "frames": steps("float", RNG.random((at + 1, 2))),
            "ragged": steps("int64", [[1], [], [2, 3]][: at + 1]),
            "words": steps("bytes", [[b"a"], [b"b", b"c"]][:at]),
            "label": steps("int64", [[at]]),
        }
        context = train.Features(feature={"label": feature("int64", [at])})
        return train.SequenceExample(context=context, feature_lists=train.FeatureLists(feature_list=lists))

    def plain():
        features = {"image": feature("bytes", [encoded("PNG")]), "label": feature("int64", [300])}
        return train.Example(features=train.Features(feature=features))

    def listed(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    def read(record):
        message = train.SequenceExample.FromString(record.numpy())
        values = {name: listed(feature) for name, feature in message.context.feature.items()}
        for name, lists in message.feature_lists.feature_list.items():
            values[f"feature_lists/{name}" if name in values else name] = list(map(listed, lists.feature))
        return values

    examples = [example(at) for at in range(3)]
    files = {
        "examples.tfrecord": examples,
        "examples.tfrecord.gz": examples,
        "sequences.tfrecord": [sequence(at) for at in range(3)],
        "plain.tfrecord": [plain(), plain()],
    }
    for name, messages in files.items():
        path, compression = str(folder / name), "GZIP" if name.endswith(".gz") else ""
        with tf.io.TFRecordWriter(path, compression) as writer:
            for message in messages:
                writer.write(message.SerializeToString(deterministic=True))
        yield name, [read(record) for record in tf.data.TFRecordDataset(path, compression)]


def mds(folder):
    from streaming import LocalDataset, MDSWriter, StreamingDataset
    from streaming.base.util import merge_index

    def every_encoding(at):
        numbers = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
        return {name: getattr(np.iinfo(name), ["min", "max"][at]) for name in numbers} | {
            **dict.fromkeys(["float16", "float32", "float64", "str_float"], 0.1 - at),
            "bytes": b"\xff\0" * at,
            "str": "猫" * at,
            "int": -at,
            "str_int": -(10**30) * at + 5,
            "str_decimal": decimal.Decimal("1.10"),
            "json": [{"a": [1, None], "b": "c"}, "text"][at],
            "pkl": {"a": at},
            "ndarray": RNG.integers(-9, 9, [(2, 1, 2), (257,)][at]).astype(["float16", "int8"][at]),
            "ndarray:uint8": np.asarray(picture()),
            "ndarray:float32:2,2": RNG.random((2, 2), np.float32),
            **{name: picture() for name in ["pil", "jpeg", "png"]},
            **{name: [picture()] * at for name in ["list[pil]", "list[jpeg]", "list[png]"]},
            "jpeg_array": [encoded("JPEG")],
        }

    def literal(value):
        """A value as feedline's manual says that a raw sample holds it."""
        if isinstance(value, Image.Image) and value.format:
            return value.fp.getvalue()
        if isinstance(value, Image.Image):
            mode = {"1": "L", "LA": "RGBA", "CMYK": "RGB"}.get(value.mode)
            return np.asarray(value.convert(mode) if mode else value).tolist()
        if isinstance(value, list):
            return list(map(literal, value))
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return str(value) if isinstance(value, decimal.Decimal) else value

    def write(name, columns, rows, **options):
        with MDSWriter(out=str(folder / name), columns=columns, **options) as writer:
            for row in rows:
                writer.write(row)

    def read(name, reader=LocalDataset):
        data = reader(str(folder / name))
        rows = [data[at] for at in range(len(data))]
        return name, [
            {k: pickle.dumps(v) if k == "pkl" else literal(v) for k, v in row.items()} for row in rows
        ]

    def unpacking(path):
        """It unpacks the shards in their folder, so it gets a copy."""
        copy = shutil.copytree(path, folder / "copy" / Path(path).name)
        return StreamingDataset(local=str(copy), batch_size=1)

    rows = [every_encoding(0), every_encoding(1)]
    write("encodings", {name: name for name in rows[0]}, rows)
    yield read("encodings")
    pictures = [picture(mode) for mode in ["1", "L", "P", "LA", "RGBA", "CMYK", "I;16", "I"]]
    write("modes", {"image": "pil"}, [{"image": one} for one in [*pictures, picture("L").convert("F")]])
    yield read("modes")
    columns = {"image": "bytes", "label": "int"}
    rows = [{"image": encoded("PNG"), "label": at} for at in range(4)]
    write("plain", columns, rows)
    yield read("plain")
    for compression in ["zstd", "gz", "bz2", "br", "snappy"]:
        write(compression, columns, rows, compression=compression, size_limit=450)
        yield read(compression, unpacking)
    write("merged/a", columns, rows[:3])
    write("merged/b", columns, rows[3:])
    merge_index([str(folder / "merged" / part / "index.json") for part in "ba"], str(folder / "merged"))
    yield read("merged")
    shutil.rmtree(folder / "copy")


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent / sys.argv[1]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    values = dict({"tfrecord": tfrecord, "mds": mds}[sys.argv[1]](folder))
    (folder / "values.txt").write_text(pprint.pformat(values, width=200, compact=True) + "\n", "utf-8")
