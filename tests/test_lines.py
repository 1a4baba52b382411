"""JSON Lines and CSV files whose rows are the samples."""

import csv
import gzip
import io
import itertools
import json

import pytest
import zstandard

import feedline as fl
from support import command, contents, encode, picture, ranks, write_folder

ROWS = [{"id": n, "text": f'Größe {n}, "quoted"\nand more', "score": n / 4 - 3} for n in range(40)]
FIELDS = {"id": fl.Int("id"), "text": fl.Text("text"), "score": fl.Float("score")}
PACKERS = {"": bytes, ".gz": gzip.compress, ".zst": zstandard.compress}


def json_lines(rows, ending="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + ending for row in rows)


def table(rows, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def read(source, **options):
    return list(fl.Dataset(source, FIELDS, **options))


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize(("ending", "write"), [("jsonl", json_lines), ("csv", table)])
def test_files_on_disk_and_in_a_bucket(tmp_path, s3, upload, ending, write, packing):
    parts = {"a": ROWS[:15], "b": ROWS[15:]}
    files = [(f"{name}.{ending}{packing}", PACKERS[packing](write(parts[name]).encode())) for name in parts]
    write_folder(tmp_path, files)
    assert read(tmp_path) == read(upload(tmp_path), storage_options=s3.options) == ROWS
    assert read(tmp_path / files[0][0]) == ROWS[:15]
    assert command("verify", tmp_path)[0] == "40 samples checked, 0 bad\n"


COMMAS = [row | {"score": str(row["score"]).replace(".", ",")} for row in ROWS]
SAVED = {
    "crlf.jsonl": json_lines(ROWS, "\r\n").encode(),
    "cr.jsonl": json_lines(ROWS, "\r").encode(),
    "cr.csv": table(ROWS, lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC).encode(),
    "bom.jsonl": json_lines(ROWS).encode("utf-8-sig"),
    "utf16.jsonl": json_lines(ROWS).encode("utf-16"),
    "blank.jsonl": json_lines(ROWS, "\n\n").encode(),
    "unended.jsonl": json_lines(ROWS).strip().encode(),
    "array.json": json.dumps(ROWS, indent=2).encode(),
    "excel.csv": table(COMMAS, delimiter=";").encode("utf-8-sig"),
    "unicode.tsv": table(ROWS, delimiter="\t").encode("utf-16"),
    "titled.csv": ("Scores,,\r\n,,\r\n" + table(ROWS) + ",,\r\n").encode(),
    "joined.csv": (table(ROWS[:9]) + table(ROWS[9:])).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    assert read(write_folder(tmp_path, [(name, SAVED[name])]) / name) == ROWS


def test_a_row_with_no_fields_is_a_dict(tmp_path):
    rows = [{"Text": "a", "meta": {"tags": [1, None]}}, {"Text": "b", "late": 2.5}]
    (tmp_path / "a.jsonl").write_text(json_lines(rows))
    assert contents(fl.Dataset(tmp_path / "a.jsonl")) == [
        {"__key__": "a/0", "late": None} | rows[0],
        {"__key__": "a/1", "meta": None} | rows[1],
    ]
    (tmp_path / "b.csv").write_text("text,n\nhello,007\n")
    assert contents(fl.Dataset(tmp_path / "b.csv")) == [{"__key__": "b/0", "text": "hello", "n": "007"}]


def test_a_shuffle_gives_each_row_once(tmp_path):
    (tmp_path / "a.jsonl").write_text(json_lines(ROWS))
    loaders = ranks(fl.Dataset(tmp_path, FIELDS), 2, batch_size=5, shuffle=True)
    seen = [int(n) for loader in loaders for batch in loader for n in batch["id"]]
    assert sorted(seen) == list(range(40)) != seen


def test_a_bad_line_is_an_error_with_its_place_or_is_skipped(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 0}\n{"id": 1\n{"id": 2}\n')
    data = fl.Dataset(tmp_path / "a.jsonl", (fl.Int("id"), fl.Valid()))
    with pytest.raises(fl.DataError, match=r"a\.jsonl.*a/1.*byte 10.*no JSON object"):
        list(fl.Loader(data, 3))
    with pytest.warns(fl.DataWarning):
        ((numbers, valid),) = fl.Loader(data, 3, on_error="skip")
    assert numbers[valid].tolist() == [0, 2]


def test_an_open_quote_is_an_error_with_its_line(tmp_path):
    (tmp_path / "a.csv").write_text('id,text,score\n0,a,1\n1,"b,2\n2,c,3\n')
    with pytest.raises(fl.DataError, match=r"a\.csv.*line 3.*quote"):
        read(tmp_path / "a.csv")


def test_a_file_that_changes_is_indexed_again(tmp_path):
    for count in (5, 9):
        (tmp_path / "a.jsonl").write_text(json_lines(ROWS[:count]))
        assert read(tmp_path / "a.jsonl") == ROWS[:count]


def test_a_label_list_stays_one_unless_the_format_is_given(tmp_path):
    png = encode(picture(8, 8), "PNG")
    write_folder(tmp_path, [("a.png", png), ("list.jsonl", b'{"file_name": "a.png", "label": 3}\n')])
    assert fl.Dataset(tmp_path / "list.jsonl")[0]["png"] == png
    assert fl.Dataset(tmp_path / "list.jsonl", format="jsonl")[0]["file_name"] == "a.png"


def test_a_broken_label_list_is_not_taken_for_a_table(tmp_path):
    rows = b'{"path": "a.jpg", "label": 3}\n{"path": "a.jpg", "label": 3,}\n'
    with pytest.raises(fl.DataError, match="line 2"):
        fl.Dataset(
            write_folder(tmp_path, [("a.jpg", b""), ("a.jsonl", rows)]) / "a.jsonl", (fl.Bytes("jpg"),)
        )


def test_a_single_row_needs_no_newline(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(ROWS[0]))
    assert read(tmp_path / "a.jsonl") == ROWS[:1]


def test_pack_keeps_the_rows(tmp_path):
    (tmp_path / "a.jsonl").write_text(json_lines(ROWS))
    command("pack", tmp_path / "a.jsonl", tmp_path / "out", "--no-shuffle")
    assert read(tmp_path / "out") == ROWS


def test_many_short_rows_are_shuffled_in_blocks_and_warn_if_they_are_sorted(tmp_path):
    (tmp_path / "a.csv").write_text("id,kind\n" + "".join(f"{n},{n // 3000}\n" for n in range(1 << 18)))
    loader = fl.Loader(fl.Dataset(tmp_path / "a.csv", (fl.Int("kind"),)), 64, shuffle=True)
    assert loader.state_dict()["block_size"] == [256]
    with pytest.warns(fl.DataWarning, match="sorted.*block_size=1"):
        list(itertools.islice(loader, 40))
