"""Links and matrices as pandas, R, NumPy and spreadsheets write them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from saddlenet._base.errors import InputError
from saddlenet._data.files.network_files import as_network

pytestmark = pytest.mark.filterwarnings("error::saddlenet._base.errors.SaddlenetWarning")
SITES = ["1", "2", "3", "7"]
STAR = [[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1], [1, 1, 1, 0]]
LINKS = pd.DataFrame({"source": [1, 2, 3], "target": [7, 7, 7]})
MATRIX = pd.DataFrame(np.array(STAR) * 0.5, SITES, SITES)
SHUFFLED = MATRIX.iloc[[3, 1, 0, 2], [2, 3, 0, 1]]


def read(folder, name, text, **options):
    (folder / name).write_text(text)
    return as_network(folder / name, **{"sites": SITES} | options)


def is_the_star(network):
    return list(network.names) == SITES and network.adjacency().toarray().tolist() == STAR


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", LINKS.to_csv()),
        ("a.csv", LINKS.reset_index(names="Unnamed: 0").to_csv()),
        ("a.csv", LINKS.set_axis(["de", "vers"], axis=1).to_csv()),
        ("a.csv", LINKS.set_axis([0, 1], axis=1).to_csv()),
        ("a.csv", '"","from","to"\n"1",1,7\n"2",2,7\n"3",3,7\n'),
        ("a.csv", "#,from,to\n1,1,7\n2,2,7\n3,3,7\n"),
        ("a.csv", "Our links,,\n\nsource,target,km\n1,7,\n2,7,3\n3,7,\n"),
        ("a.csv", pd.DataFrame(STAR).to_csv(index=False)),
        ("a.csv", "1,7,\n2,7,3\n3,7,4\n"),
        ("a.txt", LINKS.to_csv(sep="\t")),
        ("a.txt", "1 7 5\n2 7 6\n3 7 1\n"),
        ("a.csv", MATRIX.to_csv(header=False, index=False)),
        ("a.csv", (MATRIX * 6).astype(int).to_csv(header=False, index=False)),
        ("a.csv", MATRIX.to_csv(header=False, index=False, sep=";", decimal=",")),
        ("a.csv", MATRIX.astype(bool).to_csv()),
        ("a.csv", SHUFFLED.to_csv()),
        ("a.csv", SHUFFLED.to_csv(index_label="site")),
        ("a.csv", SHUFFLED.to_csv(index_label=False)),
        ("a.csv", MATRIX.replace(0, np.nan).to_csv()),
        ("a.csv", MATRIX.iloc[::-1, ::-1].to_csv(index=False)),
        ("a.txt", MATRIX.to_csv(header=False, index=False, sep=" ", float_format="%.18e")),
        ("a.txt", "0 0 0 1\n0 0 0 1\n0 0 0 1\n1 1 1 0\n"),
        ("a.txt", SHUFFLED.to_string()),
        ("a.txt", SHUFFLED.to_csv(sep="\t")),
        (
            "a.graphml",
            '<graphml version="1"><graph edgedefault="undirected">'
            + "".join(f'<node id="{site}"/><edge source="{site}" target="7"/>' for site in SITES)
            + "</graph></graphml>",
        ),
    ],
)
def test_every_file_of_one_star(tmp_path, name, text):
    assert is_the_star(read(tmp_path, name, text))


@pytest.mark.parametrize(
    "frame",
    [
        LINKS,
        LINKS.assign(km=[0.5, 2.0, np.nan])[["km", "target", "source"]],
        LINKS.set_index("source"),
        LINKS.set_axis([9, 5, 6]).set_axis(["a", "b"], axis=1),
        pd.DataFrame(LINKS.to_numpy()),
        SHUFFLED,
        SHUFFLED.rename(index=int, columns=int),
        MATRIX.iloc[::-1, ::-1].reset_index(drop=True),
        SHUFFLED.reset_index(),
        pd.DataFrame(STAR),
    ],
)
def test_every_frame_of_one_star(frame):
    assert is_the_star(as_network(frame, sites=SITES))


def test_polars_frames_and_parquet(tmp_path):
    polars = pytest.importorskip("polars")
    for frame in (LINKS, MATRIX.iloc[::-1, ::-1]):
        assert is_the_star(as_network(polars.DataFrame(frame.to_dict("list")), sites=SITES))
    for frame in (LINKS.set_axis([9, 5, 6]), SHUFFLED):
        frame.to_parquet(tmp_path / "a.parquet")
        assert is_the_star(as_network(tmp_path / "a.parquet", sites=SITES))


def test_naming_a_links_ends(tmp_path):
    text = "line,near,far,km\n1,1,7,6\n2,2,7,4\n3,3,7,4\n"
    with pytest.raises(InputError, match=r"line, near, far, km.*--link-ends"):
        read(tmp_path, "a.csv", text)
    assert is_the_star(read(tmp_path, "a.csv", text, link_ends="Near,far"))
    assert is_the_star(read(tmp_path, "a.txt", text.replace(",", " "), link_ends=["near", "far"]))
    assert is_the_star(read(tmp_path, "a.csv", text.partition("\n")[2], link_ends=(2, 3)))
    frame = pd.DataFrame({"km": 1.5, "near": LINKS.source, "far": LINKS.target})
    assert is_the_star(as_network(frame, sites=SITES, link_ends=("near", "far")))


def test_directed_files(tmp_path):
    ring = nx.cycle_graph(SITES, nx.DiGraph)
    for name, text, options in (
        ("a.csv", nx.to_pandas_edgelist(ring).iloc[:, ::-1].to_csv(), {"directed": True}),
        ("a.csv", nx.to_pandas_adjacency(ring).to_csv(), {}),
        ("a.gml", "\n".join(nx.generate_gml(ring)), {}),
        ("a.graphml", "\n".join(nx.generate_graphml(ring)), {}),
    ):
        found = read(tmp_path, name, text, **options).adjacency().toarray()
        assert np.array_equal(found, nx.to_numpy_array(ring))


@pytest.mark.parametrize(
    ("name", "text", "options", "words"),
    [
        ("a.csv", "1,2,3\n2,3,1\n3,1,2\n", {}, "could be an adjacency matrix.*--link-ends"),
        ("a.txt", '"from" "to"\n"1" 1 7\n"2" 2 7\n"3" 3 7\n', {}, "one cell short"),
        ("a.csv", MATRIX.set_axis(list("abcd")).to_csv(), {}, "rows are labelled a, b"),
        ("a.csv", LINKS.to_csv(), {"link_ends": "source,taget"}, "Did you mean 'target'"),
        ("a.csv", LINKS.to_csv(), {"link_ends": "source"}, "two different columns"),
        ("a.csv", "1,7\n2,7\n", {"link_ends": "2,3"}, "lacks an end"),
        ("a.gml", "graph [ node [ id 1 ] ]", {"link_ends": "a,b"}, "Leave it out"),
        ("a.gml", "graph [ node [ id 1 ] ]", {"directed": True}, "not marked as directed"),
    ],
)
def test_refusals(tmp_path, name, text, options, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, name, text, **options)


def test_a_faulty_position_matters_only_where_it_is_used(tmp_path):
    path = tmp_path / "places.csv"
    path.write_text("site,lat,lon\na,1,1\nb,1,2\nc,2,2\ny,5,5\ny,5.1,5\nz,999,0\n")
    assert as_network("nearest:k=2", sites=list("abc"), positions=path).links == 6
    with pytest.raises(InputError, match="'y' has two different positions"):
        as_network("nearest:k=2", sites=list("aby"), positions=path)


def test_untidy_matrices(tmp_path):
    matrix = pd.DataFrame(STAR, list("abcd"), list("abcd"))
    for text in ",To,,,\n" + matrix.to_csv(), matrix.assign(site=matrix.index).to_csv(index=False):
        assert read(tmp_path, "a.csv", text, sites=None).adjacency().toarray().tolist() == STAR
    with pytest.raises(InputError, match="'Total' does not label both"):
        read(tmp_path, "a.csv", matrix.to_csv() + "Total,1,1,1,3\n", sites=None)
    with pytest.raises(InputError, match="'x' in row d, column a"):
        read(tmp_path, "a.csv", matrix.to_csv().replace("d,1", "d,x"), sites=None)
