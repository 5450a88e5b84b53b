"""CSV and TSV as people save them. Each expected array is the one that the test wrote."""

import bz2
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import radcomp as rc
from radcomp.data.files import delimited

X = [[1.5, 1234.5], [-0.25, 82], [165, 7]]
CLEAN = "name,a,b\nZoë,1.5,1234.5\nBob,-0.25,82\nCy,165,7\n"
seeded = settings(max_examples=100)


@pytest.fixture(scope="module", params=["csv module", "pandas"])
def read(request, tmp_path_factory):
    """Every case goes through both the parser of small files and that of large ones."""
    path = tmp_path_factory.mktemp("text") / "data.csv"

    def run(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(delimited, "LARGE", 0 if request.param == "pandas" else 2**30)
            return rc.read(path, **options)

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        gzip.compress(CLEAN.encode(), mtime=0),  # the time would be in the id of the test
        *(module.compress(CLEAN.encode()) for module in (bz2, lzma)),
        *(CLEAN.replace(",", sep) for sep in (";", "\t", "|", ", ", "   ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t").replace(".", ",").replace("1234", "1\xa0234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("-", "−").replace("82", "８２"),
        CLEAN.replace("Bob", '"Bob,\nJr."'),
        CLEAN.replace("Bob", '"Big" Bob'),
        CLEAN.replace("name,", ""),
        CLEAN.replace("b\n", "b\n,cm,kg\n", 1),
        CLEAN.replace("b\n", "b\n-,-,-\n", 1),
        CLEAN + "Total,166.25,1323.5\n",
        CLEAN + "\nSource: a survey\n",
        "Survey of 2024\n\n" + CLEAN,
        "Survey,,\nRows:,3\n,size,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", "\t").replace("Bob\t", "Bob\t\t"),
        'a b\n"4" 1.5 1234.5\n"19" -0.25 82\n"7" 165 7\n',
        "a,b\nred,1.5,1234.5\nred,-0.25,82\nblue,165,7\n",
        "a,b\n1.5,1234.5,\n-0.25,82,\n165,7,\n",
        ",a,b\n7,1.5,1234.5\n2,-0.25,82\n9,165,7\n",
        "index,a,b\n0,1.5,1234.5\n1,-0.25,82\n2,165,7\n",
        "# made on a Monday by hand\n# a b\n1.5 1234.5\n-0.25 82\n165 7\n",
    ],
)
def test_forms_of_one_table(read, content):
    data = read(content)
    assert (data.x.tolist(), data.columns) == (X, ("a", "b"))


@pytest.mark.parametrize(
    ("content", "options", "x"),
    [
        ("1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n3,4,5\n", {}, [[0, 1, 2], [3, 4, 5]]),
        ("0,1,2\n3,4,5\n", {"header": True}, [[3, 4, 5]]),
        (",0,1\n0,0.5,2\n1,3,4\n", {}, [[0.5, 2], [3, 4]]),
        ("0,1\n0.5,2\n", {}, [[0.5, 2]]),
        ("0,1\n0.5,2\n", {"header": False}, [[0, 1], [0.5, 2]]),
        ("A title\n1,2.5\n3,4\n", {}, [[1, 2.5], [3, 4]]),
        ("ann,1\nbob,2\n", {}, [[1], [2]]),
        ("my value\n1\n2.5\n", {}, [[1], [2.5]]),
        ("7\n", {}, [[7]]),
        ("price;fruit\n1,5;fig\n2,5;pear\n", {}, [[1.5], [2.5]]),
        ("a,b\n0,5,\n1,6,\n", {}, [[0, 5], [1, 6]]),
        ("1,2,3\n7,5,9.5\n", {}, [[1, 2, 3], [7, 5, 9.5]]),
        ("tree,10,20,30\nfir,4,9,2\nyew,7,1,5\n", {"header": True}, [[4, 9, 2], [7, 1, 5]]),
        ("fir,1,2,3\nfir,4,9,2\nyew,7,1,5\n", {}, [[1, 2, 3], [4, 9, 2], [7, 1, 5]]),
        ('8.5  2\t"an old van"\n9.0  3\t"a bus"\n', {}, [[8.5, 2], [9, 3]]),
        ("1\t\t3\n4\t5\t7\n6\t\t9\n", {"missing": "mean"}, [[1, 5, 3], [4, 5, 7], [6, 5, 9]]),
        ("a\tb\n1 2 3\t4\n5 6 7\t8\n", {}, [[4], [8]]),
        ("1<>2\n3<>4\n", {"sep": "<>"}, [[1, 2], [3, 4]]),
        ("Days\n\n,a,b\n11,1,2\n12,3,4\n13,5,6\n\nWeeks\n,a,b\n2,9,12\n", {"rows": 2}, [[1, 2], [3, 4]]),
        ("a,b\n1,2\n3,4\n5,6,7\n", {"rows": 2}, [[1, 2], [3, 4]]),
        ('a,b\n1,2\n3,4\n5,"6\n', {"rows": 2}, [[1, 2], [3, 4]]),
        ("a\n1,5\n2\n", {"decimal": ","}, [[1.5], [2]]),
        ("a;b\n1.234;5\n2;6\n", {"decimal": ","}, [[1234, 5], [2, 6]]),
        ("a,b\nTRUE,1\nfalse,2\n", {}, [[1, 1], [0, 2]]),
        ("a,b,c\n1,,\n2,3,4\n4,5,8\n", {"missing": "mean"}, [[1, 4, 6], [2, 3, 4], [4, 5, 8]]),
        ("1,,\n2,3,4\n4,5,8\n", {"missing": "mean"}, [[1, 4, 6], [2, 3, 4], [4, 5, 8]]),
        ("a,b\nNA,NA\n2,3\n4,5\n", {"missing": "mean"}, [[3, 4], [2, 3], [4, 5]]),
        ("a,b\n1,?\n2,3\n4,5\n", {"missing": "drop"}, [[2, 3], [4, 5]]),
        ("a,b\n1,2\n3,x\n5,6\n", {"drop": "b"}, [[1], [3], [5]]),
    ],
)
def test_headers_marks_and_gaps(read, content, options, x):
    assert read(content, **options).x.tolist() == x


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no data below its header"),
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b': the value is missing.*--missing"),
        ("a,b\n1,2\n3,#DIV/0!\n", "row 3, column 'b': the value is missing"),
        ("a,b\n1,2\nNA,NA\n3,4\n", "row 3, column 'a': the value is missing"),
        ("a,b\n1,2\n3,inf\n", "row 3, column 'b': the value is infinite"),
        ("a,b\n1,2\n3,about 4\n5,6\n", "row 3, column 'b': 'about 4'.*--drop"),
        ("a,b\n1,2 kg\n3,4 kg\n", "row 2, column 'b': '2 kg'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells where 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "row 2 has 4 cells where 2"),
        ('a,b\n1,"x\n2,y\n3,z\n', "row 2 has a quote"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "row 2 has a quote"),
        ("a;b\n1.234;5\n2;6\n", "'1.234'.*--decimal"),
        ("a\tb\n1,234\t5\n2\t6\n", "'1,234'.*--decimal"),
        ("a;b\n1.5;2,5\n", "'1.5'.*'2,5'.*--decimal"),
        ("a\n1,5\n2,25\n", "--sep , or --decimal ,"),
        ("land,2019,2020\nx,1,2\ny,3,5\n", "--header or --no-header"),
        ("tree,10,20,30\nfir,4,9,2\nyew,7,1,5\n", "--header or --no-header"),
        ("1,2,3,4,5\n.5,.1,.4,.2,.7\n", "--header or --no-header"),
        ("a,b\n1.5,2,3\n2.5,4,5\n", "row 2 has 3 cells where 2"),
        ("a,b\nred,big\nblue,small\n", "no column of numbers.*--text onehot"),
        ('[{"a": 1}]', "JSON"),
        (b"\x80\x04K\x01.", "pickle"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_a_message_names_the_cause(read, content, message):
    with pytest.raises(rc.InputError, match=message):
        read(content)


@pytest.mark.parametrize("row", [256, 257, 300])
@pytest.mark.parametrize(
    ("line", "message"),
    [("1,2,3", "3 cells"), ("1,2,NA", "3 cells"), ("1,2,,4", "4 cells"), ("1,x", "'x'"), ("1", "missing")],
)
def test_a_fault_far_below_the_first_rows(read, monkeypatch, row, line, message):
    monkeypatch.setattr(delimited, "block_rows", lambda width: 256)
    with pytest.raises(rc.InputError, match=f"row {row + 2}.*{message}"):
        read("a,b\n" + "1,2\n" * row + line + "\n1,2\n")


@pytest.mark.parametrize("rows", [3, 4])
def test_a_fault_within_the_rows_asked_for_is_refused(read, rows):
    with pytest.raises(rc.InputError, match="row 4 has 3 cells"):
        read("a,b\n1,2\n3,4\n5,6,7\n8,9\n", rows=rows)


def test_a_large_file_is_parsed_by_pandas_and_exactly(tmp_path, monkeypatch):
    x = np.random.default_rng(0).standard_normal((3000, 20))
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    monkeypatch.delattr(delimited, "of_rows")
    np.testing.assert_array_equal(rc.read(tmp_path / "x.csv").x, x)


@seeded
@given(
    arrays(np.float64, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=st.floats(-1e6, 1e6, width=32)),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", '"']),
    st.booleans(),
    st.booleans(),
)
def test_any_saved_form_gives_the_array_or_asks_for_the_decimal_mark(
    read, x, marks, end, encoding, quote, header, text
):
    sep, decimal = marks
    rows = [[f"é{j}" for j in range(x.shape[1])]] * header + [
        [repr(v).replace(".", decimal) for v in r] for r in x.tolist()
    ]
    rows = [[*row, f"note {i}"] if text else row for i, row in enumerate(rows)]
    content = end.join(sep.join(quote + cell + quote for cell in row) for row in rows).encode(encoding)
    if decimal == "," and len(rows[0]) == 1:  # with no header, nothing tells this from two columns
        found = read(content, decimal=",")
    else:
        try:
            found = read(content)
        except rc.InputError as error:
            found = read(content, decimal=decimal) if "--decimal" in str(error) else pytest.fail(str(error))
    np.testing.assert_array_equal(found.x, x)


PIECES = [
    *"01259,,;\t \n\n\n\".-eab?#{}:'\0é",
    "1.5",
    "NA",
    "Total",
    "@relation r\n@attribute a real\n",
    "@data\n",
    " 2:1",
]


@settings(seeded, max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.binary(max_size=30),
    st.sampled_from(
        [{}, {"header": True}, {"header": False}, {"missing": "mean", "text": "onehot"}, {"labels": "last"}]
    ),
)
def test_any_content_gives_finite_data_or_an_input_error(read, content, options):
    try:
        data = read(content, **options)
    except rc.InputError:
        return
    assert np.isfinite(data.x).all()
    assert data.x[0].size == len(data.columns)
