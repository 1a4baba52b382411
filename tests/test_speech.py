"""The ways in which speech is stored, its length buckets, and the commands on sound and video."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from feedline import audio as A
from media import read_sound, sound_file, tune, video_file
from support import command, write_folder, write_tar, write_zip

WORDS = ["ONE FISH", '"Two," he said.', "RED FISH, BLUE FISH"]
FLACS, WAVS, MP3S = (
    [sound_file(tune(0.1 * n), kind=kind) for n in (1, 2, 3)] for kind in ("FLAC", "WAV", "MP3")
)


def lines(template):
    return "".join(template.format(n=n, words=words) + "\n" for n, words in enumerate(WORDS)).encode()


def named(template, files):
    return [(template.format(n=n), file) for n, file in enumerate(files)]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet():
    table = pa.table({"audio": [{"bytes": file, "path": "a.flac"} for file in FLACS], "text": WORDS})
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


TEXTS = [words.encode() for words in WORDS]
#: The files, the name to open among them, and the member with the transcript.
LAYOUTS = {
    "tar": ([*named("{n}.flac", FLACS), *named("{n}.txt", TEXTS)], "", "txt"),
    "parquet": ([("train.parquet", parquet())], "", "text"),
    "LibriSpeech": (
        [
            ("CHAPTERS.TXT", b"; a table"),
            ("dev-clean/19/198/19-198.trans.txt", lines("19-198-{n} {words}")),
            *named("dev-clean/19/198/19-198-{n}.flac", FLACS),
        ],
        "",
        "txt",
    ),
    "LibriTTS": (
        [
            ("dev-clean/19/198/19_198.trans.tsv", lines("19_198_{n}\t{words}\t{words}")),
            *named("dev-clean/19/198/19_198_{n}.wav", WAVS),
            *named("dev-clean/19/198/19_198_{n}.normalized.txt", TEXTS),
            *named("dev-clean/19/198/19_198_{n}.original.txt", [b"x"] * 3),
        ],
        "dev-clean",
        "txt",
    ),
    "LJ Speech": (
        [
            ("metadata.csv", lines('LJ001-{n}|"x|{words}')),
            ("README", b""),
            *named("wavs/LJ001-{n}.wav", WAVS),
        ],
        "",
        "txt",
    ),
    "Hugging Face": (
        [
            (
                "metadata.jsonl",
                jsonl({"file_name": f"data/{n}.mp3", "words": words} for n, words in enumerate(WORDS)),
            ),
            *named("data/{n}.mp3", MP3S),
        ],
        "",
        "words",
    ),
    "Common Voice": (
        [
            (
                "train.tsv",
                b"client_id\tpath\tsentence\tup_votes\tage\n" + lines("c{n}\tcv_{n}.mp3\t{words}\t2\t"),
            ),
            *named("clips/cv_{n}.mp3", MP3S),
        ],
        "train.tsv",
        "sentence",
    ),
    "NeMo": (
        [
            (
                "train.json",
                jsonl(
                    {"audio_filepath": f"a/{n}.wav", "duration": 0.1 * n + 0.1, "text": words}
                    for n, words in enumerate(WORDS)
                ),
            ),
            *named("a/{n}.wav", WAVS),
        ],
        "train.json",
        "text",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_sounds_and_words(layout, tmp_path, upload, s3):
    files, name, member = LAYOUTS[layout]
    write_tar(tmp_path / "a.tar", files) if layout == "tar" else write_folder(tmp_path, files)
    fields = {"audio": fl.Audio(), "length": fl.Length(), "text": fl.Text(member)}
    for place in (tmp_path, upload(tmp_path)):
        (batch,) = fl.Loader(fl.Dataset(f"{place}/{name}", fields, storage_options=s3.options), 3)
        assert (batch["length"].tolist(), batch["text"]) == ([1600, 3200, 4800], WORDS)


def test_a_layout_in_an_archive_and_one_that_lacks_a_file(tmp_path):
    files, fields = LAYOUTS["LibriSpeech"][0], (fl.Audio(), fl.Text("speaker"))
    for write, name in [(write_zip, "a.zip"), (write_tar, "a.tar")]:
        data = fl.Dataset(write(tmp_path / name, files), fields, format="speech")
        assert [speaker for _, speaker in data] == ["19"] * 3
    with pytest.raises(fl.NotFoundError, match="transcript of 19-198-2, but no sound"):
        fl.Dataset(write_folder(tmp_path / "cut", files[:-1]), fields)


@pytest.mark.parametrize(
    "row", ["LJ001-{n} | x | {words} \r", "LJ001-{n}|{words}|\r\n||\r\n", "LJ001-{n}|x|{words}|good\n"]
)
def test_transcripts_as_people_save_them(row, tmp_path):
    text = "".join(row.format(n=n, words=words) for n, words in enumerate(WORDS))
    write_folder(tmp_path, [("metadata.csv", text.encode("utf-8-sig")), *named("wavs/LJ001-{n}.wav", WAVS)])
    assert [words for _, words in fl.Dataset(tmp_path, (fl.Audio(), fl.Text("txt")))] == WORDS


def test_class_folders(tmp_path):
    data = fl.Dataset(
        write_folder(tmp_path, [("no/a.wav", WAVS[0]), ("yes/a.mp3", MP3S[1])]), (fl.Audio(), fl.Int())
    )
    assert (data.classes, [(len(sound), label) for sound, label in data]) == (
        ["no", "yes"],
        [(1600, 0), (3200, 1)],
    )


def test_the_segments_of_a_manifest(tmp_path):
    spans = [
        {"offset": 0, "duration": 0.5},
        {"offset": 1.25, "duration": 0.25},
        {"offset": 1.5},
        {"offset": 2.5},
    ]
    rows = [{"audio_filepath": "long.flac", "text": "a b", **span} for span in spans]
    write_folder(tmp_path, [("long.flac", file := sound_file(tune(2))), ("a.json", jsonl(rows))])
    data, (whole,) = fl.Dataset(tmp_path / "a.json", (fl.Audio(), fl.Text("text"))), read_sound(file)
    for at, part in enumerate([whole[:8000], whole[20000:24000], whole[24000:]]):
        assert np.array_equal(data[at][0], part)
    with pytest.raises(fl.DataError, match=r"lasts 2\.00 seconds"):
        data[3]


def test_length_buckets_go_by_headers_or_by_the_list(tmp_path):
    seconds = [0.1 + n % 5 * 0.2 for n in range(40)]
    files = named("{n:02d}.wav", [sound_file(tune(one), kind="WAV") for one in seconds])
    fields = {"audio": fl.Audio(transforms=A.RandomCrop(0.7)), "length": fl.Length()}
    buckets = fl.LengthBuckets("audio", budget=1.5)
    batches = list(
        fl.Loader(fl.Dataset(write_tar(tmp_path / "a.tar", files), fields), shuffle=True, buckets=buckets)
    )
    assert all(len(set(batch["length"])) == 1 and batch["audio"].size <= 24000 for batch in batches)
    assert (len(batches), sum(len(batch["length"]) for batch in batches)) == (14, 40)
    rows = [{"audio_filepath": name, "duration": one} for (name, _), one in zip(files, seconds, strict=True)]
    write_folder(tmp_path, [*((name, b"unread") for name, _ in files), ("a.json", jsonl(rows))])
    assert len(fl.Loader(fl.Dataset(tmp_path / "a.json", fields), buckets=buckets)) == 14


@pytest.mark.parametrize(
    ("name", "files", "facts"),
    [
        ("flac", FLACS, "0.1 to 0.3 s, 16000 Hz, 1 channels"),
        ("mp4", [video_file(count) for count in (25, 30, 50)], "1 to 2 s, 25 fps, 64 wide, 48 high"),
    ],
    ids=["sound", "video"],
)
def test_the_commands(name, files, facts, tmp_path):
    source = write_tar(tmp_path / "a.tar", named("k{n}." + name, files))
    out, names = command("inspect", source)[0], {}
    exec(out.split("To load it:")[1], names)
    assert (facts in out, len(next(iter(next(iter(names["loader"])).values())))) == (True, 3)
    assert "0 bad" in command("verify", source)[0]
    command("preview", source, "-o", tmp_path / "sheet.png")
    for sheet in (tmp_path / "sheet.png", io.BytesIO(names["data"].preview())):
        assert np.asarray(Image.open(sheet))[4:100, 4:100].std() > 8
    source = write_tar(tmp_path / "b.tar", named("k{n}." + name, [files[0], b"junk", files[2][:-999]]))
    assert [one["key"] for one in json.loads(command("verify", source, "--json", status=1)[0])["bad"]] == [
        "k1",
        "k2",
    ]


def test_the_commands_on_a_table_of_sounds(tmp_path):
    (source := tmp_path / "a.parquet").write_bytes(parquet())
    assert "0.1 to 0.3 s" in command("inspect", source)[0]
    assert "0 bad" in command("verify", source)[0]
    assert "3 samples" in command("preview", source, "-o", tmp_path / "sheet.png")[0]
