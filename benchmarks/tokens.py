"""Measures text on its way to packed batches, the padding that is left, and a very large corpus."""

import itertools
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common import MIB, Bench, compare, in_fresh_process, peak_rss, report, take_turns

ROWS, LENGTH, MODEL = 8, 2048, "openai-community/gpt2"
TEXT_BYTES, DOCUMENT_BYTES, STEPS = 256 * MIB, 4096, 4000
#: `datasets` reads only so many batches, since all would take it a minute.
STREAMED_STEPS = 400


def text_folder(bench: Bench) -> Path:
    return bench.options.text or sys.exit("give --text a folder with shakespeare.txt and gsm8k-test.jsonl")


def write_text(bench: Bench) -> None:
    """Stretches of the text from random places, as Parquet for the loaders and as one file for the crate."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from tokenizers import Tokenizer

    text, rng = (text_folder(bench) / "shakespeare.txt").read_text(), np.random.default_rng(0)
    starts = rng.integers(len(text) - 2 * DOCUMENT_BYTES, size=TEXT_BYTES // DOCUMENT_BYTES)
    documents = [text[start : start + rng.integers(1, 2 * DOCUMENT_BYTES)] for start in starts]
    pq.write_table(pa.table({"text": documents}), bench.folder / "text.parquet", row_group_size=1000)
    (bench.folder / "text.nul").write_text("\0".join(documents))
    Tokenizer.from_pretrained(MODEL).save(str(bench.folder / "tokenizer.json"))


def text_of(folder: Path, field: fl.Tokens | None = None) -> fl.Dataset:
    field = field or fl.Tokens("text", folder / "tokenizer.json", eos=True)
    return fl.Dataset(folder / "text.parquet", {"input_ids": field})


def packed_loader(data: fl.Dataset, mode: str = "concat", **options: Any) -> fl.Loader:
    return fl.Loader(data.pack(LENGTH, mode), ROWS, shuffle=True, threads=2, **options)


def first_epoch(folder: Path) -> float:
    """From opening the text, with an empty cache, to the last batch. No contender's tokenizer is timed."""
    import torch  # noqa: F401

    with tempfile.TemporaryDirectory(dir=folder) as os.environ["FEEDLINE_CACHE"]:
        field, began = fl.Tokens("text", folder / "tokenizer.json", eos=True), time.perf_counter()
        loader = packed_loader(text_of(folder, field), output="torch")
        return sum(batch["input_ids"].numel() for batch in loader) / (time.perf_counter() - began)


def bare_crate(folder: Path) -> float:
    command = ["cargo", "run", "-q", "--release", "-p", "feedline-text", "--features", "tokenizers"]
    files = folder / "tokenizer.json", folder / "text.nul"
    return float(subprocess.check_output([*command, "--example", "bare", *files], cwd=Path(__file__).parent))


def streaming(folder: Path) -> float:
    import datasets
    import torch
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    end = tokenizer.token_to_id("<|endoftext|>")

    def rows(batch: dict[str, list[str]]) -> dict[str, Any]:
        documents = tokenizer.encode_batch_fast(batch["text"])
        ids = np.fromiter(itertools.chain.from_iterable([*one.ids, end] for one in documents), np.int64)
        return {"input_ids": list(ids[: len(ids) // LENGTH * LENGTH].reshape(-1, LENGTH))}

    data = datasets.load_dataset("parquet", data_files=str(folder / "text.parquet"), streaming=True)["train"]
    data = data.shuffle(0, buffer_size=1000).map(rows, batched=True, remove_columns=["text"])
    began, batches = (
        time.perf_counter(),
        itertools.islice(torch.utils.data.DataLoader(data, ROWS), STREAMED_STEPS),
    )
    return sum(batch["input_ids"].numel() for batch in batches) / (time.perf_counter() - began)


def timed(batches: Any) -> float:
    next(batches)
    began = time.perf_counter()
    assert sum(1 for _ in itertools.islice(batches, STEPS)) == STEPS
    return STEPS * ROWS * LENGTH / (time.perf_counter() - began)


def from_cache(folder: Path) -> float:
    return timed(packed_loader(text_of(folder), output="torch").cycle())


def from_file(folder: Path) -> float:
    data = fl.Dataset(folder / "train.bin", {"input_ids": fl.Tokens(dtype="uint16", eos=50256)})
    return timed(packed_loader(data, output="torch").cycle())


def like_nanogpt(folder: Path) -> float:
    """nanoGPT's method: map the file anew for each batch, and widen inputs and targets from random places."""
    import torch

    def batch() -> list[Any]:
        tokens = np.memmap(folder / "train.bin", np.uint16, "r")
        starts = torch.randint(len(tokens) - LENGTH, (ROWS,))
        rows = ([tokens[at + shift : at + shift + LENGTH] for at in starts] for shift in (0, 1))
        return [torch.stack([torch.from_numpy(row.astype(np.int64)) for row in side]) for side in rows]

    return timed(iter(batch, None))


def rate_of(measure: Any, folder: Path) -> float:
    return measure(folder) / 1e6


def speed(bench: Bench) -> None:
    in_fresh_process(write_text, Bench(bench.folder, None, [], bench.options))
    with open(bench.folder / "train.bin", "wb") as file:
        for batch in fl.Loader(text_of(bench.folder).pack(LENGTH), 1024):
            file.write(batch["input_ids"].astype(np.uint16))
    os.sync()
    contenders = first_epoch, bare_crate, streaming, from_cache, from_file, like_nanogpt
    entries = {one.__name__.replace("_", " "): (one, bench.folder) for one in contenders}
    rates = take_turns(bench, rate_of, entries, "million tokens/s")
    compare(rates, "first epoch", "bare crate", 0.85)
    compare(rates, "first epoch", "streaming", 2)
    compare(rates, "from cache", "like nanogpt", 4)
    compare(rates, "from file", "like nanogpt", 4)


def padding(bench: Bench) -> None:
    problems = map(json.loads, (text_folder(bench) / "gsm8k-test.jsonl").read_text().splitlines())
    texts = [f"{problem['question']}\n{problem['answer']}" for problem in problems]
    data = fl.Dataset.from_arrays({"text": texts}, {"input_ids": fl.Tokens("text", MODEL, eos=True)})
    counts = data.pack(LENGTH, "fit").packing
    share = counts.padding / (counts.padding + counts.tokens)
    report("padding of fit", f"{share:.2%}", "under 1%", share < 0.01)
    for name, buckets in {"no buckets": None, "length buckets": fl.LengthBuckets()}.items():
        masks = [batch["attention_mask"] for batch in fl.Loader(data, 16, shuffle=True, buckets=buckets)]
        share = 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)
        report(f"padding with {name}", f"{share:.1%}", "under 10% with buckets", share < 0.1 or not buckets)


def write_index(stem: Path, documents: int) -> None:
    """Megatron's index of documents of 1 to 1,000 tokens, beside a sparse file of tokens."""
    lengths = np.random.default_rng(0).integers(1, 1001, documents, np.int32)
    with open(stem.with_suffix(".idx"), "wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, documents, documents + 1))
        for column in (lengths, 2 * (np.cumsum(lengths, dtype=np.int64) - lengths), np.arange(documents + 1)):
            file.write(column)
    with open(stem.with_suffix(".bin"), "wb") as file:
        file.truncate(2 * int(lengths.sum(dtype=np.int64)))


def first_batch(path: Path, mode: str, share: float) -> tuple[float, float]:
    """The seconds from opening to the first batch at that share of epoch 1, and the process's peak MiB."""
    began = time.perf_counter()
    loader = packed_loader(fl.Dataset(path, {"input_ids": fl.Tokens()}), mode, rank=37, world_size=64)
    loader.load_state_dict(loader.state_dict(int(share * len(loader))) | {"epoch": 1})
    next(iter(loader))
    return time.perf_counter() - began, peak_rss() / MIB


def scale(bench: Bench) -> None:
    in_fresh_process(write_index, bench.folder / "corpus", 100_000_000)
    for mode, share in itertools.product(["concat", "fit"], [0, 0.5, 0.99]):
        seconds, peak = in_fresh_process(first_batch, bench.folder / "corpus.bin", mode, share)
        value = f"{seconds:.2f} s and {peak:.0f} MiB"
        report(f"{mode}, at {share:.0%} of an epoch", value, "5 s and 500 MiB", seconds < 5 and peak < 500)
