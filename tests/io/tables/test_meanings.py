"""A table is taken for what it is, whichever tool wrote it."""

import csv
import datetime
import subprocess
import sys
import uuid

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant.cli import app
from graphdecant.io.write_table import write_table


def pairs(graph):
    ends = graph.node_ids[graph.edge_index].T.tolist()
    return dict(zip((tuple(sorted(pair)) for pair in ends), graph.edge_weight, strict=True))


def label_names(graph):
    names = graph.class_names
    return [None if y < 0 else y if names is None else names[y] for y in graph.y.tolist()]


def labelled(labels):
    return "id,v,label\n" + "".join(f"{n},{n},{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index", "row"])
def test_a_saved_index_is_the_id_only_if_the_edges_say_so(read, index):
    def nodes(*users):
        return f"{index},user,age\n" + "".join(f"{n},{u},{n + 0.5}\n" for n, u in enumerate(users))

    with pytest.raises(gd.InputError, match=f"`id='user'` or `id='{index or 'unnamed 0'}'`"):
        read(nodes(2, 3, 0, 1), "source,target\n2,3\n0,1\n")
    for users, edges, expected in [
        ((2, 3, 0, 9), "2,3\n0,9\n0,2\n", [2, 3, 0, 9]),
        ("abcd", "a,b\nc,d\n", list("abcd")),
        ("abcd", "0,1\n2,3\n", [0, 1, 2, 3]),
        (range(4), "0,1\n2,3\n", [0, 1, 2, 3]),
    ]:
        assert read(nodes(*users), edges).node_ids.tolist() == expected


def test_row_names_without_a_header_cell_shift_no_column(read):
    graph = read('"user" "age"\n"1" "a" 30\n"2" "b" 40\n', '"from" "to"\n"1" "a" "b"\n')
    assert (graph.x.tolist(), pairs(graph)) == ([[30], [40]], {("a", "b"): 1})


MATRIX = np.array([[0, 1, 0, 2], [1, 0, 3, 0], [0, 3, 0, 1], [2, 0, 1, 0]])


@pytest.mark.parametrize(
    "edges",
    [
        pd.DataFrame(MATRIX).to_csv(),
        pd.DataFrame(MATRIX).to_csv(index=False),
        pd.DataFrame(MATRIX[:3, :3]).to_csv(index=False, header=False),
        pd.DataFrame(np.triu(MATRIX) / 2).to_csv(index=False, header=False, sep=" "),
        pd.DataFrame(MATRIX, list("abcd"), list("abcd")).to_csv(),
        pd.DataFrame(MATRIX, list("abcd"), list("abcd")).to_csv(index=False),
        pd.DataFrame(MATRIX, [7, 8, 9, 5], [7, 8, 9, 5]).to_csv(index_label="id"),
        "1,0,0,1\n0,1,1,0\n1,1,0,0\n0,0,1,1\n1,0,1,0\n",
        "0,1,2,3,4,5\n1,2,3,4,5,0\n",
        "0 1 2 3\n1 2\n2 3 0\n3 1\n",
        "0,5,7\n1,7,2\n2,2,3\n3,4,5\n4,3,6\n5,1,4\n",
    ],
)
def test_other_shapes_are_no_edge_list(read, edges):
    with pytest.raises(gd.InputError, match=r"looks like .*`source` and `target`"):
        read(None, edges)


def test_a_square_edge_list_is_one(read):
    assert read(None, "1,2,0.5\n2,3,1\n3,1,2\n").num_edges == 3
    assert pairs(read(None, "0,1,1\n1,0,1\n1,1,0\n", source=0, target=1)) == {(0, 1): 1}


@pytest.mark.parametrize("nodes", [None, "id\n1\n2\n100000\n", "id\n1.0\n2.0\n1e+05\n"])
@pytest.mark.parametrize("edges", ["1,2.0\n2,1e+05\n100000,1.00\n", "1;2,0\n2;100000\n100000;1\n"])
def test_ids_that_went_through_floats_make_one_triangle(read, nodes, edges):
    graph = read(nodes, edges)
    assert (graph.node_ids.tolist(), graph.num_edges) == ([1, 2, 100000], 3)


def test_versions_are_not_floats(read):
    assert read(None, "a,b\n2.0,2.1\n2,2.0\n").node_ids.tolist() == ["2", "2.0", "2.1"]


@pytest.mark.parametrize("stray", ["NA", "#REF!", "1.23457E+11"])
def test_a_lost_id_among_integers_is_no_node(read, stray):
    with pytest.raises(gd.InputError, match="integers, apart from"):
        read(None, f"source,target\n1,2\n3,4\n4,{stray}\n")


@pytest.mark.parametrize("nodes", [None, "id\na\nb\nc\n"])
@pytest.mark.parametrize("last", ["Total,,3", "TOTAL,2,3", "Grand total:", "(2 rows)"])
def test_an_edge_tables_total_is_no_edge(read, nodes, last):
    graph = read(nodes, f"source,target,weight\na,b,1\nb,c,2\n{last}\n")
    assert pairs(graph) == {("a", "b"): 1, ("b", "c"): 2}


def test_a_firm_named_total_is_a_node(read):
    assert ("BP", "Total") in pairs(read(None, "source,target\nBP,Eni\nTotal,BP\n"))


def test_every_file_of_a_repeated_option_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"n1": "id,v\na,1\nb,2\n", "n2": "V;ID\n3;c\n4;d\n", "e1": "from,to\na,b\nb,c\n"}
    for name, text in (files | {"e2": "c,d\n", "e3": "from,to\nc,z\n"}).items():
        (tmp_path / name).write_text(text)
    done = CliRunner().invoke(app, "info --nodes n1 --nodes n2 --edges e1 --edges e2")
    assert "4 nodes, 3 edges and 1 feature" in done.output
    frames = [
        pl.DataFrame({"to": ["b"], "from": ["a"]}),
        pd.DataFrame({"from": ["c"], "to": ["d"]}),
    ]
    graph = gd.read(nodes="n?", edges=frames)
    assert (graph.x.tolist(), graph.num_edges) == ([[1], [2], [3], [4]], 2)
    with pytest.raises(gd.InputError, match=r"^e3: 1 of 3 edges.*row 2"):
        gd.read(nodes=["n1", "n2"], edges=["e1", "e3"])


def test_repeated_edges_are_summed_on_request(read):
    edges = "source,target,weight\n1,2,1.5\n2,1,2\n2,3,4\n1,2,1\n"
    assert pairs(read(None, edges)) == {(1, 2): 2, (2, 3): 4}
    assert pairs(read(None, edges, repeated_edges="sum")) == {(1, 2): 4.5, (2, 3): 4}
    assert pairs(read(None, edges, repeated_edges="sum", weight="")) == {(1, 2): 3, (2, 3): 1}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("1 2 unknown", [1, 2, None]),
        ("cat dog N/A ? Unlabelled None (blank) NOT_KNOWN NA -1 -", ["cat", "dog", *[None] * 9]),
        ("YES NO NA", ["YES", "NO", None]),
        ("EMEA APAC NA n/a", ["EMEA", "APAC", "NA", None]),
        ("DE FR ZA NA", ["DE", "FR", "ZA", "NA"]),
        ("none mild severe unknown", ["none", "mild", "severe", None]),
        ("none fraud", ["none", "fraud"]),
        ("+ - ?", ["+", "-", None]),
        ("-1 1 1", ["-1", "1", "1"]),
        ("-1.0 +1 1.0 ?", ["-1", "1", "1", None]),
        ("-1 0 1", [None, 0, 1]),
        ("Spam spam spam. spam ham", ["spam", "spam", "spam", "spam", "ham"]),
        ("a A b", ["a", "A", "b"]),
    ],
)
def test_words_for_not_known_are_no_classes(read, labels, expected):
    assert label_names(read(labelled(labels.split()), "0,1\n", label="label")) == expected


@pytest.mark.parametrize("labels", [["fraud", "unknown"], ["0", "-1"]])
def test_a_labelling_that_leaves_one_class_is_refused_until_settled(read, labels):
    with pytest.raises(gd.InputError, match=r"only the class.*unknown_labels"):
        read(labelled(labels), "0,1\n")
    assert label_names(read(labelled(labels), "0,1\n", unknown_labels=[""])) == labels


def test_later_tables_are_read_as_the_fitted_ones_were(read):
    options = {"unknown_labels": ["open"], "repeated_edges": "sum"}
    first = read(labelled(["-1", "1", "open"] * 4), "0,1\n", **options)
    model = gd.train(first, "mlp", epochs=1)
    later = read(labelled(["-1", "open", "-1"]), "0,1\n1,0\n", like=model)
    assert (label_names(later), pairs(later)) == (["-1", None, "-1"], {(0, 1): 2})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_read(read, encoding):
    tables = "id,v\nZürich,1\nGenève €,2\n".encode(encoding), "Zürich,Genève €\n".encode(encoding)
    with pytest.raises(gd.InputError, match=f"`encoding='{encoding}'`"):
        read(*tables)
    assert pairs(read(*tables, encoding=encoding)) == {("Genève €", "Zürich"): 1}


def test_neo4j_headers(read):
    nodes = "name:IGNORE,userId:ID(User),kind,age:int,at:float[]\nx,1,a,30,1;2\ny,2,b,40,3;4\n"
    edges = ":END_ID(User),weight:int,:START_ID(User),:TYPE\n1,3,2,KNOWS\n"
    graph = read(nodes, edges, label="kind", kinds={"age": "number"})
    assert (graph.x.tolist(), pairs(graph)) == ([[30, 1, 2], [40, 3, 4]], {(1, 2): 3})
    graph = read(nodes, edges.replace("END_ID(User", "END_ID(Film"))
    assert pairs(graph) == {("film:1", "user:2"): 3}
    assert ("user", "KNOWS", "film") in graph.relations


def test_a_header_in_a_file_of_its_own(tmp_path):
    files = {"h": "v:int,key:ID\n", "n": "5,a\n6,b\n", "e": ":START_ID,:END_ID\n", "f": "a,b\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    graph = gd.read(nodes=[tmp_path / "h", tmp_path / "n"], edges=[tmp_path / "e", tmp_path / "f"])
    assert (graph.x.tolist(), pairs(graph)) == ([[5], [6]], {("a", "b"): 1})


def test_a_workbook(tmp_path):
    sheets = {
        "Read me": [["Exported in March"]],
        "Nodes": [["Users"], [], ["id", "size", "day"], [7, 1e-12, datetime.date(1970, 1, 3)]],
        "Edges": [["source", "target", "weight"], [7, "007", 1.234], ["Total", None, 1.234]],
    }
    sheets["Nodes"].append(["007", 1.234, datetime.date(1970, 1, 5)])
    with xlsxwriter.Workbook(
        path := tmp_path / "g.xlsx", {"default_date_format": "d.m.yy"}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    for graph in (gd.read(path), gd.read(nodes=f"{path}#nodes", edges=path)):
        np.testing.assert_allclose(graph.x, [[1e-12, 2], [1.234, 4]], rtol=1e-6)
        assert pairs(graph) == {("007", "7"): np.float32(1.234)}
    with pytest.raises(gd.InputError, match="'Read me', 'Nodes', 'Edges'"):
        gd.read(edges=f"{path}#Links")


def test_gexf(tmp_path):
    network = nx.Graph([("a", "b", {"weight": 2}), ("b", "c")])
    for size, node in enumerate(network):
        network.add_node(node, size=size, viz={"size": 9.0})
    nx.write_gexf(network, tmp_path / "g.gexf")
    graph = gd.read(tmp_path / "g.gexf")
    assert (graph.x.tolist(), graph.num_classes) == ([[0], [1], [2]], 0)
    assert pairs(graph) == {("a", "b"): 2, ("b", "c"): 1}


@pytest.mark.parametrize("form", ["read", "convert", "arrow"])
def test_uuids_and_tensors(tmp_path, form):
    keys = [uuid.UUID(int=n + 2**100) for n in range(3)]
    ids = pa.array([key.bytes for key in keys], pa.uuid())
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    given = {
        "nodes": pa.table({"id": ids, "x": pa.FixedShapeTensorArray.from_numpy_ndarray(x)}),
        "edges": pa.table({"source": ids[:1], "target": [str(keys[2])]}),
    }
    for name in given if form != "arrow" else ():
        pq.write_table(given[name], path := tmp_path / f"{name}.parquet")
        given[name] = path
    graph = (
        gd.convert(**given, output=tmp_path / "a.graph") if form == "convert" else gd.read(**given)
    )
    assert graph.x.tolist() == x.reshape(3, 4).tolist()
    assert pairs(graph) == {(str(keys[0]), str(keys[2])): 1}


def test_guarded_formulas_are_read_back(tmp_path):
    ids = ["=A1", "-x", "'=b", "'tis", "+1 (555)"]
    write_table({"=id": ids, "v": list(range(5))}, tmp_path / "n.csv")
    graph = gd.read(nodes=tmp_path / "n.csv", edges=pl.DataFrame({"a": ["=A1"], "b": ["-x"]}))
    assert (graph.node_ids.tolist(), graph.encoding.roles.id) == (ids, "=id")


def test_reading_leaves_the_limits_on_fields_alone(read):
    import clevercsv

    limits = csv.field_size_limit(), clevercsv.field_size_limit()
    graph = read("id,v\n" + f'a,"{"1," * 100_000}2"\nb,"{"3," * 100_000}4"\n', "a,b\n")
    assert graph.x[:, -1].tolist() == [2, 4]
    assert limits == (csv.field_size_limit(), clevercsv.field_size_limit())


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_is_refused_only_after_its_parent_has_read(tmp_path):
    (tmp_path / "n.csv").write_text("id,v\n1,5\n2,6\n")
    (tmp_path / "e.csv").write_text("1,2\n")
    script = """
import multiprocessing, graphdecant as gd
def edges():
    try:
        return gd.read(nodes="n.csv", edges="e.csv").num_edges
    except gd.InputError as error:
        return error
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(edges).get(120))
    edges()
"""
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert lines.startswith("1\n") and "get_context('spawn')" in lines
