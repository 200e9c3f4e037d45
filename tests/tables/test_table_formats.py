"""One small table, saved in every way that users save it."""

import bz2
import gzip
import lzma
from datetime import datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest

import saddlenet as sn
from saddlenet import InputError, SaddlenetWarning

pytestmark = pytest.mark.filterwarnings("error::saddlenet._base.errors.SaddlenetWarning")

CLEAN = """site,time,x,y
007,2024-03-13 10:00,1.5,1010.25
Zürich,2024-03-13 10:00,-0.25,2
007,2024-03-14 10:00,3,4
Zürich,2024-03-14 10:00,,5
"""
HEADER = ["site", "time", "x", "y"]
ROWS = [
    ["007", datetime(2024, 3, 13, 10), 1.5, 1010.25],
    ["Zürich", datetime(2024, 3, 13, 10), -0.25, 2.0],
    ["007", datetime(2024, 3, 14, 10), 3.0, 4.0],
    ["Zürich", datetime(2024, 3, 14, 10), None, 5.0],
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def check(load, contents):
    def check(source, **options):
        stream = load(source, site="site", time="time", **options)
        found = contents(stream)
        assert (found.rounds, found.sites) == ([0, 0, 1], ["007", "Zürich", "007"])
        assert (found.features, found.targets) == ([[1.5], [-0.25], [3]], [1010.25, 2, 4])
        assert stream.census.first_time == "2024-03-13T10:00:00"
        assert list(stream.census.sites["Zürich"].skipped.values()) == [1]

    return check


TEXTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "thousands commas": CLEAN.replace("1010.25", '"1,010.25"'),
    "thousands points": SEMICOLONS.replace("1010", "1.010"),
    "thousands spaces": SEMICOLONS.replace("1010", "1\u00a0010"),
    "real minus": CLEAN.replace("-0.25", "−0.25"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Loads, by site\nExported today\n\n" + CLEAN,
    "padded title": "Loads,,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n", 2),
    "header case and padding": CLEAN.replace("site,time,x,y", " Site ,TIME, x,Y "),
    "padded cells": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "joined files": CLEAN.replace("\n007,2024-03-14", "\nsite,time,x,y\n007,2024-03-14"),
    "row of totals": CLEAN + ",Total,4.25,1021.25\n",
}


@pytest.mark.parametrize("form", TEXTS)
def test_text(check, form):
    check(TEXTS[form])


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(check, load, save, suffix, library):
    packed = library.compress(TEXTS["tabs"].encode())
    check(save(packed, f"a.tsv.{suffix}"))
    with pytest.raises(InputError, match="Could not read"):
        load(save(packed[:-20], f"cut.tsv.{suffix}"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(check, encoding):
    with pytest.raises(InputError, match=r"not utf-8.*--encoding"):
        check(CLEAN.encode(encoding))
    check(CLEAN.encode(encoding), encoding=encoding)


def test_frames_and_parquet(check, tmp_path):
    pandas, polars = pd.DataFrame(ROWS, columns=HEADER), pl.DataFrame(ROWS, HEADER, orient="row")
    polars.write_parquet(tmp_path / "it's [1].parquet")
    for source in pandas, pandas.set_index("time"), polars, tmp_path / "it's [1].parquet":
        check(source)
    check(pandas.astype({"site": "category", "x": "Float32"}))


def test_whole_numbers_that_pandas_made_floats_are_the_same_sites(load):
    frame = pd.DataFrame({"site": [7, 8, None], "y": [1, 2, 3]})
    assert load(frame, site="site").sites == ["7", "8"]


def test_workbooks(check, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("2024")
    for row in ["Loads"], [], HEADER, *ROWS:
        sheet.append(row)
    book.save(path)
    check(path)
    book.copy_worksheet(sheet)["C4"] = 99
    book.save(path)
    with pytest.raises(InputError, match=r"several sheets: 2024, 2024 Copy.*--sheet"):
        check(path)
    check(path, sheet="2024")


def test_columns_lined_up_with_spaces(load, contents):
    found = contents(load("   x    y\n 1.5   20\n\n-100    3\n", delimiter="space"))
    assert (found.features, found.targets) == ([[1.5], [-100]], [20, 3])


def test_a_frames_unnamed_index_as_the_time(load):
    frame = pd.DataFrame({"y": [1, 2]}, pd.date_range("2024-03-09", periods=2, tz="Europe/Paris"))
    assert load(frame, time="index").census.first_time == "2024-03-09T00:00:00+01:00"


def test_sites_from_file_names(load, save, contents, tmp_path):
    files = [save("x,y\n1,2\n3,4\n", "Brest.csv"), save(gzip.compress(b"Y;X\n6;5"), "007.csv.gz")]
    found = contents(load(files))
    assert (found.sites, found.features) == (["007", "Brest", "Brest"], [[5], [1], [3]])
    assert contents(load(tmp_path / "*.csv*", site_from_file=True)) == found
    twins = [save("x,y\n1,2\n", f"{town}/log.csv") for town in ("a", "b")]
    assert load(twins).sites == ["a/log", "b/log"]


@pytest.mark.parametrize(
    "text", ['x,y\n"1,129",1\n987,2\n', "x;y\n1.129;1\n987;2\n", "x\ty\n1,129\t1\n987\t2\n"]
)
def test_a_mark_that_could_be_either_must_be_named(load, contents, text):
    with pytest.raises(InputError, match=r"line 2, column 'x'.*--decimal"):
        load(text)
    mark, other = (".", ",") if "." in text else (",", ".")
    assert contents(load(text, decimal=mark)).features == [[1.129], [987]]
    assert contents(load(text, decimal=other)).features == [[1129], [987]]


def test_other_cells_settle_what_a_point_means(load, contents):
    assert contents(load("x;y\n1.129;0,5\n987;2\n")).features == [[1129], [987]]
    assert contents(load("x;y\n1.129;0.5\n987;2\n")).features == [[1.129], [987]]


def test_a_late_thousands_mark_is_not_taken_for_a_missing_value(load):
    with pytest.raises(InputError, match=r"line 302, column 'x': '1\.129'"):
        load("x;y\n" + "0,5;1\n" * 300 + "1.129;1\n")


def test_totals_without_a_time_column_are_pointed_out(load):
    with pytest.warns(SaddlenetWarning, match="looks like totals"):
        load("item,x,y\na,1,2\nTotal,1,2\n", features="x")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "x,y\n", "a header but no row"),
        ("a.csv", "x,y\n,1\n", r"No row.*missing x \(1\)"),
        ("a.csv", "x,yy\n1,2\n", "no column.*'y'. Did you mean 'yy'"),
        ("a.csv", "x y\n1 2\n", "--delimiter"),
        ("a.csv", "x,y,y\n1,2,3\n", "2 columns named 'y'"),
        ("a.csv", 'x,y\n1,2\n"3,4\n5,6\n', "line 3: a quote"),
        ("a.xls", "x", "Save it as CSV or xlsx"),
        ("a.xlsx", "x,y\n", "as a workbook"),
        ("a.parquet", "x,y\n", "Could not read"),
    ],
)
def test_bad_files(load, save, name, content, words):
    with pytest.raises(InputError, match=words):
        load(save(content, name), features="x")


def test_bad_sources(save, tmp_path):
    path = save(CLEAN)
    for source, words in [
        (tmp_path / "no*.csv", "There is no file"),
        (tmp_path, "is a folder"),
        ([path, path], "given twice"),
        ([], "no file to read"),
        ({"y": [1]}, "A dict is no table"),
    ]:
        with pytest.raises(InputError, match=words):
            sn.Stream.from_table(source, target="y")
