import numpy as np
import polars as pl
import pytest

import graphdecant as gd
from graphdecant.data.review import confirmed_labels
from graphdecant.io.review.marks import mark_column
from graphdecant.io.write_table import write_table

IDS = ["001", "002", "=A1", "a, b", "Zoë"]
GRAPH = gd.Graph(
    [[0, 1, 2], [1, 2, 3]],
    np.eye(5),
    ["cat", "cat", "dog", "dog", ""],
    node_ids=IDS,
    edge_weight=[3] * 3,
)


def labels(*rows):
    return pl.DataFrame(
        list(rows), ["id", "label", mark_column("labels"), "correct_label"], orient="row"
    )


def pairs(subject, *rows):
    return pl.DataFrame(list(rows), ["source", "target", mark_column(subject)], orient="row")


MARKED = {
    "labels": labels(
        ("001", "cat", "corrected", "dog"),
        ("002", "cat", None, None),
        ("=A1", "dog", "confirmed", None),
        ("a, b", "dog", "corrected", "unknown"),
    ),
    "edges": pairs("edges", ("001", "002", "confirmed"), ("=A1", "002", "corrected")),
    "missing_edges": pairs(
        "missing_edges", ("Zoë", "001", "confirmed"), ("Zoë", "002", "rejected")
    ),
}
SAVED_AS = {
    "as written": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace('"a; b"', "a, b"),
    "tabs": lambda text: text.replace(",", "\t").replace('"a\t b"', "a, b"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": str.upper,
    "no zeros or guards": lambda text: text.replace("00", "").replace("'=", "="),
    "reordered": lambda text: "\n".join([text.split("\n")[0], *text.split("\n")[:0:-1]]),
    "wide brackets": lambda text: text.replace("(", "（"),
    "cp1252": lambda text: text,
    "utf-16": lambda text: text.replace(",", "\t").replace('"a\t b"', "a, b"),
    "padded marks": lambda text: text.replace(",confirmed", ", Confirmed "),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_marks_survive_a_spreadsheet(form, tmp_path):
    encoding = form if form in ("cp1252", "utf-16") else "utf-8"
    for name, frame in MARKED.items():
        write_table(frame, path := tmp_path / f"a.{name}.csv")
        path.write_bytes(SAVED_AS[form](path.read_text("utf-8")).encode(encoding))
    once = gd.apply_review(GRAPH, tmp_path / "a.csv")
    for graph in (once, gd.apply_review(once, str(tmp_path / "a.*.csv"))):
        assert graph.y.tolist() == [1, 0, 1, -1, -1]
        assert graph.train_mask.tolist() == [True, True, True, False, False]
        assert confirmed_labels(graph).tolist() == [True, False, True, True, False]
        assert graph.edge_index.T.tolist() == [[0, 1], [0, 4], [2, 3]]
        assert graph.edge_weight.tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("review", "words"),
    [
        (labels(("001", "cat", "okay", None)), "'okay' in row 0.*confirmed = label is right"),
        (labels(("001", "cat", "corrected", None)), "needs the right label"),
        (labels(("001", "cat", "confirmed", "dog")), "keeps its label"),
        (labels(("001", "dog", "confirmed", None)), "the graph has another label"),
        (labels(("001", "cat", "corrected", "dgo")), "'dgo'.*no class"),
        (labels(("9", "cat", "confirmed", None)), "'9'.*no id"),
        (labels(("1.23E+15", "cat", "confirmed", None)), "rounded"),
        (labels(("001", "cat", "confirmed", None), ("001", "cat", None, "dog")), "two different"),
        (pairs("edges", ("001", "002", "rejected")), "corrected = remove this edge"),
        (pairs("missing_edges", ("001", "Zoë", "corrected")), "confirmed = add this edge"),
        (pairs("edges", ("001", "002", "confirmed"), ("002", "001", "corrected")), "both keeps"),
        (pairs("edges", ("001", "001", "confirmed")), "two different nodes"),
        (pl.DataFrame({"id": ["001"], "label": ["cat"]}), "no column 'review'"),
        (pl.DataFrame({"id": ["001"], "review": ["confirmed"]}), "needs the columns"),
        (MARKED["labels"].rename({mark_column("labels"): "suspicion"}), "no column 'review'"),
        ("absent.csv", "no such file"),
    ],
)
def test_what_could_be_misread_is_refused(review, words):
    with pytest.raises(gd.InputError, match=words):
        gd.apply_review(GRAPH, review)


def test_an_id_that_may_have_lost_its_zeros_is_not_taken_for_another(tmp_path):
    graph = GRAPH.replace(node_ids=["007", "7", "a", "b", "c"])
    write_table(labels(("7", "cat", "confirmed", None)), tmp_path / "a.csv")
    with pytest.raises(gd.InputError, match="leading zeros"):
        gd.apply_review(graph, tmp_path / "a.csv")
    write_table(
        labels(("7", "cat", "confirmed", None), ("007", "cat", None, None)), tmp_path / "a.csv"
    )
    assert confirmed_labels(gd.apply_review(graph, tmp_path / "a.csv")).argmax() == 1


def test_numbers_and_tags_are_corrected(tmp_path):
    (tmp_path / "a.csv").write_text(
        "id;label;review;correct_label\n1;0,33;confirmed;\n2;900;corrected;9,5\n"
    )
    graph = gd.apply_review(GRAPH.replace(y=[1 / 3, 900, 2.5, 1, 1]), tmp_path / "a.csv")
    assert graph.y[:2].tolist() == [1 / 3, 9.5]
    tagged = GRAPH.replace(y=[{"a", "b"}, {"a"}, {"b"}, {"c"}, {"c"}])
    rows = ("001", "a|b", "confirmed", None), ("002", "a", None, "C|b"), ("=A1", "b", None, "[]")
    assert gd.apply_review(tagged, labels(*rows)).y[:3].tolist() == [
        [1, 1, 0],
        [0, 1, 1],
        [0, 0, 0],
    ]


def test_a_row_speaks_of_one_relation_in_one_direction_between_its_kinds():
    graph = gd.Graph(
        [[0, 1, 0, 1, 0], [1, 0, 1, 2, 3]],
        np.eye(4),
        node_ids=[1, 2, 3, 1],
        node_type=["user"] * 3 + ["item"],
        edge_type=["pays", "pays", "follows", "pays", "buys"],
        directed=True,
    )
    rows = [
        ("user", 1, "user", 2, "pays", "corrected"),
        ("user", 2, "item", 1, "buys", "confirmed"),
    ]
    columns = ["source_kind", "source", "target_kind", "target", "relation", "review"]
    review = pl.DataFrame(rows, columns, orient="row")
    found = gd.apply_review(graph, review)
    assert sorted(zip(found.edge_type, *found.edge_index.tolist(), strict=True)) == [
        *(("buys", 0, 3), ("buys", 1, 3), ("follows", 0, 1), ("pays", 1, 0), ("pays", 1, 2))
    ]
    assert not any((one.incoming != one.outgoing.T).nnz for one in found.edge_sets)
    with pytest.raises(gd.InputError, match="could be several"):
        gd.apply_review(graph, review.drop("source_kind"))
    with pytest.raises(gd.InputError, match="no such edges between those kinds"):
        gd.apply_review(graph, review.with_columns(relation=pl.lit("pays")))


def test_a_workbook_saved_beside_the_tables_is_read_with_them(tmp_path):
    write_table(labels(("001", "cat", None, None)), tmp_path / "a.labels.csv")
    write_table(MARKED["edges"], tmp_path / "a.edges.csv")
    MARKED["labels"].write_excel(tmp_path / "a.labels.xlsx")
    graph = gd.apply_review(GRAPH, tmp_path / "a.csv")
    assert graph.y.tolist() == [1, 0, 1, -1, -1] and graph.num_edges == 2
