"""`--input rows.csv`: tables as spreadsheets and data frames save them."""

from pathlib import Path

import pytest

from tests.cli.support import TENSOR, identity, signature, write

ROWS = [[1.5, -2000.25], [3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2000.25\n3,4",
        "width,height\r\n1.5,-2000.25\r\n3,4\r\n",
        "width,height\r1.5,-2000.25\r3,4\r",
        '"Width; in m","Height 2"\n"1.5", "-2,000.25"\n 3 , 4\n',
        "Export of 3 May,,\n,,\na,b,\n1.5,-2000.25,\n,,\n\n3,4,\n,,\n",
        "a;b\n1,5;-2.000,25\n3;4\n",
        "1,5;\u22122\u00a0000,25\n3;4\n",
        "sep=;\n1.5;-2'000.25\n3;4\n",
        "[m]\t[s]\n1,5\t-2000,25\n3\t4\n",
        "a|b\n15E-1|-2.00025e+03\n+3|4.\n",
        ",a,b\n0,1.5,-2000.25\n1,3,4\n",
        ",0,1\n0,1.5,-2000.25\n1,3,4\n",
        "# 2 columns, 2\n1.5,-2000.25\n3,4\n",
    ],
)
def test_every_spelling_gives_the_same_matrix(text, echo):
    Path("ROWS.CSV").write_bytes(text.encode())
    assert echo(signature("f64"), "ROWS.CSV") == [ROWS]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("header", ["", "Größe,Höhe\n"])
def test_any_encoding_will_do(encoding, header, echo):
    Path("rows.csv").write_bytes(f"{header}1.5,-2000.25\n3,4\n".encode(encoding))
    assert echo(identity(TENSOR), "rows.csv") == [ROWS]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,oops\n", "t.csv:3: error: column 2 holds 'oops', which is not a number"),
        ("n/a,40.25\n1,2\n", "t.csv:1: error: column 1 holds 'n/a'"),
        ("#DIV/0!\n1\n", "t.csv:1: error: column 1 holds '#DIV/0!'"),
        ("5%\n1\n", "t.csv:1: error: column 1 holds '5%'"),
        ("1,2\n3\n", "t.csv:2: error: column 2 is empty"),
        ("a,b,c\n1,2,\n", "t.csv:2: error: column 3 is empty"),
        ("1,,2\n3,4,5\n", "t.csv:1: error: column 2 is empty"),
        ("1.234;2\n", "'1.234' may hold a decimal mark or a thousands separator"),
        ('"1,234",2\n', "'1,234' may hold a decimal mark or a thousands separator"),
        ("1,5;2.5\n", "'2.5', which is not a number in a file whose decimal mark is ','"),
        ("price\n1,5\n2,25\n", "t.csv:2: error: '1,5' may be one number or two"),
        ("a,b\n", "no row of numbers"),
        ("", "no row of numbers"),
    ],
)
def test_a_cell_that_is_wrong_or_ambiguous_is_named(text, message, refusal):
    assert message in refusal(signature("f32"), write(text, "t.csv"))


@pytest.mark.parametrize(
    ("element", "shape", "text", "expected"),
    [
        ("f32", "?", "x\n1\n2\n", [1, 2]),
        ("f32", "2", "1,2\n", [1, 2]),
        ("f32", "?x1", "1\n2\n", [[1], [2]]),
        ("f32", "", "7\n", 7),
        ("f32", "?x2x2", "1,2,3,4\n", [[[1, 2], [3, 4]]]),
        ("i64", "?", "9007199254740993\n", [9007199254740993]),
        ("i1", "?", "TRUE\nFALSE\n", [True, False]),
    ],
)
def test_a_table_takes_the_rank_and_dtype_of_its_input(element, shape, text, expected, echo):
    assert echo(signature(element, shape), write(text, "t.csv")) == [expected]


def test_headings_that_name_the_inputs_give_each_its_column(echo):
    assert echo(identity("i32", "f64"), write("B,a\n2.5,1\n", "t.csv")) == [1, 2.5]


def test_a_first_row_that_counts_the_columns_gets_a_warning(cli):
    outcome = cli("run", signature("f32"), "--input", write("0,1,2\n5,6,7\n", "t.csv"))
    assert "float32[2, 3]" in outcome.out
    assert "first row is read as data" in outcome.err
