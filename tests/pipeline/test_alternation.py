from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import graphdecant as gd
from graphdecant import progress
from graphdecant.condensers import Condenser, condensed_graph
from graphdecant.denoisers import Denoiser
from graphdecant.denoisers.robgc import RobGC
from graphdecant.pipeline import alternation
from graphdecant.pipeline.allocation import Allocation
from graphdecant.pipeline.alternation import alternate
from graphdecant.preprocessing.task import Task

TWELVE = Allocation(np.full(4, 50), 12, "equal")
ITERATIVE = ["gcond", "gcdm", "gcem"]


@pytest.fixture(scope="module")
def task(small_graph):
    return Task.build(small_graph, inductive=True)


@dataclass
class Counting(Condenser):
    """Its features are the number of steps taken. It records the edges that each step saw."""

    length: int
    seen: list = field(default_factory=list)

    def steps(self, task):
        return self.length

    def step(self, state, task):
        self.seen.append(task.graph.num_edges)
        return state | {"x": np.full((12, 16), len(self.seen))}


@dataclass
class Thinning(Denoiser):
    """Each update deletes another fifth of the edges, and changes its state in place."""

    period: int
    idle_after: int = 99

    def update_every(self):
        return self.period

    def warm_up(self, task):
        return {"round": 0}

    def update(self, state, task, snapshot):
        state["round"] += 1
        return state

    def apply(self, state, graph, device):
        return gd.perturb(graph, "delete", min(state["round"], self.idle_after) / 5)


@pytest.mark.parametrize(
    ("length", "period", "rounds"), [(5, 2, [0, 0, 1, 1, 2]), (1, 50, [0, 1, 2])]
)
def test_each_round_denoises_the_original_graph(task, length, period, rounds):
    condenser, edges = Counting(length), task.graph.num_edges
    alternate(task, TWELVE, condenser, Thinning(period))
    assert condenser.seen == [edges - round(edges * done / 5) for done in rounds]


def test_the_best_checkpoint_keeps_its_own_denoiser_state(task, monkeypatch):
    monkeypatch.setattr(alternation, "validation_score", lambda graph, _: -abs(graph.x[0, 0] - 4))
    best = alternate(task, TWELVE, Counting(8), Thinning(2))
    assert (best.graph.x[0, 0], best.denoiser_state) == (4, {"round": 2})


def test_a_single_checkpoint_is_not_scored(task, monkeypatch):
    monkeypatch.delattr(alternation, "validation_score")
    assert alternate(task, TWELVE, Counting(1), None).graph.num_nodes == 12


def test_the_score_prefers_the_graph_that_teaches(task):
    labels = TWELVE.labels(12)
    means = np.stack([task.graph.x[task.graph.y == label].mean(0) for label in labels])
    right, wrong = (condensed_graph(x, labels) for x in (means, means[::-1]))
    assert alternation.validation_score(right, task) > alternation.validation_score(wrong, task)


@pytest.mark.parametrize("name", ITERATIVE)
def test_each_condenser_takes_up_every_newly_denoised_graph(task, name, monkeypatch):
    def features(idle_after):
        monkeypatch.setattr(alternation, "validation_score", lambda *_: 0)
        method = Condenser.resolve(name, {"epochs": 33})
        return alternate(task, TWELVE, method, Thinning(11, idle_after)).graph.x

    never, once, twice, after_the_last_step = map(features, range(4))
    assert not np.allclose(never, once) and not np.allclose(once, twice)
    np.testing.assert_array_equal(twice, after_the_last_step)


def interrupted_at(last):
    def display(items, description):
        for item in items:
            if description == "Condensing" and item == last:
                raise KeyboardInterrupt
            yield item

    return progress.showing(display)


@pytest.mark.parametrize("name", [*ITERATIVE, "random"])
def test_an_interrupted_run_resumes_to_the_same_result(task, name, tmp_path):
    method = Condenser.resolve(name, {"epochs": 18} if name in ITERATIVE else {})
    run, path = (task, TWELVE, method, RobGC(period=6, grid=4)), tmp_path / "run.decant"
    alternate(*run, checkpoint=tmp_path / "straight.decant")
    for step in (1, 9, 15) if name in ITERATIVE else (1, 3):
        with interrupted_at(step), pytest.raises(KeyboardInterrupt):
            alternate(*run, checkpoint=path)
    with interrupted_at(2):  # a run that started again would stop here
        resumed, finished = (alternate(*run, checkpoint=path) for _ in range(2))
    assert path.read_bytes() == (tmp_path / "straight.decant").read_bytes()
    np.testing.assert_array_equal(resumed.graph.x, alternate(*run).graph.x)
    np.testing.assert_array_equal(resumed.graph.x, finished.graph.x)


def test_another_run_s_file_is_refused_and_left_alone(small_graph, task, tmp_path):
    path, method = tmp_path / "run.decant", Condenser.resolve("random")
    alternate(task, TWELVE, method, None, checkpoint=path)
    saved = path.read_bytes()
    others = {
        "seed": (Task.build(small_graph, inductive=True, seed=1), TWELVE, method, None),
        "size": (task, replace(TWELVE, size=11), method, None),
        "method": (task, TWELVE, Condenser.resolve("gcem"), None),
        "denoiser": (task, TWELVE, method, RobGC()),
    }
    changed = [gd.perturb(small_graph, kind, 0.05) for kind in ("random", "labels", "features")]
    graphs = [("graph", (Task.build(g, inductive=True), TWELVE, method, None)) for g in changed]
    for cause, run in [*others.items(), *graphs]:
        with pytest.raises(gd.InputError, match=f"another {cause}"):
            alternate(*run, checkpoint=path)
    assert path.read_bytes() == saved
    gd.condense(small_graph, method="random", denoiser=None).save(path)
    with pytest.raises(gd.InputError, match="holds a result"):
        alternate(task, TWELVE, method, None, checkpoint=path)
