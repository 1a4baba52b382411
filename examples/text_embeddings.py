"""Sentences and their vectors in tar shards: write them, split them by shard, and read them in two ways.

    python examples/text_embeddings.py s3://bucket/sentences [--tsv FILE]

Each line of FILE is a sentence and its vector, separated by tabs. Without --tsv, the data is random.
"""

import argparse
import re

import numpy as np
import torch

import feedline as fl
from feedline.compat import BaseTarDataset


def made_up():
    rng, words = np.random.default_rng(0), ["今天", "天气", "很好", "我们", "学习", "数据", "模型", "@", "#"]
    for _ in range(1000):
        yield "".join(rng.choice(words, rng.integers(3, 200))), "\t".join(map(str, rng.normal(size=16)))


def from_file(url):
    with fl.open(url, "r") as lines:
        yield from (line.rstrip("\n").split("\t", 1) for line in lines if line.strip())


def clean(text):
    return re.sub(r"[^\w\s]", "", text)[:256]


def numbers(content):
    return np.array(content.split(b"\t"), np.float32)


class Sentences(BaseTarDataset):
    def pipe_fn(self, data):
        for text, embedding in data:
            yield {"text": clean(text), "embedding": embedding}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--tsv")
    parser.add_argument("--per-shard", type=int, default=300)
    args = parser.parse_args()

    with fl.ShardWriter(f"{args.folder}/name-%06d.tar", maxcount=args.per_shard) as writer:
        for number, (text, embedding) in enumerate(from_file(args.tsv) if args.tsv else made_up()):
            writer.write({"__key__": f"{number:08d}", "text": text, "embedding": embedding})
    pattern = f"{args.folder}/name-{{000000..{len(writer.shards) - 1:06d}}}.tar"

    # The split is seeded, so it is the same on every rank and at every start.
    training, validation = fl.Dataset(pattern).split([0.75, 0.25], by="shard")
    print(f"{pattern}: {len(training)} sentences to train on, {len(validation)} to validate")

    # An existing BaseTarDataset subclass. It needs no length, and every rank gets the same number of samples.
    sentences = Sentences(
        training,
        keys=["text", "embedding"],
        decode_key_funcs=[bytes.decode, numbers],
        process_key_funcs=[str.strip, torch.from_numpy],
        shuffle_buffer=1000,
    )
    batches = list(torch.utils.data.DataLoader(sentences.dataset, 32, num_workers=2))
    print(
        f"BaseTarDataset: {sum(len(batch['text']) for batch in batches)} sentences in {len(batches)} batches"
    )

    # The native equivalent, which parses the numbers on its own threads and can save its position.
    data = fl.Dataset(pattern, {"text": fl.Text("text"), "embedding": fl.Array("embedding")})
    training = data.split([0.75, 0.25], by="shard")[0].map(lambda one: one | {"text": clean(one["text"])})
    batches = list(fl.Loader(training, 32, shuffle=True, output="torch"))
    print(f"Loader: {sum(len(batch['text']) for batch in batches)} sentences in {len(batches)} batches")


if __name__ == "__main__":
    main()
