"""Layouts that publishers use: times across the header, several keys, captions, marks for gaps."""

import unicodedata

import pandas as pd
import pytest

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import TableOptions, load_table
from saddlenet._data.files.database import open_database
from saddlenet._data.files.loading import as_inputs, stage
from saddlenet._data.files.network_files.positions import read_positions
from saddlenet._data.files.sources import as_sources
from saddlenet._data.rules.cells import CellRules, to_text
from saddlenet._data.rules.layout import LineReader

ACROSS = {
    "months": "shop,2020-01,2020-02,2020-03,Total\na,1,2,3,6\nb,4,,6,10\n",
    "short dates": "shop,lat,1/30/20,1/31/20,2/1/20\na,9,1,2,3\nb,9,4,,6\n",
    "years": 'From,WDI,\n\n"shop","code","1990","1991","1992",\n"a","A","1","2","3",\nb,B,4,,6,\n',
    "bank": "shop,1990 [YR1990],1991 [YR1991],1992 [YR1992]\na,1,2,3\nb,4,..,6\n,,,\nUpdated,,,\n",
    "flags": "geo\\TIME_PERIOD\t2020-Q1 \t2020-Q2 \t2020-Q3 \na\t1 \t2 p\t3 \nb\t4 e\t: c\t6 \n",
    "counted": "shop,size2,d_1,d_2,d_3\na,0,1,2,3\nb,0,4,,6\n",
    "no corner, newest first": ";Mar-20;Feb-20;Jan-20\na;3,0;2,0;1,0\nb;6,0;;4,0\n",
}


@pytest.mark.parametrize("name", [*ACROSS, "frame", "index"])
def test_times_across_the_header(load, contents, name):
    frame = pd.DataFrame([[1, 2, 3], [4, None, 6]], ["a", "b"], pd.date_range("2020", periods=3))
    source = ACROSS.get(name, frame if name == "index" else frame.reset_index(names="shop"))
    stream = load(source, across=True, target=None)
    found = contents(stream)
    assert (found.rounds, found.sites) == ([0, 0, 1, 2, 2], list("abaab"))
    assert (found.targets, stream.census.skipped) == ([1, 4, 2, 3, 6], {"missing value": 1})


def test_rows_across_are_named_located_and_filled(load, contents):
    text = "state,land,size,2020,2021,2022\n,a,7,1,,3\nn,b,8,,5,6\ns,b,9,7,8,9\n"
    stream = load(text, across=True, absent="zero", features="size")
    assert stream.sites == ["/a", "n/b", "s/b"]
    assert contents(stream).targets == [1, 7, 0, 5, 8, 3, 6, 9]
    assert next(stream.logged_rows(stream.sites, 1))["row"].tolist() == [2, 4]
    with pytest.raises(InputError, match=r"row 3, column 'y': 'x' is not a number"):
        load(text.replace("5", "x"), across=True)
    with pytest.raises(InputError, match="needs headers that are times"):
        load("s,x,y\na,1,2\n", across=True)


@pytest.mark.parametrize("name", ["months", "years"])
@pytest.mark.parametrize(
    "options", [{"site": "shop"}, {"target": None}, {"target": None, "wide": True, "time": "shop"}]
)
def test_other_messages_name_across(load, name, options):
    with pytest.raises(InputError, match="give --across"):
        load(ACROSS[name], **options)


def test_wide_sites_may_be_numbered_as_years_are(load):
    text = "t,2001,2002,2003\n2024-01-01,1,2,3\n"
    assert load(text, wide=True, target=None, time="t").sites == ["2001", "2002", "2003"]


def test_a_site_of_several_columns(load, save):
    text = "unit,geo,note,t,y\n" + "".join(
        f"{unit},{geo},{t}{unit}{geo},{t},1\n" for unit in "PQ" for geo in "ab" for t in range(9)
    )
    stream = load(text, site=("geo", "unit"), time="t", features="none")
    assert stream.sites == ["a/P", "a/Q", "b/P", "b/Q"]
    assert load('"town, state",y\n"a, b",1\n', site="town, state").sites == ["a, b"]
    for site, telling in ((), ["unit", "geo"]), ("geo", ["unit"]), ("geo,unit", []):
        with open_database() as database:
            options = TableOptions(target="y", site=site, time="t", features="none")
            staging = stage(database, as_inputs(as_sources(save(text))), options)
            assert staging.telling_columns() == telling
    reader = LineReader("rows", ["y"], site="geo,unit")
    assert reader.takes_as_head("unit,geo,y", "")
    assert reader.site_of(reader.cells("P,a,1")) == "a/P"


def test_lines_of_units(load, contents):
    stream = load("t,x,y\nUTC,m/s,kW\n,avg,avg\nday,,\n2024-01-01,1,2\n", time="t")
    assert (contents(stream).targets, stream.census.skipped) == ([2], {"line that is no row": 3})
    with pytest.raises(InputError, match=r"line 2.*--skip-lines 2"):
        load("x,y\nm/s,kW\navg,avg\n1,2\n")
    assert contents(load("x,y\nm/s,kW\navg,avg\n1,2\n", skip_lines=2)).targets == [2]
    reader = LineReader("rows", ["t", "y"], time=["t"])
    lines = "t,y", "UTC,kW", "2024-01-01,2"
    assert [reader.takes_as_head(line, "") for line in lines] == [True, True, False]


@pytest.mark.parametrize("options", [{"target": "Low"}, {"target": None, "wide": True}])
def test_several_header_rows_are_named_with_a_remedy_that_works(load, contents, options):
    text = "Price,Low,Low,High,\nTicker,a,b,a,b\nDate,,,,\n2024-01-12,1,2,3,4\n2024-01-15,5,6,7,8\n"
    names = "Date,Low a,Low b,High a,High b"
    with pytest.raises(InputError, match=f"header rows, lines 1 to 3.*lines 3 --columns '{names}'"):
        load(text, time="Date", **options)
    stream = load(text, time="Date", target="High b", columns=names, skip_lines=3)
    assert contents(stream).targets == [4, 8]


def test_true_false_and_marks_for_a_gap(load, contents):
    stream = load(
        "on,x,c,y\nTrue,1,true,1\nFALSE,2,:,2\nwahr,..,maybe,3\nfalse,4,true,.\n", warmup=0
    )
    assert [row[:2] for row in contents(stream).features] == [[1, 1], [0, 2]]
    assert stream.census.skipped == {"missing x": 1, "missing y": 1}
    assert [CellRules().number(cell, "on") for cell in (True, "FALSE")] == [1, 0]
    kept = load("on,y\nTrue,1\nFalse,2\nTrue,3\n", categorical="on", warmup=2)
    assert kept.schema.features[0].categories == ("False", "True")


def test_na_as_a_category(load):
    text = "region,x,y\nNA,1,1\nEU,2,2\nNA,NA,3\nEU,4,4\n"
    with pytest.warns(SaddlenetWarning, match="--not-missing NA"):
        load(text, warmup=2)
    stream = load(text, not_missing="NA", warmup=2)
    assert stream.schema.features[0].categories == ("EU", "NA")
    assert stream.census.skipped == {"missing x": 1}


ODD_VALUES = [b",", b"x,<5", b"\xff,1", b"a,y", b"1,2,3", b"\x1f,\x1f", b"```,\x00", b" , "]


@pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")
@pytest.mark.parametrize("time", [(), ("t",)])
def test_a_private_lines_values_never_decide_that_it_is_a_row(load, save, time):
    header = b"t,a,y" if time else b"a,y"
    lines = [b"Jan %d 2024," % (k + 1) * len(time) + cells for k, cells in enumerate(ODD_VALUES)]
    last = b"Feb 1 2024," * len(time) + b"1,1"
    schema = load(header + b"\n" + last, time=time).schema
    public = type(schema)(**{"target": schema.target, "features": schema.features, "public": True})
    path, options = save(b"\n".join([header, *lines, last])), TableOptions("y", time=time, warmup=0)
    assert load_table(path, options, public).rounds == len(lines) + 1
    reader = LineReader("rows", ["y", "a", *time], time=time, blind=True)
    reader.use(header.decode().split(","), ",")
    texts = [line.decode(errors="replace") for line in lines]
    assert all(reader.cells(text) for text in [*texts, texts[0] + '"1', texts[0] + "1\r2"])
    assert not reader.takes_as_head(texts[0], "")


def test_positions_with_no_header(save):
    with pytest.raises(InputError, match=r"has no header.*site,latitude,longitude"):
        read_positions(save("1,37.36,-121.90\n2,37.25,-121.95\n"), None)


def test_a_long_run_of_accents_is_composed_in_pieces(monkeypatch):
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, t: lengths.append(len(t)) or normalize(form, t)
    )
    assert to_text("Ce\u0301" + "\u0301\u0316" * 5000).startswith("Cé")
    assert max(lengths) < 300
