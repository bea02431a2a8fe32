"""Files as people save them give the graph of the clean file, or a message with the cause."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import graphdecant as gd
from graphdecant.io.encoding.discrete import hashed
from graphdecant.io.tables import delimited

NODES = """user,age,score,plan,segment
007,31,0.5,free,retail
ada,45,1.25,pro,trade
1234567890123456789,,2.5,free,
bo,28,1500.75,pro,retail
"""
EDGES = "follower,followee,strength\n007,ada,0.5\nada,bo,2\nbo,1234567890123456789,1.5\n"
OPTIONS = {"id": "user", "label": "segment", "weight": "strength"}


def content(graph):
    graph = graph.subgraph(np.argsort(graph.node_ids))
    ends = graph.node_ids[graph.edge_index].T.tolist()
    return {
        "ids": graph.node_ids.tolist(),
        "x": graph.x.tolist(),
        "labels": [graph.class_names[y] if y >= 0 else None for y in graph.y],
        "edges": dict(zip(map(tuple, ends), graph.edge_weight.tolist(), strict=True)),
    }


EXPECTED = {
    "ids": ["007", "1234567890123456789", "ada", "bo"],
    "x": [[31, 0, 0.5, 1, 0], [31, 1, 2.5, 1, 0], [45, 0, 1.25, 0, 1], [28, 0, 1500.75, 0, 1]],
    "labels": ["retail", None, "trade", "retail"],
    "edges": {("007", "ada"): 0.5, ("ada", "bo"): 2, ("1234567890123456789", "bo"): 1.5},
}


def each_cell(change, separator=","):
    return lambda text: "".join(
        separator.join(map(change, line.split(","))) + "\n" for line in text.splitlines()
    )


def header(change):
    return lambda text: change(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


def body(change):
    return lambda text: "\n".join([text.splitlines()[0], *change(text.splitlines()[1:])]) + "\n"


VARIATIONS = {
    "clean": str,
    "tabs": each_cell(str, "\t"),
    "pipes": each_cell(str, "|"),
    "aligned with spaces": each_cell(lambda cell: f"{cell or 'NA':>22}" if cell else '""', " "),
    "decimal commas": each_cell(lambda cell: cell.replace(".", ","), ";"),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands": lambda text: text.replace("1500.75", '"1,500.75"'),
    "currency": lambda text: text.replace("1500.75", "$1500.75"),
    "NA": lambda text: text.replace("9,,2.5", "9,NA,2.5"),
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "quoted": each_cell(lambda cell: f'"{cell}"'),
    "quoted after spaces": each_cell(lambda cell: f'"{cell}"', ", "),
    "padded": each_cell(lambda cell: f" {cell} "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "trailing separator below the header": body(lambda lines: [f"{line}," for line in lines]),
    "a category in another case": lambda text: text.replace("2.5,free", "2.5,FREE"),
    "total row": lambda text: text + "Total,104,1505,,\n" * text.startswith("user"),
    "upper-case header": header(str.upper),
    "title": lambda text: "Export of March\n\n" + text,
    "title with commas": lambda text: "Export, March, 2026\n" + text,
    "padded title": lambda text: "Export" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "comments": lambda text: (
        "# a, b\n#c\n" + text.replace("\nada", "\n# d, e, f, g, h, i\n#j\nada")
    ),
    "header as a comment": lambda text: "# " + text,
    "units": body(
        lambda lines: [",".join(["", "(years)", *"---"][: lines[0].count(",") + 1]), *lines]
    ),
    "two files joined": lambda text: text.replace("\nada", "\n" + text.split("\n")[0] + "\nada"),
    "markdown table": lambda text: each_cell(str, " | ")(
        "".join(f",{line},\n" for line in text.splitlines())
    ).replace("\n", "\n|---|---|\n", 1),
    "reversed rows": body(reversed),
    "row numbers": lambda text: "".join(
        f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_variation_gives_the_clean_graph(read, name):
    change = VARIATIONS[name]
    graph = read(change(NODES), change(EDGES), kinds={"score": "number"}, **OPTIONS)
    assert content(graph) == EXPECTED


@pytest.mark.parametrize("name", ["clean", "aligned with spaces", "crlf"])
def test_gzip(read, name):
    change = VARIATIONS[name]
    graph = read(change(NODES), change(EDGES), ".txt.gz", kinds={"score": "number"}, **OPTIONS)
    assert content(graph) == EXPECTED


def test_edges_listed_twice_are_the_same_and_not_directed(read):
    twice = EDGES + "ada,007,0.5\nbo,ada,2\n1234567890123456789,bo,1.5\n"
    graph = read(NODES, twice, **OPTIONS)
    assert content(graph)["edges"] == EXPECTED["edges"] and not graph.is_relational


def test_columns_go_by_position_without_a_header(read):
    nodes, edges = (text.split("\n", 1)[1] for text in (NODES, EDGES))
    graph = read(nodes, edges, label="-1", weight=2, kinds={"2": "number"})
    assert content(graph) == EXPECTED


@pytest.mark.parametrize("form", ["polars", "lazy", "pandas", "pandas index", "parquet"])
def test_frames_and_parquet(tmp_path, form):
    nodes = pl.read_csv(NODES.encode(), schema_overrides={"user": pl.String})
    edges = pl.read_csv(EDGES.encode(), schema_overrides=[pl.String, pl.String, pl.Float64])
    if form == "parquet":
        nodes.write_parquet(nodes := tmp_path / "n.parquet")
        edges.write_parquet(edges := tmp_path / "e.parquet")
    elif form == "lazy":
        nodes, edges = nodes.lazy(), edges.lazy()
    elif form != "polars":
        nodes, edges = nodes.to_pandas(), edges.to_pandas()
        nodes = nodes.set_index("user") if form == "pandas index" else nodes
    graph = gd.read(nodes=nodes, edges=edges, kinds={"score": "number"}, **OPTIONS)
    assert content(graph) == EXPECTED


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["7", "-3", "1234567890123456789"], [7, -3, 1234567890123456789]),
        (["7", "07", "+7"], None),
        (["9999999999999999998", "9999999999999999999", "1"], None),
        (["1e3", "1000", "1.0"], None),
        (["NA", "null", "nan"], None),
        (["#python", "#java", "=1+1"], None),
        (["id", "label", "source"], None),
        (["Zoë", "李", "a b"], None),
    ],
)
def test_ids_stay_as_given(read, ids, expected):
    nodes = "id,v\n" + "".join(f"{id},{n}\n" for n, id in enumerate(ids))
    graph = read(nodes, f"source,target\n{ids[0]},{ids[2]}\n{ids[1]},{ids[2]}\n")
    assert graph.node_ids.tolist() == (expected or ids)
    assert graph.edge_index.tolist() == [[0, 1], [2, 2]]


@pytest.mark.parametrize(
    ("labels", "y", "names"),
    [
        (["3", "-1", "", "0"], [3, -1, -1, 0], None),
        (["3.0", "NA", "", "0.0"], [3, -1, -1, 0], None),
        (["-2", "-1", "", "0"], [1, 0, -1, 2], ["-1", "-2", "0"]),
        (["01", "1", "", "01"], [0, 1, -1, 0], ["01", "1"]),
        (["NA", "EU", "", "-1"], [1, 0, -1, -1], ["EU", "NA"]),
    ],
)
def test_labels(read, labels, y, names):
    nodes = "id,v,label\n" + "".join(f"{n},{n},{label}\n" for n, label in enumerate(labels))
    graph = read(nodes, "0,1\n")
    assert graph.y.tolist() == y
    assert names == (None if graph.class_names is None else graph.class_names.tolist())


@pytest.mark.parametrize(
    "columns",
    [
        ["Split", "Train", "valid", "TEST", ""],
        ["fold", "training", "dev", "test", ""],
        ["train_mask,val_mask,test_mask", "1,0,0", "false,true,false", "0,0,1", "0,0,0"],
    ],
)
def test_splits_are_masks_and_never_features(read, columns):
    rows = "".join(f"{n},{n},a,{cells}\n" for n, cells in enumerate(columns[1:]))
    graph = read(f"id,v,label,{columns[0]}\n{rows}", "0,1\n")
    assert np.array_equal([graph.train_mask, graph.val_mask, graph.test_mask], np.eye(3, 4))
    assert graph.encoding.columns == ["v"]


@pytest.mark.parametrize(
    "edges",
    [
        "1 2\n2 10\n",
        "# Nodes: 3\n# FromNodeId\tToNodeId\n2\t10\n1\t2\n",
        "% sym unweighted\n1 2\n2  10 \n",
        "a,b\n1,2\n10,2\n",
        ",0,1\n0,1,2\n1,2,10\n",
        "1\t\t2\n2\t\t10\n",
        "weight,to,from\n1,1,2\n1,2,10\n",
        "1,2,0.5\n2,10,7\n",
        "1;2;0,5\n2;10;7,5\n",
        "1 2 0,5\n2 10 7,5\n",
        "1\t2\t0,5,1,1\n2\t10\t7,5,1,1\n",
        "Export, March\na,b\n1,2\n10,2\n",
        "a,b,note\n1,2,x\n2,1,y\n10,2,z\n",
    ],
)
def test_an_edge_list_alone(read, edges):
    graph = read(None, edges)
    assert graph.node_ids.tolist() == [1, 2, 10]
    assert graph.edge_index.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("separator", [",", "\t"])
def test_stray_quotation_marks_swallow_no_row(read, separator):
    rows = ["id,size", 'a,5" disk', "b,tape", 'c,8" disk', "d,tape"]
    graph = read("\n".join(rows).replace(",", separator), "a,b\n")
    assert graph.encoding.encoders[0].levels == list(hashed(['5" disk', '8" disk', "tape"], "size"))
    assert graph.node_ids.tolist() == ["a", "b", "c", "d"]


@pytest.mark.parametrize(("outer", "inner"), [",;", ";,", ", ", "\t,", "|,"])
def test_the_marks_inside_vectors_are_no_separators(read, outer, inner):
    rows = "".join(f"u{n}{outer}{f'0.5{inner}' * 5}{n}\n" for n in range(8))
    assert read(f"Our users\nid{outer}v\n{rows}", "u1 u2\nu2\tu3\n").x[:, -1].tolist() == [
        *range(8)
    ]


def test_a_first_row_with_empty_cells_is_no_title(read):
    assert read("a,\nb,5\nc,3\n", "a,b\n").node_ids.tolist() == ["a", "b", "c"]


def test_a_tsv_cell_may_start_with_a_quotation_mark(read):
    graph = read('id\tv\n"a\t1\nb\t2\nc" d\t3\n', "b\tb\n")
    assert graph.node_ids.tolist() == ['"a', "b", 'c" d']


def test_a_fault_in_the_first_row_does_not_make_it_the_header(read):
    with pytest.raises(gd.InputError, match="'#REF!' in row 2"):
        read(NODES, "a,b,weight\nada,bo,#REF!\nbo,007,1\nada,007,2\n", id="user")


def test_a_quoted_cell_may_hold_lines_that_look_like_comments(read):
    graph = read('id,note\na,"one\n# two, 2\n\nthree"\nb,x\n', "a,b\n", kinds={"note": "category"})
    assert graph.encoding.encoders[0].levels == list(
        hashed(["one\n# two, 2\n\nthree", "x"], "note")
    )


def test_nodes_named_like_columns_are_not_a_header(read):
    graph = read(
        "to\nbe\nor\nnot\nNew York\n",
        "to,be\nor,not\nfrom x,to\n",
        header=False,
        drop_unknown_edges=True,
    )
    assert graph.node_ids.tolist() == ["to", "be", "or", "not", "New York"]
    assert graph.edge_index.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_a_short_row_is_reported_and_an_empty_cell_is_not(read, caplog, suffix):
    read(NODES.replace("\n", "\r\n"), EDGES, suffix, **OPTIONS)
    assert "fewer than" not in caplog.text
    read(NODES.replace("pro,trade", "pro"), EDGES, suffix, **OPTIONS)
    assert "1 row with fewer than 5 fields" in caplog.text


@pytest.mark.parametrize("nodes", [NODES, "user\n007\nada\nbo\n1234567890123456789\n"])
def test_a_markdown_fence_is_no_row(read, nodes):
    graph = read(f"```csv\n{nodes}```\n", f"```\n{EDGES}```", id="user", weight="strength")
    assert sorted(graph.node_ids) == EXPECTED["ids"]
    assert graph.num_edges == 3


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "#NAME?", "#NV", "#####", "Err:502"])
def test_a_spreadsheet_error_in_a_few_numbers_is_named(read, cell):
    with pytest.raises(gd.InputError, match=rf"'score' has '{re.escape(cell)}' in row 3"):
        read(NODES.replace("1.25", cell), EDGES, **OPTIONS)


def test_full_width_digits_are_digits(read):
    assert content(read(NODES.replace("1.25", "１．２５"), EDGES, **OPTIONS)) == EXPECTED


def test_a_spreadsheets_missing_value_is_missing(read):
    assert content(read(NODES.replace("9,,", "9,#N/A,"), EDGES, **OPTIONS)) == EXPECTED


def test_one_column_of_ids_with_spaces(read):
    graph = read("name\nAnn Lee\nBo Wu\nCy Ng\n", "Ann Lee,Bo Wu\n", id="name")
    assert graph.node_ids.tolist() == ["Ann Lee", "Bo Wu", "Cy Ng"]


def test_a_usual_name_can_be_overruled(read):
    nodes, edges = "id,split,label\n1,3,5\n2,4,6\n", "from,to,weight\n1,2,-1\n"
    graph = read(nodes, edges, features=["split", "label"], weight="")
    assert (graph.x.tolist(), graph.edge_weight.tolist()) == ([[3, 5], [4, 6]], [1])


def test_an_empty_edge_table_gives_no_edges(read):
    assert read(NODES, "source,target\n", id="user").num_edges == 0


def test_unknown_edges_are_dropped_on_request_and_aloud(read, caplog):
    graph = read(NODES, EDGES + "ada,zed,1\n", drop_unknown_edges=True, **OPTIONS)
    assert content(graph)["edges"] == EXPECTED["edges"]
    assert re.search(r"1 of 4 edges.*'zed'.*dropped", caplog.text)


def test_the_decimal_option_settles_an_ambiguous_number(read):
    nodes = "id;v\na;1.234\nb;12\n"
    with pytest.raises(gd.InputError, match=r"'v' has '1.234' in row 2.*`decimal`"):
        read(nodes, "a;b\n")
    assert read(nodes, "a;b\n", decimal=",").x[:, 0].tolist() == [1234, 12]
    assert read(nodes, "a;b\n", decimal=".").x[:, 0].tolist() == pytest.approx([1.234, 12])
    assert read("id;v;w\na;1.234;0,5\nb;12;1\n", "a;b\n").x[:, 0].tolist() == [1234, 12]


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        (
            NODES,
            EDGES + "ada,zed,1\nyu,bo,1\n",
            OPTIONS,
            r"2 of 5 edges.*'zed', 'yu'.*row 5.*drop_unknown_edges=True",
        ),
        (NODES, EDGES + "ada,,1\n", OPTIONS, r"1 of 4 edges"),
        (NODES + "bo,1,1,a,b\nada,1,1,a,b\n", EDGES, OPTIONS, r"2 duplicate node ids: 'bo', 'ada'"),
        (NODES + ",1,1,a,b\n", EDGES, OPTIONS, r"'user' has an empty cell in row 6"),
        (NODES, EDGES, {"id": "uid"}, r"no column 'uid' \(`id`\); it has 'user', 'age'"),
        (NODES, EDGES, OPTIONS | {"features": ["segment"]}, "cannot be a feature"),
        (NODES, EDGES, OPTIONS | {"kinds": {"age": "real"}}, "choose from number"),
        (NODES, EDGES, OPTIONS | {"split": "plan"}, r"'free' in row 2.*train, val, test"),
        (NODES, EDGES.replace(",2\n", ",\n"), OPTIONS, r"empty cell in row 3.*weight"),
        (NODES.replace("0.5", "inf"), EDGES, OPTIONS, r"'inf' in row 2.*finite"),
        (NODES + "cy,1,2,3,4,5\n", EDGES, OPTIONS, r"line 6 has 6 fields"),
        (NODES.replace("trade", '"trade'), EDGES, OPTIONS, r"line 3 never closes"),
        (NODES.replace("trade", '"trade').replace("bo", '"bo"'), EDGES, OPTIONS, r"3 never closes"),
        (NODES.replace("plan", "segment"), EDGES, OPTIONS, r"two columns named 'segment'"),
        (NODES.replace("bo", "bö").encode("cp1252"), EDGES, OPTIONS, r"not UTF-8"),
        ("id,v\nu1,0\nu2,0\n", "u8,u9\nu1,u2\n", {}, r"1 of 2 edges.*'u8'"),
        ("id,split\n1,0\n2,1\n", "1,2\n", {}, r"a split is train"),
        ("", EDGES, {}, r"no rows"),
        ("id,key\n5,a\n6,b\n", "from,to\na,b\n", {}, r"give `id='key'`"),
        ("id,v\n1,0\n2,0\n", "p,q,r\n1,2,1\n", {}, r"`source` and `target`"),
        (None, "ann,bob\ncy,di\n", {}, r"`header=True` or `header=False`"),
        (None, "source\n1\n", {}, r"needs two columns"),
    ],
)
def test_refusals_name_the_cause(read, nodes, edges, options, message):
    with pytest.raises(gd.InputError, match=message) as caught:
        read(nodes, edges, **options)
    assert "\n" not in str(caught.value)


def test_a_column_named_like_a_pattern_is_refused(read):
    with pytest.raises(gd.InputError, match="rename the column"):
        read(NODES.replace("score", "^score$"), EDGES)


def test_ids_that_floats_rounded_are_refused():
    nodes = pd.DataFrame({"id": [2**60, 2**60 + 1], "v": [1, 2]})
    edges = pd.DataFrame({"source": [2.0**60], "target": [2**60 + 1]})
    with pytest.raises(gd.InputError, match="floats lose digits"):
        gd.read(nodes=nodes, edges=edges)


def test_too_many_classes_are_refused():
    nodes = pl.DataFrame({"id": range(10_001), "price": [f"p{k}" for k in range(10_001)]})
    with pytest.raises(gd.InputError, match="10,001 different labels"):
        gd.read(nodes=nodes, edges=pl.DataFrame({"a": [0], "b": [1]}), label="price")


@pytest.mark.parametrize(
    "text",
    ["a,b\nc,d\n", "a,b\nc\n", "a,b\nc,d,e\n", "a,b,c\nd,e\n", "a,b\n\nc,d\n\n", ",b\n a ,é\n",
     "a,b\nc,d,\n", "\na,b\n", "'=a,b\n#c,d\n", "x^a,b\n", "a,\nb,c\n", "a\0,NA\n"],
)  # fmt: skip
def test_the_quick_parser_gives_the_rows_of_the_careful_one(text, monkeypatch):
    def rows(least):
        monkeypatch.setattr(delimited, "REGULAR_CHARACTERS", least)
        groups = delimited._parse(text, ",", 2, True)
        return {
            n: row for numbers, own in groups for n, row in zip(numbers, own.rows(), strict=True)
        }

    assert rows(0) == rows(1000)
