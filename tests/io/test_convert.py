"""Shards, streamed in small batches, give what `read` gives on the whole tables."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant._utils.openmp import num_threads
from graphdecant.cli import app

COUNT = 240


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr("graphdecant.io.shards.build.BATCH_BYTES", 4000)
    monkeypatch.setattr("graphdecant.io.tables.source.MIN_TEXT_BYTES", 2000)
    monkeypatch.setattr("graphdecant.io.shards.build.BLOCK", 50)
    monkeypatch.chdir(tmp_path)


def tables(text_ids=False):
    """What is rare comes last."""
    rng = np.random.default_rng(0)
    ids = pl.Series(rng.permutation(10 * COUNT)[:COUNT])
    ids = "é" + ids.cast(pl.String) if text_ids else ids
    words = ["alpha", "beta", "gamma", "delta", "kappa", "omega", "sigma"]
    nodes = pl.DataFrame(
        {
            "id": ids,
            "age": [*rng.integers(18, 80, COUNT - 1).tolist(), None],
            "spend": rng.lognormal(0, 3, COUNT).round(2),
            "plan": [*rng.choice(["free", "pro"], COUNT - 1).tolist(), "rare"],
            "bio": [" ".join(rng.choice(words, 5)) + ',\n"so"' for _ in range(COUNT)],
            "joined": [f"2024-03-{day:02}" for day in rng.integers(1, 29, COUNT)],
            "label": [*rng.choice(["a", "b"], COUNT - 2).tolist(), None, "c"],
            "split": rng.choice(["train", "val", "test"], COUNT),
        }
    )
    ends = {name: ids.gather(rng.integers(0, COUNT, 900)) for name in ("source", "target")}
    return nodes, pl.DataFrame(ends | {"weight": rng.integers(0, 4, 900) / 2})


def write(frame, path, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(path, **options)
    return path


def shards(frame, folder, suffix=".parquet"):
    """As Spark leaves them, but with one of no rows and one whose columns are reversed."""
    third = len(frame) // 3
    parts = [frame[:0], frame[:third], frame[third : 2 * third, ::-1], frame[2 * third :]]
    for number, part in zip((1, 2, 10, 11), parts, strict=True):
        write(part, folder / f"part-{number}{suffix}")
        (folder / f".part-{number}{suffix}.crc").write_text("crc")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture
def compare(tmp_path, caplog, assert_same):
    def compare(nodes, edges, suffix=".parquet", **options):
        caplog.set_level(logging.INFO, "graphdecant")
        given = {"nodes": nodes, "edges": edges}
        given = {name: frame for name, frame in given.items() if frame is not None}
        whole = {name: write(given[name], tmp_path / f"{name}{suffix}") for name in given}
        caplog.clear()
        expected = gd.read(**whole, **options)
        messages = [message.replace(suffix, "") for message in caplog.messages]
        caplog.clear()
        split = {name: shards(given[name], tmp_path / name, suffix) for name in given}
        found = gd.convert(**split, **options, output="out.graph")
        assert_same(found, expected)
        assert caplog.messages == messages
        return found

    return compare


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize("text_ids", [False, True])
def test_shards_give_the_graph_and_messages_of_the_whole_tables(compare, suffix, text_ids):
    graph = compare(*tables(text_ids), suffix)
    assert graph.class_names.tolist() == ["a", "b", "c"]
    assert graph.encoding.encoders[2].width == 3  # with the level that one shard has


def test_lists_and_arrays(compare):
    nodes, edges = tables()
    x = np.random.default_rng(1).normal(size=(COUNT, 8)).astype(np.float32)
    nodes = nodes.select(
        "id",
        fixed=pl.Series(x),
        listed=pl.Series([*x[:-1].tolist(), None]),
        tags=pl.Series([[1, 2]] * 100 + [[3]] * (COUNT - 100)),
        kind=pl.col("plan").cast(pl.Categorical),
    )
    graph = compare(nodes, edges)
    assert [encoder.width for encoder in graph.encoding.encoders] == [8, 9, 3, 3]


@pytest.mark.parametrize("filled", [slice(0, 30), slice(30, None)])
def test_the_first_rows_do_not_decide_between_dense_and_sparse(compare, filled):
    nodes, edges = tables()
    x = np.zeros((COUNT, 70), np.float32)
    x[filled] = 0.5
    graph = compare(nodes.select("id", x=pl.Series(x)), edges)
    assert isinstance(graph.x, np.ndarray) == (filled.start > 0)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_edges_alone(compare, suffix):
    assert compare(None, tables()[1], suffix).num_features == 132


def test_a_late_cell_settles_the_decimal_mark(compare):
    nodes, edges = tables()
    prices = pl.Series(["1.234"] * (COUNT - 1) + ["2.000,5"])
    assert compare(nodes.select("id", "bio", v=prices), edges, ".csv").x[0, -1] == 1234


def test_weights_have_one_decimal_mark_in_all_shards(tmp_path):
    (tmp_path / "part-0.csv").write_text("source,target,weight\n1,2,1.234\n")
    (tmp_path / "part-1.csv").write_text('source,target,weight\n2,3,"2.000,5"\n')
    with pytest.raises(gd.InputError, match=r"part-1\.csv.*`decimal`"):
        gd.convert(edges="part-*", output="out.graph")
    graph = gd.convert(edges="part-*", output="out.graph", decimal=",")
    assert graph.edge_weight.tolist() == [1234, 2000.5]


def test_other_types_and_odd_names(compare, assert_same):
    nodes, edges = tables()
    day = pl.col("joined").str.to_datetime(time_zone="Asia/Tokyo")
    nodes = nodes.with_columns(
        joined=day,
        waited=day - day.min(),
        plan=pl.col("plan").cast(pl.Enum(["rare", "pro", "free"])),
        spend=pl.col("spend").cast(pl.Decimal(20, 2)),
        adult=pl.col("age") > 30,
        nothing=None,
        record=pl.struct("age"),
        blob=pl.col("bio").cast(pl.Binary),
        label=pl.col("label").cast(pl.Categorical),
    ).rename({"age": "record.age", "bio": "bio [*]"})
    edges = edges.cast({"source": pl.Int32, "target": pl.UInt16})
    options = {"exclude": ["record", "blob"]}
    expected = compare(nodes, edges, **options)
    assert_same(gd.convert(nodes=nodes, edges=edges, output="b.graph", **options), expected)


@pytest.mark.parametrize("order", ["rows", "ids"])
def test_feature_files(compare, tmp_path, order):
    nodes, edges = tables()
    x = np.random.default_rng(1).normal(size=(COUNT if order == "rows" else 10 * COUNT, 5))
    np.save("x.npy", x)
    compare(nodes, edges, feature_file="x.npy", feature_order=order)
    (tmp_path / "x.json").write_text(json.dumps({id: [id % 3, 0.5] for id in nodes["id"]}))
    compare(nodes, edges, feature_file="x.json", features=["age"])
    x[row := COUNT - 1 if order == "rows" else nodes["id"][-1], 3] = np.nan
    np.save("x.npy", x)
    with pytest.raises(gd.InputError, match=f"NaN at row {row}, column 3"):
        gd.convert(
            nodes=nodes, edges=edges, feature_file="x.npy", feature_order=order, output="x.graph"
        )


def test_unknown_edges_are_counted_over_all_shards(tmp_path, caplog):
    nodes, edges = tables()
    edges = edges.with_columns(edges["target"].scatter([400, 899], -7))
    given = {"nodes": nodes, "edges": shards(edges, tmp_path / "edges"), "output": "out.graph"}
    with pytest.raises(gd.InputError, match=r"part-10.parquet: 2 of 900 edges.*-7.*row 101"):
        gd.convert(**given)
    graph = gd.convert(**given, drop_unknown_edges=True)
    assert graph.num_edges == gd.read(nodes=nodes, edges=edges, drop_unknown_edges=True).num_edges


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda last: last.drop("age"), "part-11.* has other columns.*lacks 'age'"),
        (lambda last: last.with_columns(more=1), "part-11.* has other columns.*adds 'more'"),
        (lambda last: last.with_columns(spend=pl.lit(np.inf)), r"part-11.*inf'? in row [12] "),
        (lambda last: last.with_columns(age=pl.lit("8 kg")), r"part-11.*'8 kg' in row [12] "),
        (lambda last: last.with_columns(id=tables()[0]["id"][0]), "duplicate node ids"),
    ],
)
def test_a_fault_in_the_last_shard_is_named(tmp_path, suffix, change, message):
    nodes, edges = tables()
    shards(nodes, tmp_path / "nodes", suffix)
    write(change(nodes[160:]), tmp_path / "nodes" / f"part-11{suffix}")
    with pytest.raises(gd.InputError, match=message):
        gd.convert(nodes="nodes", edges=edges, output="out.graph")
    assert [path.name for path in tmp_path.iterdir()] == ["nodes"]


def test_a_file_cut_into_lines_has_its_header_in_the_first_shard(tmp_path, assert_same):
    nodes, edges = tables(text_ids=True)
    for name, frame in (("nodes", nodes), ("edges", edges)):
        write(frame[:100], tmp_path / f"{name}-a.csv")
        (tmp_path / f"{name}-b.csv").touch()
        write(frame[100:], tmp_path / f"{name}-c.csv", include_header=False)
    expected = gd.read(
        nodes=write(nodes, tmp_path / "n.csv"), edges=write(edges, tmp_path / "e.csv")
    )
    found = gd.convert(nodes="nodes-*.csv", edges=["edges-a.csv", "edges-c.csv"], output="o.graph")
    assert_same(found, expected)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_folder_names_are_columns(tmp_path, suffix):
    nodes, edges = tables()
    for (split,), part in nodes.group_by("split"):
        write(part.drop("split"), tmp_path / "nodes" / f"split={split}" / f"part-0{suffix}")
    graph = gd.convert(nodes="nodes", edges=edges, output="out.graph")
    assert set(graph.node_ids[graph.val_mask]) == set(nodes.filter(split="val")["id"])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("_delta_log/0.json", "Delta table"),
        ("_temporary/0", "has not finished"),
        ("part-1.csv", "looks like a shard"),
        ("part-1.parquet", "cannot read .*part-1.parquet"),
    ],
)
def test_folders_that_would_give_other_rows_are_refused(tmp_path, extra, message):
    write(tables()[1], tmp_path / "edges" / "part-0.parquet")
    (tmp_path / "edges" / extra).parent.mkdir(exist_ok=True)
    (tmp_path / "edges" / extra).write_text("1,2\n")
    with pytest.raises(gd.InputError, match=message):
        gd.convert(edges="edges", output="out.graph")


def test_too_small_a_budget_is_refused():
    nodes, edges = tables()
    with pytest.raises(gd.InputError, match="240 nodes need"):
        gd.convert(nodes=nodes, edges=edges, output="out.graph", memory="1kB")
    with pytest.raises(gd.InputError, match="structural ones take"):
        gd.convert(edges=edges, output="out.graph", memory="100kB")


def test_another_encoding_is_refused_until_converted_like_it(compare, tmp_path):
    nodes, edges = tables()
    first = gd.read(nodes=nodes[:-1], edges=edges, drop_unknown_edges=True)
    model = gd.train(first, model="mlp", epochs=1)
    stored = gd.convert(nodes=nodes, edges=edges, output="out.graph")
    for use in (lambda: model.predict(stored), lambda: gd.read("out.graph", like=model)):
        with pytest.raises(gd.InputError, match=r"'age'.*like"):
            use()
    stored = compare(nodes, edges, like=model)
    assert np.array_equal(model.predict(stored), model.predict(gd.read(nodes=nodes, edges=edges)))


def test_plain_numbers_need_no_like():
    nodes, edges = tables()
    old, new = (nodes.select("id", "label", x0=pl.col("spend") + shift) for shift in (0, 1))
    stored = gd.convert(nodes=new, edges=edges, output="out.graph")
    assert gd.read(nodes=old, edges=edges).encoding.fitted().conform(stored).x is stored.x


def test_an_interrupted_run_keeps_its_edges_unless_they_change(tmp_path, monkeypatch, assert_same):
    nodes, edges = tables()
    given = {"nodes": shards(nodes, tmp_path / "n"), "edges": shards(edges, tmp_path / "e")}

    def run_with(name, error):
        def fail(*_):
            raise error

        with monkeypatch.context() as patch:
            patch.setattr(f"graphdecant.io.{name}", fail)
            return gd.convert(**given, output="out.graph")

    def interrupt():
        with pytest.raises(KeyboardInterrupt):
            run_with("shards.build.write_features", KeyboardInterrupt)

    interrupt()
    with pytest.raises(gd.InputError, match="unfinished"):
        gd.read("out.graph")
    assert_same(
        run_with("tables.assemble.edge_arrays", AssertionError), gd.read(nodes=nodes, edges=edges)
    )
    interrupt()
    shards(edges[:90], tmp_path / "e")
    assert_same(gd.convert(**given, output="out.graph"), gd.read(nodes=nodes, edges=edges[:90]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["e", "n", "out.graph"]


def test_the_command(tmp_path, assert_same):
    nodes, edges = tables()
    shards(nodes, tmp_path / "data" / "nodes"), shards(edges, tmp_path / "data" / "edges")
    expected = gd.read(nodes=nodes, edges=edges)
    gd.export(expected, "all.npz")
    halves = "--edges data/edges/part-?.parquet --edges data/edges/part-1?.parquet"
    for given in ("data", f"--nodes data/nodes {halves} --memory 1GiB", "all.npz"):
        done = CliRunner().invoke(app, f"convert {given} -o out.graph")
        assert done.exit_code == 0, done.output
        assert_same(gd.read("out.graph").derive(encoding=None), expected.derive(encoding=None))
    assert "one of the inputs" in CliRunner().invoke(app, "convert out.graph -o out.graph").output


@pytest.mark.parametrize(
    ("column", "suffix", "everywhere"),
    [
        ("__null_dask_index__", "parquet", True),
        ("__index_level_0__", "parquet", True),
        ("__index_level_0__", "parquet", False),
        ("", "csv", True),
        ("level_0", "csv", True),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_saved_index_is_no_feature(tmp_path, column, suffix, everywhere, restarts):
    for shard in range(3):
        ids = np.arange(50) + 50 * shard
        index = {column: ids % 50 if restarts else ids} if everywhere or shard == 1 else {}
        frame = pl.DataFrame({"id": ids, "age": np.sin(ids), "label": ids // 75} | index)
        getattr(frame, f"write_{suffix}")(tmp_path / f"nodes-{shard}.{suffix}")
    edges = pl.DataFrame({"source": [0], "target": [1]})
    graph = gd.convert(nodes=str(tmp_path / "nodes-*"), edges=edges, output=tmp_path / "a.graph")
    assert graph.num_features == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's maps")
@pytest.mark.parametrize("has_items", [False, True])
def test_no_file_is_mapped_when_it_is_deleted_or_renamed(tmp_path, monkeypatch, has_items):
    """Windows refuses both. A pass's scratch file, which is tried early, goes with its folder."""
    nodes, edges = tables()
    x = np.zeros((COUNT, 70), np.float32)
    x[:30] = 0.5
    given = {"nodes": [nodes.select("id", "age", x=pl.Series(x))], "edges": [edges]}
    given["edges"] += [edges.select(user_id="source", item_id=pl.col("target") % 7)] * has_items
    given["nodes"] = {"user": write(given["nodes"][0], tmp_path / "users.parquet")}
    mapped = []

    def checked(act):
        def run(path, *rest, dir_fd=None, **more):
            name = Path(f"/proc/self/fd/{dir_fd}" if dir_fd else ".", path).resolve()
            is_early = name.parent.name.startswith("graphdecant-") and not dir_fd
            if str(name) in Path("/proc/self/maps").read_text() and not is_early:
                mapped.append(name.name)
            return act(path, *rest, **more, **({"dir_fd": dir_fd} if dir_fd else {}))

        return run

    for name in ("unlink", "rename", "replace"):
        monkeypatch.setattr(os, name, checked(getattr(os, name)))
    assert len(gd.convert(**given, output="out.graph").kind_names) == 1 + has_items
    assert mapped == []


def test_the_threads_are_those_that_openmp_is_allowed(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    for value, count in (("3", 3), ("5,1", 5), ("", os.cpu_count()), ("0", os.cpu_count())):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert num_threads() == count


def test_polars_keeps_to_those_threads():
    code = "import graphdecant as gd; gd.convert; import polars; print(polars.thread_pool_size())"
    others = {name: value for name, value in os.environ.items() if name != "POLARS_MAX_THREADS"}
    env = others | {"OMP_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).strip() == b"1"
