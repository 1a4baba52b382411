"""Label lists, in the forms that people save them in."""

import gzip
import json

import pytest

import feedline as fl
from support import write_folder, write_zip

PATHS = ["images/a.jpg", "images/b c.jpg", "images/图 1.png", "images/sub/d.JPG"]
NUMBERS, NAMES = [2, 0, 1, 0], ["玫瑰", "daisy", "sun flower", "daisy"]
FILES = [(path, path.encode()) for path in PATHS]
FIELDS = (fl.Bytes("image"), fl.Int("cls"))


def lines(form, labels, head="", end="\n"):
    rows = [
        form.format(path=path, label=label, at=at)
        for at, (path, label) in enumerate(zip(PATHS, labels, strict=True))
    ]
    return head + end.join(rows) + end


def records(labels):
    return "\n".join(
        json.dumps({"label": label, "image": path}) for path, label in zip(PATHS, labels, strict=True)
    )


FORMS = {
    "spaces": lambda labels: lines("{path} {label}", labels),
    "aligned": lambda labels: lines("{path:30}{label}  ", labels),
    "tabs": lambda labels: lines("{path}\t{label}", labels),
    "commas": lambda labels: lines("{path},{label}", labels),
    "commas and spaces": lambda labels: lines("{path}, {label}", labels),
    "semicolons": lambda labels: lines("{path};{label}", labels),
    "quoted": lambda labels: lines('"{path}","{label}"', labels, '"path","label"\n'),
    "label first": lambda labels: lines("{label},{path}", labels),
    "header": lambda labels: lines("{path} {label}", labels, "filename label\n"),
    "odd header": lambda labels: lines("{path},{label}", labels, "photo,species\n"),
    "Chinese header": lambda labels: lines("{path}\t{label}", labels, "文件名\t类别\n"),
    "title": lambda labels: lines("{path},{label}", labels, "Flowers, as of May\n\npath,label\n"),
    "comment": lambda labels: lines("{path} {label}", labels, "# made by hand\n"),
    "Excel's separator line": lambda labels: (
        lines("{path};{label};;", labels, "sep=;\npath;label;;\n") + ";;;\n"
    ),
    "data frame": lambda labels: lines("{at},{path},{label}", labels, ",path,label\n"),
    "more columns": lambda labels: lines("{at},{label},0.5,{path}", labels, "id,Class,weight,File Name\n"),
    "CRLF": lambda labels: lines("{path} {label}", labels, end="\r\n"),
    "CR": lambda labels: lines("{path},{label}", labels, end="\r"),
    "blank lines": lambda labels: lines("{path} {label}", labels, "\n", "\n \n"),
    "no last newline": lambda labels: lines("{path}\t{label}", labels).rstrip(),
    "backslashes": lambda labels: lines("./{path} {label}", labels).replace("/", "\\"),
    "from within images": lambda labels: lines("{path},{label}", labels).replace("images/", ""),
    "JSON lines": records,
    "JSON lines with comments and commas": lambda labels: (
        "// made by hand\n" + records(labels).replace("}", "},")
    ),
    "pasted from Markdown": lambda labels: lines("{path},{label}", labels, "```csv\npath,label\n") + "```\n",
}


def opened(folder, text, fields=FIELDS, name="list.txt", **options):
    write_folder(folder, [*FILES, (name, text if isinstance(text, bytes) else text.encode())])
    return fl.Dataset(folder / name, fields, **options)


def check(data, labels):
    assert [(path.decode(), data.classes[label]) for path, label in data] == list(
        zip(PATHS, map(str, labels), strict=True)
    )


@pytest.mark.parametrize("labels", [NUMBERS, NAMES], ids=["numbers", "names"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(tmp_path, form, labels):
    check(opened(tmp_path, FORMS[form](labels)), labels)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_every_encoding_gives_the_same_samples(tmp_path, encoding):
    text = FORMS["CRLF"](NAMES).encode(encoding)
    check(opened(tmp_path, gzip.compress(text), name="list.txt.gz", encoding=encoding), NAMES)
    wrapped = [(f"flowers/{name}", body) for name, body in [*FILES, ("dataset.txt", text)]]
    check(fl.Dataset(write_zip(tmp_path / "a.zip", wrapped), FIELDS, encoding=encoding), NAMES)


def test_numbers_as_spreadsheets_write_them_and_absolute_paths(tmp_path):
    check(opened(tmp_path, lines(f"{tmp_path}/{{path}},{{label}}", ["2.0", "00", " 1", "0"])), NUMBERS)


def test_other_columns_are_members_and_the_label_can_be_chosen(tmp_path):
    text = lines(
        '{path},{label},{at}.5,"a, b\nc","1 2 {at}",x{at}', NUMBERS, "path,label,score,caption,box,family\n"
    )
    sample = opened(
        tmp_path, text, (fl.Int("label"), fl.Float("score"), fl.Text("caption"), fl.Array("box", "int32"))
    )[2]
    assert (*sample[:3], sample[3].tolist()) == (1, 2.5, "a, b\nc", [1, 2, 2])
    assert opened(tmp_path, text, label="family").classes == ["x0", "x1", "x2", "x3"]
    with pytest.raises(fl.DataError, match=r'no column "kind", only .*"family"'):
        opened(tmp_path, text, label="kind")


def test_a_list_may_have_no_labels_or_several_numbers(tmp_path):
    assert [path.decode() for (path,) in opened(tmp_path, "\n".join(PATHS), FIELDS[:1])] == PATHS
    assert opened(tmp_path, lines("{path} 0 {label} 1", NUMBERS), (fl.Array("cls"),))[0][0].tolist() == [
        0,
        2,
        1,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("just some\nwords\n", "line 1: .*name no file"),
        ("images/a.jpg 1\n\nimages/b c.jpg\n", "line 3: .*no label"),
        ("images/a.jpg,1\nimages/b c.jpg,N/A\n", "line 2: .*no label"),
        ("images/a.jpg 1\nimages/b c.jpg l\n", 'line 2: the label "l" is a name'),
        ("images/a.jpg,1\nimages/b c.jpg,1,2\n", "line 2 has 3 columns"),
        ("images/a.jpg,1,cat\n", "line 1: it is unclear"),
        ('images/a.jpg,"cat\nimages/b c.jpg,dog\n', "line 1: the quote"),
        ("images/a.jpg,N/A\nimages/b c.jpg,1\n", "line 1: .*no label, unlike line 2"),
        ('[\n{"path": "images/a.jpg"}, 3\n]', "value 2 of its array"),
        ("path,label\n,1\nimages/a.jpg,2\n", "line 2 has no path"),
        ('{"path": "images/a.jpg"}\n{"path"\n', "line 2 is not a JSON"),
        ("images/图 1.png 猫\n".encode("utf-8-sig") + b"images/a.jpg \xff\n", "line 2 is not valid utf-8"),
        ("images/a.jpg 1\n".encode("utf-16-le"), 'encoding="utf-16-le"'),
        ("images/a.jpg 1 cat\nimages/b c.jpg 2 dog\n", "line 1: it is unclear"),
    ],
)
def test_what_is_unclear_is_an_error_with_its_line(tmp_path, text, message):
    with pytest.raises(fl.DataError, match=rf"list\.txt: .*{message}"):
        opened(tmp_path, text)


@pytest.mark.parametrize("where", ["disk", "s3", "zip"])
def test_a_missing_file_is_named_with_its_line_and_the_count_of_others(tmp_path, s3, upload, where):
    files = [*FILES, ("dataset.txt", b"images/a.jpg 0\n\nimages/x.jpg 1\nimages/y.jpg 1\nimages/z.jpg 1\n")]
    source = write_zip(tmp_path / "a.zip", files) if where == "zip" else write_folder(tmp_path, files)
    with pytest.raises(fl.NotFoundError, match=r'dataset\.txt: line 3: the file "images/x\.jpg" .* 2 others'):
        fl.Dataset(upload(source) if where == "s3" else source, storage_options=s3.options)


def test_json_lines_may_hold_what_python_writes(tmp_path):
    text = json.dumps({"path": PATHS[0], "score": float("-inf"), "box": [1, 2.5], "more": {"a": None}})
    score, box, more = opened(tmp_path, text, (fl.Float("score"), fl.Array("box"), fl.Json("more")))[0]
    assert (score, box.tolist(), more) == (float("-inf"), [1, 2.5], {"a": None})


@pytest.mark.parametrize("slip", ["Daisy", "daisy."])
def test_a_class_that_is_spelt_in_two_ways_is_a_warning(tmp_path, slip):
    with pytest.warns(fl.DataWarning, match=f'"daisy" and "{slip}" are taken for two classes'):
        opened(tmp_path, lines("{path},{label}", [*NAMES[:3], slip]))


def test_several_lists_need_a_choice(tmp_path):
    files = [*FILES[:2], ("train.txt", b"images/a.jpg 0"), ("val.txt", b"images/b c.jpg 1")]
    with pytest.raises(fl.ArgumentError, match=r"several label lists.*a\.zip/train\.txt"):
        fl.Dataset(write_zip(tmp_path / "a.zip", files))
    assert list(fl.Dataset(tmp_path / "a.zip/val.txt", FIELDS)) == [(b"images/b c.jpg", 1)]


def test_the_public_list(public_data):
    rows = [line.split() for line in (public_data / "photos.txt").read_text().splitlines()]
    expected = [((public_data / path).read_bytes(), int(label)) for path, label in rows]
    assert list(fl.Dataset(public_data / "photos.txt", FIELDS)) == expected


def test_a_list_of_headings_alone_says_so(tmp_path):
    with pytest.raises(fl.DataError, match="only its headings"):
        opened(tmp_path, "path,label\n", name="list.csv")


def test_a_class_in_two_unicode_forms_is_a_warning(tmp_path):
    with pytest.warns(fl.DataWarning, match="two classes"):
        opened(tmp_path, lines("{path},{label}", ["caf\u00e9", "cafe\u0301", "tea", "tea"]))


def test_marks_between_thousands_are_read_if_a_cell_shows_which_they_are(tmp_path):
    text = lines("{path};{label}", ["1.234,5", "2.000", "0,25", "7"], "path;weight\n")
    assert list(opened(tmp_path, text, (fl.Float("weight"),))) == [(1234.5,), (2000,), (0.25,), (7,)]
