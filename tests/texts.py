"""Texts, small tokenizers of each kind, and token files as other programs write them."""

import json
import re
import struct

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

WORDS = re.split(" ", "the a cat dog's sat ran on mat 1984 3.14 naïve café 北京 東京 🙂 Ünï it, then. \n \t")
END = "<|endoftext|>"


def sentences(count, seed=0, longest=60):
    rng = np.random.default_rng(seed)
    return [f"{n} " + " ".join(rng.choice(WORDS, rng.integers(1, longest))) + " end" for n in range(count)]


def trained(kind="bpe", size=300):
    if kind == "bpe":
        made, alphabet = Tokenizer(models.BPE()), pre_tokenizers.ByteLevel.alphabet()
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=[END], initial_alphabet=alphabet)
    elif kind == "wordpiece":
        made = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        made.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        trainer = trainers.WordPieceTrainer(
            vocab_size=size, special_tokens=["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
        )
    else:
        made = Tokenizer(models.Unigram())
        made.normalizer, made.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(
            vocab_size=size, special_tokens=["<unk>", "</s>"], unk_token="<unk>"
        )
    trainer.show_progress = False
    made.train_from_iterator(sentences(200), trainer)
    return made


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def documents(count, longest=40, first=1):
    """Documents of uneven lengths in which no id occurs twice."""
    lengths = np.arange(count) * 7919 % 101 * longest // 101 + 1
    return np.split(np.arange(first, first + lengths.sum()), np.cumsum(lengths)[:-1])


def write_megatron(stem, sequences, dtype="int32", marks=None):
    lengths = np.array([len(one) for one in sequences], np.int32)
    starts = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(dtype).itemsize
    marks = np.arange(len(sequences) + 1) if marks is None else np.array(marks)
    head = b"MMIDIDX\0\0" + struct.pack(
        "<QBQQ", 1, {"int32": 4, "uint16": 8}[dtype], len(lengths), len(marks)
    )
    stem.with_suffix(".idx").write_bytes(head + lengths.tobytes() + starts.tobytes() + marks.tobytes())
    np.concatenate(sequences).astype(dtype).tofile(stem.with_suffix(".bin"))
    return stem.with_suffix(".bin")


def read_megatron(path):
    index = path.with_suffix(".idx").read_bytes()
    version, code, count, marks = struct.unpack_from("<QBQQ", index, 9)
    assert (index[:9], version, marks, len(index)) == (b"MMIDIDX\0\0", 1, count + 1, 42 + 20 * count)
    lengths, starts = (
        np.frombuffer(index, "<i4", count, 34),
        np.frombuffer(index, "<i8", count, 34 + 4 * count),
    )
    content, dtype = path.read_bytes(), {4: "<i4", 8: "<u2"}[code]
    return [np.frombuffer(content, dtype, *place).tolist() for place in zip(lengths, starts, strict=True)]


def ids_of(data):
    return [sample["input_ids"].tolist() for sample in data]
