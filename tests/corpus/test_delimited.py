import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosslens import InputError
from crosslens.corpus.delimited import read_delimited


def rows(text, day_first=None):
    return read_delimited(text, "t.csv", {"file_name", "caption"}, day_first)


def column(cells, delimiter="\t", **options):
    lines = [f"file_name{delimiter}x", *(f"a.jpg{delimiter}{cell}" for cell in cells)]
    return [row["x"] for row in rows("\n".join(lines), **options)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "-20", "N/A", "#DIV/0!"], [1, None, -20, None, None]),
        (["1.5", "1.234", "1e3"], [1.5, 1.234, 1000.0]),
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["1,234.5", "12"], [1234.5, 12]),
        (["007", "12"], ["007", "12"]),
        (["TRUE", "false"], [True, False]),
        (["2024-02-01", "2024-02-01 10:30"], ["2024-02-01", "2024-02-01T10:30:00"]),
        (["01/02/2024", "25/12/2024"], ["2024-02-01", "2024-12-25"]),
        (["1/2/2024", "12/25/2024"], ["2024-01-02", "2024-12-25"]),
        (["01.02.2024"], ["2024-02-01"]),
        (["1 Feb 2024", "March 3, 2024"], ["2024-02-01", "2024-03-03"]),
        (["none", "red", "3"], ["none", "red", "3"]),
    ],
)
def test_a_column_gets_the_type_that_all_its_cells_have(cells, expected):
    assert list(map(repr, column(cells))) == list(map(repr, expected))


def test_ambiguous_cells_are_named_and_not_guessed():
    with pytest.raises(InputError, match=r"t.csv, column 'x', has '01/02/2024'.*--day-first"):
        column(["01/02/2024"])
    assert column(["01/02/2024"], day_first=False) == ["2024-01-02"]
    with pytest.raises(InputError, match=r"'1\.234'"):
        column(["1.234"], ";")


def test_rows_of_units_and_totals_leave_numbers_as_numbers():
    found = rows("file_name,price\n,EUR\na.jpg,3\nTotal,all 3")
    assert [row["price"] for row in found] == ["EUR", 3, "all 3"]


def test_quotes_in_plain_tsv_are_text():
    found = rows('file_name\tcaption\na.jpg\t" Stop , he says\nb.jpg\tA "red" car')
    assert [row["caption"] for row in found] == ['" Stop , he says', 'A "red" car']


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("file_name,caption\na.jpg,red, round", "line 2 has more cells"),
        ('file_name,caption\na.jpg,"open\nb.jpg,x', "line 3"),
        ("what,ever\n1,2", "no header"),
        ("file_name,x,X\na.jpg,1,2", "two columns"),
    ],
)
def test_a_broken_table_says_what_is_wrong(text, reason):
    with pytest.raises(InputError, match=reason):
        rows(text)


@given(
    st.lists(st.text('ab ,;|"\né', min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from("\t,;|"),
    st.sampled_from(["", "My pictures, 2024\n\n"]),
)
def test_what_a_spreadsheet_writes_is_read_back(captions, delimiter, title):
    writer = csv.writer(output := io.StringIO(), delimiter=delimiter)
    writer.writerows([["File_Name", "Caption"], *(["a.jpg", caption] for caption in captions)])
    assert [row["caption"] for row in rows(title + output.getvalue())] == captions
