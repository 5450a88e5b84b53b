"""Embeddings as they are published, columns of decimal commas, and labels as they are typed."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

import radcomp as rc
from radcomp.data.files import delimited, word2vec

X = np.round(np.random.default_rng(0).normal(size=(30, 40)), 3)


@pytest.fixture(params=["csv module", "pandas"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE", 0 if request.param == "pandas" else 2**30)

    def run(content, **options):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return rc.read(tmp_path / "data", **options)

    return run


def warnings_of(data):
    return [notice for notice in data.notices if notice.startswith("Warning")]


def lines(words):
    return "".join(f"{word} {' '.join(map(str, row))} \n" for word, row in zip(words, X, strict=False))


@pytest.mark.parametrize("sep", [",", "\t", ";"])
@pytest.mark.parametrize("spell", [np.ndarray.tolist, str, lambda row: np.array2string(row, max_line_width=999)])
def test_lists_in_cells(read, spell, sep):
    frame = pd.DataFrame({"note": "tea, green", "e": list(map(spell, X)), "stars": np.arange(30) % 5})
    content = frame.to_csv(index=False, sep=sep)
    for data in (read(content, columns="e"), read(content, drop="3")):
        np.testing.assert_array_equal(data.x, X)
    np.testing.assert_array_equal(read(content, columns="stars,e").x, np.c_[frame["stars"], X])
    assert not warnings_of(read(content, columns="stars,e"))
    assert read(content).columns == ("stars",)
    assert "add --columns e." in str(read(content))


@pytest.mark.parametrize("cell", ["[1, 2, 3]", "[1 ... 2]", "[1, nan]", "[1, 22", "[1,0 2,0]", "none yet"])
def test_a_faulty_list_is_refused_only_if_it_is_used(read, cell):
    content = f'a,e\n1,"[1, 2]"\n2,"[3, 4]"\n5,"{cell}"\n'
    with pytest.raises(rc.InputError, match=r"row 4, column 'e'.*list of 2 numbers"):
        read(content, columns="e")
    assert read(content).x.tolist() == [[1], [2], [5]]


@pytest.mark.parametrize("line", ["{1}", "word{0}\t{1}"])
def test_lists_with_no_header(read, line):
    np.testing.assert_array_equal(read("\n".join(line.format(*pair) for pair in enumerate(X.tolist()))).x, X)


def test_a_missing_list(read):
    content = 'a,e\n1,"[1, 2]"\n2,\n5,"[3, 6]"\n'
    assert read(content, columns="e", missing="drop").x.tolist() == [[1, 2], [3, 6]]
    with pytest.raises(rc.InputError, match=r"row 3.*missing"):
        read(content, columns="e")


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_json_lines(read, encode):
    rows = [{"note": "é", "e": row.tolist(), "kind": "ab"[i % 2], "more": {"a": 1}} for i, row in enumerate(X)]
    content = encode("\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
    for options in ({}, {"columns": "e"}):
        data = read(content, labels="kind", **options)
        np.testing.assert_array_equal(data.x, X)
        assert data.labels.ravel().tolist() == [0, 1] * 15


@pytest.mark.parametrize("words", [["oak", '"', "#", '"', ",", "7", "total"], ['"', "a;b", "é\xa0e", "nan"]])
@pytest.mark.parametrize("has_sizes", [False, True])
def test_word_vectors(read, words, has_sizes):
    content = f"{len(words)} 40\n" * has_sizes + lines(words)
    np.testing.assert_array_equal(read(content).x, X[: len(words)])
    np.testing.assert_array_equal(read(content, rows=2).x, X[:2])
    assert not warnings_of(read(content)) + warnings_of(read(content, rows=2))


@pytest.mark.parametrize("row", [3, 4, 5, 8])
@pytest.mark.parametrize("line", ["w 1 2 3", "w 1 2 3 4", "w 1"])
def test_a_word_vector_of_another_length_wherever_it_falls_in_a_chunk(read, monkeypatch, row, line):
    monkeypatch.setattr(word2vec, "block_rows", lambda width: 4)
    content = "w 1 2\n" * row + line + "\nw 1 2\n"
    with pytest.raises(rc.InputError, match=f"line {row + 1} is not"):
        read(content, format="word2vec")
    assert len(read(content, format="word2vec", rows=row).x) == row


def test_word_vectors_are_read_to_the_last_bit(read):
    x = np.random.default_rng(0).normal(size=(5, 9))
    content = "".join(f"w {' '.join(map(repr, row))}\n" for row in x.tolist())
    np.testing.assert_array_equal(read(content, format="word2vec").x, x)


@pytest.mark.parametrize("content", ["9 40\n" + lines("abc"), "9 4 2\n" + "1 0:1.5 3:2\n" * 3])
def test_a_file_that_was_cut_short_is_refused(read, content):
    for rows in (None, 4):
        with pytest.raises(rc.InputError, match=r"declares 9 rows, but 3 follow.*--rows 3"):
            read(content, rows=rows)
    assert len(read(content, rows=3).x) == 3


def test_quotes_far_down_lead_to_advice_that_gives_every_row(read):
    one, two = (lines(["word"] * 25 + end) for end in (['"', *"abcd"], ['"', *"ab", '"', "c"]))
    for content in (one, two):
        with pytest.raises(rc.InputError, match="--format word2vec"):
            read(content)
        np.testing.assert_array_equal(read(content, format="word2vec").x, X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x": [1, 2], "y": [3, 4]}', "one JSON object"),
        ('{\n "x": [1, 2],\n "y": [3, 4]\n}', "one JSON object"),
        ('{"a": "x", "e": ["1"]}\n{"a": "y", "e": ["2"]}', "'e'.*store them as numbers"),
        ('{"x": 1}\n{"x": "a"}', "one type for each key"),
        ('{"x": [1, 2]}\n{"x": [1]}', "row 2.*1 entries"),
        ('{"x": 1, "y": 2}\n{"x": 1}', "row 2.*missing"),
        ("2 2\na 1 2\nb 1\n", "line 3"),
        ("2 2\na 1 2\nb 1 x\n", "line 3"),
        ("1,5\n2\n5,9e-08\n", "--sep , or --decimal ,"),
    ],
)
def test_a_message_names_the_cause(read, content, message):
    with pytest.raises(rc.InputError, match=message):
        read(content)


@pytest.mark.parametrize("header", ["", "mass\n"])
@pytest.mark.parametrize(
    ("cell", "value"), [("5,9e-08", 5.9e-8), ("+5,9E3", 5900), ("−0,5", -0.5), (",5", 0.5), ("1.234,5", 1234.5)]
)
def test_one_column_of_decimal_commas(read, header, cell, value):
    assert read(f"{header}1,5\n2,25\n{cell}\n", decimal=",").x.tolist() == [[1.5], [2.25], [value]]


def test_decimal_commas_beside_a_gap_or_between_columns(read):
    assert read("1,5\nNA\n2,25\n", decimal=",", missing="drop").x.tolist() == [[1.5], [2.25]]
    assert read('1,5\n2,25\n"0,5",3\n', decimal=",").x.tolist() == [[1, 5], [2, 25], [0.5, 3]]


@pytest.mark.parametrize(
    ("first", "second", "are_one"),
    [
        ("ripe", "Ripe", True),
        ("<=50K", "<=50K.", True),
        ("not ripe", "not-ripe", True),
        ("<=50K", ">50K", False),
        ("A", "A-", False),
        ("v1.5", "v15", False),
    ],
)
def test_classes_that_are_spelled_almost_alike(read, first, second, are_one):
    content = f"a,kind\n1,{first}\n5,{second}\n2,other\n7,rest\n"
    labels = read(content, labels="kind").labels
    assert (labels.shape[1], (labels[0] == labels[1]).all()) == (4 - are_one, are_one)
    assert read(content, labels="kind", as_is=True).labels.shape == (4, 4)
