import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score, roc_auc_score

import graphdecant as gd
from graphdecant.data.metrics import TASK_METRICS
from graphdecant.models.base import Architecture
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import fit_probe
from graphdecant.teachers.validation import Validator

ORACLES = {"roc-auc": roc_auc_score, "average-precision": average_precision_score}


@pytest.fixture(scope="module")
def rare(graphs):
    return graphs["rare"]


@pytest.fixture(scope="module")
def model(rare):
    return gd.train(rare, "sage", epochs=40)


@pytest.fixture(scope="module")
def saved(rare, tmp_path_factory):
    path = tmp_path_factory.mktemp("rare") / "small.decant"
    gd.condense(rare, 40).save(path)
    return gd.load(path)


def test_the_default_ranks_and_predicts_a_rare_class_about_as_often_as_it_occurs(rare, model):
    assert model.info["validation"]["metric"] == "roc-auc"
    assert np.mean(model.predict(rare) == "fraud") == pytest.approx(np.mean(rare.y == 0), 0.4)
    named = gd.train(rare, "sage", epochs=40, metric="accuracy")
    assert np.array_equal(named.predict(rare), named.classes[named.predict_proba(rare).argmax(1)])


@pytest.mark.parametrize("metric", ORACLES)
def test_a_ranking_metric_is_what_scores_models_and_teachers(rare, metric):
    model, held = gd.train(rare, "sage", epochs=20, metric=metric), rare.val_mask
    expected = ORACLES[metric](rare.y[held] == 0, model.predict_proba(rare)[held, 0])
    assert model.info["validation"]["score"] == pytest.approx(expected, abs=1e-3)
    task = Task.build(rare, metric=metric)
    probe, truth = fit_probe(task), Validator.of(task).labels == 0
    margins = probe.validation_logits[:, 0] - probe.validation_logits[:, 1]
    assert probe.score == pytest.approx(ORACLES[metric](truth, margins), abs=1e-3)


@pytest.mark.parametrize("metric", TASK_METRICS["classification"])
def test_probabilities_have_the_true_rate_under_every_metric(rare, metric):
    result = gd.condense(rare, 100, metric=metric)
    for source, validation in ((rare, None), (result, rare)):
        trained = gd.train(source, "sage", validation=validation, metric=metric, epochs=100)
        mean = trained.predict_proba(rare)[:, 0].mean()
        assert mean == pytest.approx(np.mean(rare.y == 0), abs=0.01)
        assert metric == "accuracy" or (trained.predict(rare) == "fraud").any()


@pytest.mark.parametrize("method", ["partition", "random"])
def test_without_validation_class_weights_and_equal_shares_are_undone(rare, method):
    result = gd.condense(rare, 100, method=method, budget="equal", metric="balanced-accuracy")
    model = gd.train(result, "sgc")
    assert result.graph.y_soft[:, 0].mean() > 0.3
    # The network's own errors remain, so this is looser than with validation.
    assert model.predict_proba(rare)[:, 0].mean() == pytest.approx(np.mean(rare.y == 0), abs=0.04)
    assert (model.predict(rare) == "fraud").mean() > 0.1


def test_evenly_drawn_training_labels_do_not_set_the_rates(rare):
    drawn = [np.flatnonzero(rare.train_mask & (rare.y == k))[:30] for k in (0, 1)]
    even = rare.replace(train_mask=np.isin(np.arange(rare.num_nodes), drawn))
    mean = gd.train(even, "sage", epochs=40).predict_proba(even)[:, 0].mean()
    assert mean == pytest.approx(np.mean(rare.y[rare.val_mask] == 0), abs=0.02)


def test_a_threshold_meets_what_was_wanted_and_is_saved(rare, model, tmp_path):
    held = rare.val_mask
    for figure, measure in (("precision", precision_score), ("recall", recall_score)):
        tuned = model.with_threshold(rare, **{figure: 0.6})
        assert 0.6 <= measure(rare.y[held] == 0, tuned.predict(rare)[held] == "fraud") < 0.7
    model.with_threshold(rare.replace(y=None), share=0.2).save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant")
    assert (loaded.predict(rare) == "fraud").sum() == 300
    assert np.array_equal(loaded.predict_proba(rare), model.predict_proba(rare))
    sure = model.with_threshold(threshold=0.99, positive="ok").predict(rare) == "ok"
    assert np.array_equal(sure, model.predict_proba(rare)[:, 1].astype(float) >= 0.99)


def test_each_tag_has_its_own_threshold(graphs):
    graph = graphs["multilabel"]
    model = gd.train(graph, "sage", epochs=30)
    assert np.abs(model.predict_proba(graph).mean(0) - graph.y.mean(0)).max() < 0.02
    assert "'never'" in model.info["notes"][0]
    given, before = (
        model.with_threshold(graph, share=0.5, positive="a").predict(graph),
        model.predict(graph),
    )
    assert given.sum(0).tolist() == [*before.sum(0)[:2], 750, 0]
    assert model.with_threshold(graph, recall=1).predict(graph)[:, 3].sum() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"share": 0.1, "recall": 0.5}, "exactly one"),
        ({"precision": 90}, "at most 1"),
        ({"share": 0.1, "positive": "spam"}, "fraud, ok"),
    ],
)
def test_a_threshold_that_makes_no_sense_is_refused(rare, model, options, message):
    with pytest.raises(gd.InputError, match=message):
        model.with_threshold(rare, **options)


def test_validation_without_a_positive_cannot_rank(rare):
    blind = rare.replace(val_mask=rare.val_mask & (rare.y == 1))
    for call in gd.condense, gd.train:
        with pytest.raises(gd.InputError, match="needs a positive"):
            call(blind, metric="roc-auc")
    with pytest.raises(gd.InputError, match="no node of class 'fraud'"):
        gd.train(gd.condense(rare, 40), "sage", validation=blind)


def test_one_positive_in_a_thousand_is_ranked_and_predicted():
    x = np.random.default_rng(0).normal(size=(20_000, 3))
    graph = gd.Graph(None, x, x[:, 0] > np.quantile(x[:, 0], 0.999))
    model = gd.train(gd.condense(graph, 40), "mlp", validation=graph)
    assert roc_auc_score(graph.y, model.predict_proba(graph)[:, 1]) > 0.99
    assert 5 <= model.predict(graph).sum() <= 80


def test_reports_show_both_rankings_and_the_curves(rare, tmp_path, run):
    quick = Architecture.resolve("gcn", {"epochs": 10})
    found = gd.evaluate(rare, 20, seeds=1, model=quick, panel=False)
    assert {"accuracy", "roc_auc", "average_precision"} <= set(found.table.columns)
    found.to_html(tmp_path / "page.html")
    assert "Precision-recall curves" in (tmp_path / "page.html").read_text()
    data, model = str(gd.export(rare, tmp_path / "g.npz")[0]), str(tmp_path / "m.decant")
    printed = run(["train", data, "--model", "gcn", "--epochs", "5", "--share", "0.2", "-o", model])
    assert (gd.load(model).predict(rare) == "fraud").sum() == 300
    printed = run(["predict", model, data, "--share", "0.1", "-o", str(tmp_path / "p.csv")])
    assert (tmp_path / "p.csv").read_text().count("fraud") == 150
    assert "ROC-AUC" in printed


def test_the_default_condenser_does_not_give_up_a_faint_rare_class():
    rng = np.random.default_rng(0)
    y, part = (rng.random(4000) < 0.04).astype(int), np.arange(4000) % 2
    graph = gd.Graph(None, rng.normal(size=(4000, 4)) + 0.4 * y[:, None], y, val_mask=part == 0)
    result = gd.condense(graph, 60)
    assert result.info["metric"] == "roc-auc"
    assert result.graph.y_soft[:, 1].max() > 0.5
    model = gd.train(result, "mlp")
    assert roc_auc_score(y, model.predict_proba(graph)[:, 1]) > 0.68
    assert model.predict_proba(graph)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("name", ["gcn", "gin", "mlp"])
def test_without_validation_every_network_has_the_rate_and_flags_about_as_many(rare, saved, name):
    model, rate = gd.train(saved, name, hidden=32), np.mean(rare.y == 0)
    assert model.predict_proba(rare)[:, 0].mean() == pytest.approx(rate, abs=0.015)
    assert np.mean(model.predict(rare) == "fraud") == pytest.approx(rate, abs=0.04)


def test_the_sample_that_calibrates_holds_no_real_row():
    x = np.random.default_rng(0).normal(size=(800, 3))
    graph = gd.Graph(None, x, x.argmax(1))
    result = gd.condense(graph, 12)
    sample = result.preparation.label_prior["soft_labels"]["sample"]
    real = result.transform(graph).x @ sample["basis"]
    assert np.abs(real[:, None] - sample["coordinates"]).max(2).min() > 1e-4
