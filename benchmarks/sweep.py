"""Every public function and command, timed on graphs that nothing was tuned for.

python -m benchmarks.sweep [--threads 2] [--rows REGEX] [--graphs cora hub] [--limit 10]

It resumes from results/sweep.jsonl; --folder names another place for that file. Iterative methods
run for EPOCHS epochs. On one thread the clock is processor time. Memory is read from Linux's /proc.
"""

import argparse
import contextlib
import io
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
import torch

import graphdecant as gd
from benchmarks.protocol import protocol_graph
from benchmarks.records import RESULTS, Records, markdown
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import csr_tensor, dense, tensor
from graphdecant.cli import app
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.synthetic import community_arrays, community_graph
from graphdecant.synthetic.noise import KINDS
from graphdecant.synthetic.relational import bibliography_graph, flow_graph

EPOCHS = 2
ITERATIVE = ("gcond", "gcdm", "gcem")
LARGEST_ITERATIVE = 1000
P_COLUMNS = 512
SHOWN_GIB = 2


def hub_graph():
    """120,000 nodes, one of which has 100,000 neighbours."""
    arrays = community_arrays(120_000, 300_000, 32, 8)
    spokes = np.stack([np.zeros(100_000, np.int64), np.arange(1, 100_001)])
    return gd.Graph(**arrays | {"edge_index": np.hstack([arrays["edge_index"], spokes])})


GRAPHS = {
    "cora": partial(protocol_graph, "cora"),
    "physics": partial(protocol_graph, "coauthor_physics"),
    "tolokers": partial(protocol_graph, "tolokers"),
    "hub": hub_graph,
    "directed": partial(flow_graph, 20_000),
    "kinds": partial(bibliography_graph, 5000),
    "classes": partial(community_graph, 50_000, 250_000, 64, 1000, separation=4.0),
}


class OverLimit(BaseException):
    """Not an Exception, so that nothing on the way up takes it for its own."""


@contextlib.contextmanager
def limited(seconds, clock):
    """Raises OverLimit after so many seconds of the clock; 0 means never."""
    end = clock() + seconds

    def stop(*_):
        if clock() >= end:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise OverLimit

    # A timer of processor time would make that clock as coarse as the kernel's tick.
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Inputs:
    """A graph and what jobs start from, each made when first needed and outside the timing."""

    def __init__(self, make, folder):
        self.make, self.folder = make, Path(folder)

    graph = cached_property(lambda self: self.make())
    data = cached_property(lambda self: self.graph.to_pyg(sparse=self.graph.num_features > 128))
    labelled = cached_property(lambda self: self.graph.node_ids[self.graph.labelled][:100])
    scorer = cached_property(lambda self: self.model.prepare(self.graph))
    result = cached_property(lambda self: gd.condense(self.graph))
    model = cached_property(lambda self: gd.train(self.result, epochs=EPOCHS))
    elu = cached_property(lambda self: gd.train(self.graph, "elu-gcn", epochs=EPOCHS))
    npz = cached_property(lambda self: gd.export(self.graph, self.folder / "graph.npz")[0])
    stored = cached_property(lambda self: gd.export(self.graph, self.folder / "stored.graph")[0])
    result_file = cached_property(lambda self: self.saved(self.result, "result.decant"))
    model_file = cached_property(lambda self: self.saved(self.model, "model.decant"))

    def saved(self, value, name):
        value.save(self.folder / name)
        return self.folder / name

    def out(self, suffix):
        return self.folder / f"out.{suffix}"


def evaluation(given):
    network = Architecture.resolve("gcn", {"epochs": EPOCHS})
    return partial(gd.evaluate, given.graph, seeds=1, model=network)


def condenser(name, given):
    if name not in ITERATIVE:
        return partial(gd.condense, given.graph, method=name, denoiser=None)
    size = min(10 * given.graph.num_classes, LARGEST_ITERATIVE)
    method = Condenser.resolve(name, {"epochs": EPOCHS})
    return partial(gd.condense, given.graph, size, method=method, denoiser=None)


def denoiser(name, given):
    return partial(gd.condense, given.graph, method="random", denoiser=name)


def network(name, given):
    return partial(gd.train, given.graph, name, epochs=EPOCHS)


def noise(kind, given):
    return partial(gd.perturb, given.graph, kind, 0.05)


def additions(given):
    """Ten edges between known nodes, each followed by a prediction."""
    graph, scorer = given.graph, given.model.prepare(given.graph)
    one = graph.edge_sets[0]
    sources, targets = (graph.node_ids[ends] for ends in one.outgoing.nonzero())
    named = {"edge_type": [one.relation.name]} if graph.edge_type_names else {}

    def run():
        for source, target in zip(sources[:10], targets[::-1], strict=False):
            scorer.add(edges={"edge_index": np.array([[source], [target]]), **named})
            scorer.predict(given.labelled[0])

    return run


def command(*words):
    """A command in this process, so without start-up."""

    def run():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if app([str(word) for word in words], standalone_mode=False):
                raise gd.InputError(f"graphdecant {words[0]} refused")

    return run


def python(*words):
    return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)


WRONG = pl.lit("corrected")
FEW_NETWORKS = {name: {"model": name, "epochs": EPOCHS} for name in ("gcn", "sage", "mlp")}
# Each row turns `Inputs` into the call to time.
ROWS = {
    "Graph": lambda g: partial(gd.Graph, g.graph.edge_index, g.graph.x, g.graph.y),
    "Graph.replace": lambda g: partial(g.graph.replace, y=g.graph.y),
    "Graph.subgraph": lambda g: partial(g.graph.subgraph, g.graph.train_mask),
    "Graph.codes": lambda g: partial(lambda graph: graph.codes(graph.classes()), g.graph),
    "Graph.to_pyg": lambda g: g.graph.to_pyg,
    "Graph.from_pyg": lambda g: partial(gd.Graph.from_pyg, g.data),
    "read npz": lambda g: partial(gd.read, g.npz),
    "export npz": lambda g: partial(gd.export, g.graph, g.out("npz")),
    "export tables": lambda g: partial(gd.export, g.graph, g.out("parquet")),
    "export stored": lambda g: partial(gd.export, g.graph, g.out("graph")),
    "read stored": lambda g: partial(gd.read, g.stored),
    "convert npz": lambda g: partial(gd.convert, g.npz, output=g.out("graph")),
    "condense": lambda g: partial(gd.condense, g.graph),
    **{f"method {name}": partial(condenser, name) for name in Condenser.built_in},
    **{f"denoiser {name}": partial(denoiser, name) for name in Denoiser.built_in},
    "Result.transform": lambda g: partial(g.result.transform, g.graph),
    "Result.save": lambda g: partial(g.result.save, g.out("decant")),
    "load": lambda g: partial(gd.load, g.result_file),
    "train on a result": lambda g: partial(gd.train, g.result, validation=g.graph, epochs=EPOCHS),
    **{f"model {name}": partial(network, name) for name in Architecture.built_in},
    "Model.predict": lambda g: partial(g.model.predict, g.graph),
    "Model.predict_proba": lambda g: partial(g.model.predict_proba, g.graph),
    "Model.with_threshold": lambda g: partial(
        g.model.with_threshold, g.graph, share=0.1, positive=g.model.classes[0]
    ),
    "Model.prepare": lambda g: partial(g.model.prepare, g.graph),
    "Scorer.predict, 100 nodes": lambda g: partial(g.scorer.predict, g.labelled),
    "Scorer.explain": lambda g: partial(g.scorer.explain, g.labelled[0]),
    "Scorer.add, 10 edges": additions,
    "Model.save": lambda g: partial(g.model.save, g.out("decant")),
    "elu_graph": lambda g: partial(gd.elu_graph, g.elu, g.graph),
    "label_influence": lambda g: partial(gd.label_influence, g.graph, g.graph.y),
    **{f"perturb {kind}": partial(noise, kind) for kind in KINDS},
    "audit": lambda g: partial(gd.audit, g.graph),
    "Audit.to_html": lambda g: partial(gd.audit(g.graph).to_html, g.out("html"), condensed=False),
    "Audit.to_tables": lambda g: partial(gd.audit(g.graph).to_tables, g.out("csv")),
    "apply_review": lambda g: partial(
        gd.apply_review, g.graph, gd.audit(g.graph).edges.head(1000).with_columns(review=WRONG)
    ),
    "search": lambda g: partial(gd.search, g.graph, FEW_NETWORKS, progress=False),
    "Search.to_html": lambda g: partial(ROWS["search"](g)().to_html, g.out("html")),
    "evaluate": evaluation,
    "Evaluation.to_html": lambda g: partial(evaluation(g)().to_html, g.out("html")),
    "$ search": lambda g: command("search", g.npz, "--model", "gcn", "--grid", f"epochs={EPOCHS}"),
    "$ condense": lambda g: command("condense", g.npz, "-o", g.out("decant")),
    "$ train": lambda g: command(
        "train", g.result_file, g.npz, "--epochs", EPOCHS, "-o", g.out("decant")
    ),
    "$ predict": lambda g: command("predict", g.model_file, g.npz, "-o", g.out("csv")),
    "$ denoise": lambda g: command("denoise", g.result_file, g.npz, "-o", g.out("npz")),
    "$ audit": lambda g: command("audit", g.npz, "-o", g.out("csv")),
    "$ evaluate": lambda g: command(
        "evaluate", g.npz, "--seeds", 1, "--set", f"model.epochs={EPOCHS}"
    ),
    "$ perturb": lambda g: command("perturb", g.npz, "-o", g.out("npz")),
    "$ convert": lambda g: command("convert", g.npz, "-o", g.out("graph")),
    "$ export": lambda g: command("export", g.npz, "-o", g.out("parquet")),
    "$ info": lambda g: command("info", g.npz),
}
# These are timed only where the report that they start from was finished in time.
REPORTS = dict.fromkeys(("Audit.to_html", "Audit.to_tables", "apply_review"), "audit")
REPORTS |= {"Evaluation.to_html": "evaluate", "Search.to_html": "search"}
# These read no graph, or time start-up, so only Cora's column has them.
SINGLE_ROWS = {
    "$ demo": lambda g: command("demo"),
    "new process: import torch": lambda g: python("-c", "import torch"),
    "new process: import graphdecant.condense": lambda g: python(
        "-c", "from graphdecant import condense"
    ),
    "new process: graphdecant condense": lambda g: python(
        "-m", "graphdecant", "condense", g.npz, "-o", g.out("decant")
    ),
    "new process: graphdecant --help": lambda g: python("-m", "graphdecant", "--help"),
}


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(job, limit):
    """Seconds, the peak of memory beyond what was held before, and how the job ended."""
    clock = processor_time if torch.get_num_threads() == 1 else time.perf_counter

    def peak_gib():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20

    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    held, start, ending = peak_gib(), clock(), "done"
    try:
        with limited(limit, clock):
            job()
    except OverLimit:
        ending = "stopped"
    except gd.InputError:
        ending = "refused"
    seconds, gib = round(clock() - start, 4), round(peak_gib() - held, 2)
    return {"seconds": seconds, "gib": gib, "ending": ending}


def product_seconds(graph):
    """P: torch's product of Â with the dense features, scaled up from P_COLUMNS of them."""
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(dense(graph.x[:, :P_COLUMNS]))
    best = min(measure(lambda: step @ x, 0)["seconds"] for _ in range(3))
    return {"seconds": best * graph.num_features / x.shape[1], "gib": 0, "ending": "done"}


def shown(cell):
    if cell["ending"] == "no input":
        return "not run"
    seconds = f"{cell['seconds']:.{3 if cell['seconds'] < 0.1 else 2}f}"
    text = {"done": seconds, "stopped": f"> {seconds}", "refused": f"refused in {seconds}"}
    return text[cell["ending"]] + f" ({cell['gib']:.0f} GiB)" * (cell["gib"] >= SHOWN_GIB)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rows", default="", help="a regular expression")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--limit", type=float, default=5, help="seconds until a job is stopped")
    parser.add_argument("--folder", default=RESULTS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    records = Records("sweep", options.folder)
    rows = {
        name: row for name, row in (ROWS | SINGLE_ROWS).items() if re.search(options.rows, name)
    }
    table = {name: [] for name in ("P", *rows)}
    with tempfile.TemporaryDirectory() as large, tempfile.TemporaryDirectory() as small:
        tiny, warm = Inputs(partial(community_graph, 100, 300, 8, 3), small), set(SINGLE_ROWS)

        def cell(key, given):
            name = key["row"]
            if name == "P":
                return product_seconds(given.graph)
            if records.find(**key | {"row": REPORTS.get(name), "ending": "stopped"}):
                return {"ending": "no input"}
            if name not in warm:  # imports and compilation are start-up
                warm.add(name)
                rows[name](tiny)()
            try:
                job = rows[name](given)
            except gd.InputError:  # what it starts from is not defined for this graph
                return {"ending": "no input"}
            return measure(job, options.limit)

        for graph in options.graphs:
            given = Inputs(GRAPHS[graph], large)
            for name, cells in table.items():
                key = {"graph": graph, "row": name, "threads": options.threads}
                if name in SINGLE_ROWS and graph != "cora":
                    cells.append("")
                else:
                    cells.append(shown(records.measure(key, partial(cell, key, given))))
    print(f"Seconds on {options.threads} thread(s); {EPOCHS} epochs where there are epochs.\n")
    print(markdown(["", *options.graphs], [[name, *cells] for name, cells in table.items()]))


if __name__ == "__main__":
    main()
