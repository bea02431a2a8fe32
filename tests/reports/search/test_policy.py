import numpy as np
import pytest

from graphdecant.reports.search.policy import PAUSES, Race, Run, Trust, estimates, rivals

FAMILIES = {f"{family}{k}": family for family in "abcde" for k in range(8)}
REAL = {name: 0.9 - 0.04 * "abcde".index(name[0]) - 0.008 * int(name[1]) for name in FAMILIES}


def raced(real, estimated, half_times=None):
    """Over curves that rise towards `real`, and are halfway there at epoch 3 unless told."""

    def train(name, is_hopeless):
        half = (half_times or {}).get(name, 3)
        curve = [(e, real[name] - 0.4 * 0.5 ** (e / half)) for e in range(1, 201)]
        for epoch in (int(200 * share) for share in PAUSES):
            if is_hopeless and is_hopeless(run := Run(curve[:epoch], epoch, 200)):
                return run
        return Run(curve, 200, 200, curve[-1][1])

    race = Race(train, FAMILIES, estimated)
    added = race.run([name for name in real if name not in estimated])
    ended = {name: run.score for name, run in race.runs.items() if run.score is not None}
    return max(ended, key=ended.get), race.runs, added, Trust.of(estimated, ended)


def test_a_good_ranking_is_trusted_and_spares_most_runs():
    best, runs, _, trust = raced(REAL, {name: score - 0.05 for name, score in REAL.items()})
    assert (best, trust.level, trust.regret) == ("a0", "good", 0)
    assert len(runs) <= 9 and {name[0] for name in runs} == set("abcde")


def test_a_reversed_ranking_is_found_out_and_the_round_widens():
    best, _, added, trust = raced(REAL, {name: 1.5 - score for name, score in REAL.items()})
    assert (best, trust.level) == ("a0", "poor")
    assert len(added) > 20 and trust.regret > 0.2


@pytest.mark.parametrize("seed", range(5))
def test_the_winner_is_found_behind_a_ranking_of_pure_noise(seed):
    noise = 0.8 + 0.02 * np.random.default_rng(seed).standard_normal(len(REAL))
    assert raced(REAL, dict(zip(REAL, noise, strict=True)))[0] == "a0"


def test_real_results_turn_the_search_to_an_underrated_family():
    real = REAL | {f"d{k}": 0.92 + 0.01 * (k == 4) for k in range(8)}
    assert raced(real, REAL)[0] == "d4"


def test_a_slow_learner_is_not_stopped_but_a_flat_loser_is():
    best, runs, _, _ = raced(REAL | {"c5": 0.95}, {}, {"c5": 50})
    assert best == "c5"
    assert (runs["c4"].score, runs["c4"].epochs) == (None, 100)


def test_estimates_put_rounds_on_one_scale():
    first = {"a": Run(score=0.5), "b": Run(score=0.7), "c": Run(error="no")}
    assert estimates([first, {"b": Run(score=0.8)}]) == pytest.approx({"a": 0.6, "b": 0.8})


def test_ties_prove_nothing():
    assert Trust.of(REAL, dict.fromkeys(REAL, 0.7)).level == "unknown"
    assert Trust.of(dict.fromkeys(REAL, 0.7), REAL).level == "poor"


def test_close_rivals_of_other_families_contend_on_the_whole_graph():
    scores = {"a0": 0.9, "a1": 0.9, "b0": 0.89, "c0": 0.85}
    assert [rivals(scores, FAMILIES, gain) for gain in (0, 0.06)] == [["b0"], ["b0", "c0"]]
