"""Text becomes the ids that the Python library gives, and token files are read where they lie."""

import json
import pickle
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

import feedline as fl
from support import write_folder, write_tar
from texts import END, documents, ids_of, sentences, trained, write_jsonl, write_megatron

TEXTS = sentences(30)
AWKWARD = [
    "",
    " ",
    "a\n\n\nb  ",
    f"one{END}two",
    "[SEP] e\u0301 \u200b ﬁ İ",
    "x" * 3000,
    "\r\n\0\ufffd",
    "12345678",
]
STORED = {"input_ids": fl.Tokens()}


@pytest.fixture(scope="module")
def bpe():
    return trained()


def tokenised(texts, *arguments, **options):
    return ids_of(
        fl.Dataset.from_arrays({"text": texts}, {"input_ids": fl.Tokens("text", *arguments, **options)})
    )


@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "unigram"])
@pytest.mark.parametrize("special", [True, False])
def test_the_ids_are_those_of_the_python_library(kind, special):
    theirs, texts = trained(kind), TEXTS + AWKWARD
    wanted = [one.ids for one in theirs.encode_batch(texts, add_special_tokens=special)]
    assert tokenised(texts, theirs, special_tokens=special) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
        "FacebookAI/xlm-roberta-base",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_the_tokenizers_of_real_models(name):
    from transformers import AutoTokenizer

    try:
        theirs, file = AutoTokenizer.from_pretrained(name), Tokenizer.from_pretrained(name)
    except OSError:
        pytest.skip("the model hub cannot be reached")
    texts = TEXTS + AWKWARD
    assert tokenised(texts, name) == [file.encode(text).ids for text in texts]
    assert tokenised(texts, theirs) == theirs(texts)["input_ids"]
    end = theirs.eos_token_id or theirs.sep_token_id
    ((*_, before, last),) = tokenised(["cat"], name, eos=True)
    assert before != last == end


def test_a_tokenizer_is_a_file_a_folder_or_a_model_on_the_hub(bpe, tmp_path, hub):
    config = json.dumps({"eos_token": "a", "pad_token": {"content": "b"}})
    files = {"tokenizer.json": bpe.to_str().encode(), "tokenizer_config.json": config.encode()}
    write_folder(tmp_path, files.items())
    hub.push("models/owner/model", files)
    for name in (tmp_path, tmp_path / "tokenizer.json", "owner/model"):
        data = fl.Dataset.from_arrays(
            {"text": ["x", "xy"]}, {"input_ids": fl.Tokens(tokenizer=name, eos=True)}
        )
        (batch,) = fl.Loader(data, 2)
        assert [list(map(bpe.id_to_token, row)) for row in batch["input_ids"]] == [list("xab"), list("xya")]


def test_every_source_of_text(bpe, tmp_path, upload, s3):
    texts = [" ".join(text.split()) for text in TEXTS]
    files = [(f"{n:02d}.txt", text.encode()) for n, text in enumerate(texts)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", row_group_size=7)
    write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    write_tar(tmp_path / "a.tar", files)
    write_folder(tmp_path / "folder", files)
    (tmp_path / "lines.txt").write_bytes("\ufeff".encode() + "\r\n".join(texts).encode() + b"\r\n\r\n")
    (tmp_path / "paragraphs.txt").write_text("\n \n\n".join(texts))
    fields, wanted = (
        {"input_ids": fl.Tokens(tokenizer=bpe, eos=True)},
        [[*bpe.encode(t).ids, 0] for t in texts],
    )
    for place in (tmp_path, upload(tmp_path)):
        for name in ("a.parquet", "a.jsonl", "a.tar", "folder", "lines.txt", "paragraphs.txt"):
            form = name.removesuffix(".txt") if name.endswith(".txt") else None
            data = fl.Dataset(f"{place}/{name}", fields, format=form, storage_options=s3.options)
            assert (
                ids_of(data) == ids_of(data.tokenized()) == ids_of(pickle.loads(pickle.dumps(data))) == wanted
            )


@pytest.mark.slow
def test_a_large_text_file_is_cut_where_no_token_changes(bpe, tmp_path):
    line = TEXTS[1].replace("\n", "") + "\n"
    (tmp_path / "all.txt").write_text(line * (count := (17 << 20) // len(line.encode())))
    data = fl.Dataset(tmp_path / "all.txt", {"input_ids": fl.Tokens(tokenizer=bpe)})
    assert np.array_equal(
        np.concatenate([one["input_ids"] for one in data]), np.tile(bpe.encode(line).ids, count)
    )
    assert len(data) == 2


def test_a_batch_is_padded_to_its_longest_row():
    columns = {"a": [[1, 2, 3], [4]], "b": [[5], [6, 7]], "labels": [[8, -100, 9], [10]]}
    first, second = fl.Tokens("a", pad=99), fl.Tokens("b")
    ids, mask = [[1, 2, 3], [4, 99, 99]], [[1, 1, 1], [1, 0, 0]]

    def batch_of(fields, function=None, **options):
        data = fl.Dataset.from_arrays(columns, fields)
        (batch,) = fl.Loader(data.map(function) if function else data, 2, **options)
        return {
            name: part.tolist() for name, part in (batch if isinstance(batch, dict) else batch[0]).items()
        }

    assert batch_of((first, fl.Key())) == {"input_ids": ids, "attention_mask": mask}
    assert batch_of({"input_ids": first, "decoder_input_ids": second, "labels": fl.Tokens("labels")}) == {
        "input_ids": ids,
        "attention_mask": mask,
        "decoder_input_ids": [[5, 0], [6, 7]],
        "decoder_attention_mask": [[1, 0], [1, 1]],
        "labels": [[8, -100, 9], [10, -100, -100]],
    }
    for workers in (0, 1):
        mapped = batch_of(
            {"x": first}, lambda one: {"input_ids": one["x"], "labels": -one["x"]}, workers=workers
        )
        assert mapped == {
            "input_ids": ids,
            "attention_mask": mask,
            "labels": [[-1, -2, -3], [-4, -100, -100]],
        }


def test_a_cut_document_keeps_its_ending():
    theirs = trained("wordpiece")
    ours = tokenised(TEXTS, theirs, max_length=9)
    theirs.enable_truncation(9)
    assert ours == [one.ids for one in theirs.encode_batch(TEXTS)]


def test_token_files_of_every_kind(tmp_path, upload, s3):
    parts = documents(20)
    stream, wanted = np.concatenate(parts).astype("<u2"), [part.tolist() for part in parts]
    for number, half in enumerate([parts[:8], parts[8:]]):
        (tmp_path / "many").mkdir(exist_ok=True)
        write_megatron(tmp_path / "many" / f"{number}", half, ["uint16", "int32"][number])
    write_megatron(tmp_path / "sentences", parts, marks=[0, 3, 20])
    (tmp_path / "llmc.bin").write_bytes(
        struct.pack("<3i", 20240520, 1, len(stream)).ljust(1024, b"\0") + stream.tobytes()
    )
    stream.tofile(tmp_path / "nano.bin")
    np.save(tmp_path / "flat.npy", stream)
    np.save(tmp_path / "rows.npy", stream[:12].astype("i8").reshape(3, 4))
    for place in (tmp_path, upload(tmp_path)):
        for name, dtype, expected in [
            ("many", None, wanted),
            ("many/*.bin", None, wanted),
            ("many/1.idx", None, wanted[8:]),
            ("sentences.bin", None, [np.concatenate(run).tolist() for run in (parts[:3], parts[3:])]),
            ("llmc.bin", None, [stream.tolist()]),
            ("nano.bin", "uint16", [stream.tolist()]),
            ("flat.npy", None, [stream.tolist()]),
            ("rows.npy", None, stream[:12].reshape(3, 4).tolist()),
        ]:
            data = fl.Dataset(
                f"{place}/{name}", {"input_ids": fl.Tokens(dtype=dtype)}, storage_options=s3.options
            )
            rows = np.concatenate([batch["input_ids"] for batch in fl.Loader(data.pack(5), 3)]).ravel()
            assert ids_of(data) == expected
            assert rows.tolist() == [one for ids in expected for one in ids][: len(rows)]


def test_token_files_that_cannot_be_read(tmp_path):
    path = write_megatron(tmp_path / "a", documents(9))
    with pytest.raises(fl.ArgumentError, match="tokens are int32, not uint16"):
        fl.Dataset(path, {"input_ids": fl.Tokens(dtype="uint16")})
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(fl.DataError, match=r"a\.idx"):
        fl.Dataset(path, STORED)
    path.with_suffix(".idx").unlink()
    with pytest.raises(fl.ArgumentError, match=r"a\.bin: it has no header.*dtype"):
        fl.Dataset(path, STORED)
    with pytest.raises(fl.DataError, match="It is cut, or of another type"):
        fl.Dataset(path, {"input_ids": fl.Tokens(dtype="uint16")})


def test_mistakes_are_named(bpe, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    for options, words in [
        ({"eos": True}, "needs a tokenizer"),
        ({"tokenizer": bpe, "eos": "<nothing>"}, "has no token"),
        ({"tokenizer": len}, "can run in a map"),
        ({"tokenizer": tmp_path / "other.json"}, "other.json: it is no tokenizer"),
        ({"tokenizer": bpe, "eos": True, "max_length": 1}, "no room"),
    ]:
        with pytest.raises(fl.ArgumentError, match=words):
            fl.Tokens(**options)
    with pytest.raises(fl.DataError, match=r"holds text, not ids.*tokenizer"):
        tokenised(["words"])
    assert repr(fl.Tokens(tokenizer=bpe, max_length=5)) == "Tokens('text', tokenizer=..., max_length=5)"


def test_a_bad_document_is_an_error_or_is_left_out(bpe, tmp_path):
    path = write_tar(
        tmp_path / "a.tar", [(f"{n}.txt", b"\xff" if n == 4 else b"x" * n) for n in range(1, 30)]
    )
    data = fl.Dataset(path, {"input_ids": fl.Tokens(tokenizer=bpe)})
    for source in (data, data.map(dict)):
        with pytest.raises(fl.DataError, match=r"4.*not UTF-8"):
            source.pack(8)
        with pytest.warns(fl.DataWarning, match="left out"):
            kept = source.tokenized(on_error="skip")
        assert list(map(len, ids_of(kept))) == [n for n in range(1, 30) if n != 4]
    with pytest.warns(fl.DataWarning, match="skipped"):
        (batch,) = fl.Loader(data.map(dict), 29, on_error="skip")
    assert batch["attention_mask"].shape == (29, 29)
