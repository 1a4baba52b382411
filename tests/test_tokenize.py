"""Text is tokenised once: by the command into a folder, or by the first ranks that need it into the cache."""

import json
import shutil
import time
from pathlib import Path

import pytest

import feedline as fl
from support import command, finish, python, start_command
from texts import ids_of, read_megatron, sentences, trained, write_jsonl

FROZEN = Path(__file__).parent / "frozen" / "tokenize-v1"
TEXTS = sentences(400)
STORED = {"input_ids": fl.Tokens()}


@pytest.fixture
def job(tmp_path):
    """The source, the flags that name its tokenizer, and the ids of its documents."""
    (theirs := trained()).save(str(tmp_path / "tokenizer.json"))
    source = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    return (
        source,
        ["--tokenizer", tmp_path / "tokenizer.json", "--eos"],
        [[*theirs.encode(t).ids, 0] for t in TEXTS],
    )


def test_ranks_share_the_files(job, tmp_path):
    (source, flags, wanted), out = job, tmp_path / "out"
    flags = ["tokenize", source, out, *flags, "--files", 5, "--world-size", 2, "--rank"]
    assert "2 left to the other ranks" in command(*flags, 0)[0]
    with pytest.raises(fl.NotFoundError, match="Let `feedline tokenize` finish"):
        fl.Dataset(out, STORED)
    command(*flags, 1)
    assert [ids for file in sorted(out.glob("*.bin")) for ids in read_megatron(file)] == wanted
    assert ids_of(fl.Dataset(out, STORED)) == wanted
    assert "another source, tokenizer or setting" in command(*flags, 0, "--no-special-tokens", status=1)[1]


def test_it_writes_to_a_bucket(job, prefix, s3):
    source, flags, wanted = job
    done = json.loads(command("tokenize", source, prefix, *flags, "--json", env=s3.environment)[0])
    assert (done["documents"], done["tokens"]) == (400, sum(map(len, wanted)))
    assert ids_of(fl.Dataset(prefix, STORED, storage_options=s3.options)) == wanted


def test_it_goes_on_after_a_kill(job, tmp_path):
    (source, flags, wanted), out = job, tmp_path / "out"
    process = start_command(*(flags := ["tokenize", source, out, *flags, "--files", 200, "--json"]))
    while not any(out.glob("*.bin")) and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.communicate()
    before = len(list(out.glob("*.bin")))
    assert json.loads(command(*flags)[0])["kept"] == before > 0
    assert (ids_of(fl.Dataset(out, STORED)), len(list(out.iterdir()))) == (wanted, 401)


def test_a_folder_of_the_first_version_is_finished(tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "job")
    flags = ["--tokenizer", folder / "tokenizer.json", "--eos", "--files", 2]
    assert (
        "1 written now, 1 there already" in command("tokenize", folder / "a.jsonl", folder / "out", *flags)[0]
    )
    assert ids_of(fl.Dataset(folder / "out", STORED)) == [[1, 2, 0], [2, 0], [2, 2, 1, 0], [1, 0]]


def test_ranks_make_the_cached_tokens_once(job, tmp_path, cache, upload, proxy):
    url = upload(tmp_path) + "/a.jsonl"
    code = """
        import json
        fields = {"input_ids": fl.Tokens(tokenizer=sys.argv[2], eos=True)}
        data = fl.Dataset(sys.argv[1], fields, storage_options=json.loads(sys.argv[3]))
        print(data.pack(16).packing.tokens)
    """
    arguments = url, tmp_path / "tokenizer.json", json.dumps(proxy.options)
    processes = [python(code, *arguments) for _ in range(3)]
    assert {int(finish(process)[0]) for process in processes} == {sum(map(len, job[2]))}
    assert [request.size for request in proxy.requests].count(job[0].stat().st_size) == 1
    assert len(list(cache.glob("tokens-v1/*/*.bin"))) == 1


def test_the_cache_is_never_stale(job, cache):
    source, small = job[0], trained(size=270)
    for tokenizer, texts in [(trained(), TEXTS), (small, TEXTS), (small, [text[::-1] for text in TEXTS])]:
        write_jsonl(source, [{"text": text} for text in texts])
        data, wanted = (
            fl.Dataset(source, {"input_ids": fl.Tokens(tokenizer=tokenizer)}),
            tokenizer.encode_batch(texts),
        )
        assert ids_of(data.tokenized()) == [one.ids for one in wanted]
        assert ids_of(data.select([3, 5]).tokenized()) == [wanted[3].ids, wanted[5].ids]
