"""The options that choose and configure a condenser, a denoiser and a model."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from graphdecant._utils.errors import InputError
from graphdecant.cli.data import assignments


def method_option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Method")


METRIC_HELP = (
    "What validation judges by. Classes: accuracy, balanced-accuracy, macro-f1, roc-auc or "
    "average-precision. Numbers: r2, rmse or mae. Tags: average-precision, roc-auc, macro-f1 or "
    "micro-f1."
)
SCALING_HELP = "How features are scaled: auto, row-sum or none."

ModelName = Annotated[
    str,
    method_option(
        "NAME",
        "auto, gcn, sgc, sage, gin, deep, appnp, mlp, gat, gprgnn, pcnet, rgcn, metapath, gcn-lpa "
        "or elu-gcn.",
    ),
]
Settings = Annotated[
    list[str] | None,
    method_option(
        "PART.KEY=VALUE",
        "A setting of the method, denoiser or model, such as model.dropout=0.3. Repeatable.",
        "--set",
    ),
]
Ratio = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="The size as a share of the labelled training nodes."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.")]
Recalibrate = Annotated[
    bool,
    typer.Option(
        "--recalibrate", metavar="", help="Estimate the share of random edges again on this graph."
    ),
]
AllowShift = Annotated[
    bool,
    typer.Option(
        "--allow-shift",
        metavar="",
        help="Go on even if the data is grossly unlike the fitted data.",
    ),
]


@dataclass(frozen=True)
class Recipe:
    method: Annotated[
        list[str] | None,
        method_option(
            "NAME", "partition (the default), gcond, gcdm, gcem or random. evaluate takes several."
        ),
    ] = None
    denoiser: Annotated[
        str, method_option("NAME", "posterior, robgc, jaccard, svd, knn or none.")
    ] = "posterior"
    settings: Settings = None
    inductive: Annotated[
        bool, method_option("", "Learn on the training nodes' subgraph only.", "--inductive")
    ] = False
    budget: Annotated[
        str | None,
        method_option(
            "NAME",
            "How classes share the nodes: proportional or equal. By default, as suits the method.",
        ),
    ] = None
    metric: Annotated[str | None, method_option("NAME", METRIC_HELP)] = None
    scaling: Annotated[str, method_option("NAME", SCALING_HELP)] = "auto"

    def arguments(self, **more_parts: str) -> dict[str, Any]:
        """The keyword arguments of `condense`; with `model=NAME`, those of `evaluate`."""
        denoiser = {} if self.denoiser.lower() == "none" else {"denoiser": self.denoiser}
        first, *others = self.method or ["partition"]
        if others and not more_parts:
            raise InputError(
                "--method was given several times; graphdecant evaluate compares methods"
            )
        parts = configured(self.settings, method=first, **denoiser, **more_parts)
        if others:
            parts["method"] = [parts["method"], *others]
        plain = {name: value for name, value in vars(self).items() if name != "settings"}
        return plain | {"denoiser": None} | parts


def _threshold_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Decision")


@dataclass(frozen=True)
class Threshold:
    threshold: Annotated[
        float | None, _threshold_option("P", "Predict the positive class from this probability.")
    ] = None
    precision: Annotated[
        float | None, _threshold_option("SHARE", "Or so as to keep this precision on validation.")
    ] = None
    recall: Annotated[
        float | None, _threshold_option("SHARE", "Or so as to reach this recall on validation.")
    ] = None
    share: Annotated[
        float | None, _threshold_option("SHARE", "Or for this share of the nodes.")
    ] = None
    positive: Annotated[
        str | None,
        _threshold_option("LABEL", "That class or tag. By default the rarer of two, or every tag."),
    ] = None

    def check(self) -> None:
        """Before any work is done."""
        from graphdecant.pipeline.decision import wanted_figure

        if self != Threshold():
            wanted_figure(**{k: value for k, value in vars(self).items() if k != "positive"})

    def applied(self, model: Any, graph: Any, **options: Any) -> Any:
        if self == Threshold():
            return model
        if graph is None and self.threshold is None:
            raise InputError("--precision, --recall and --share need a graph: give DATA")
        return model.with_threshold(graph, **vars(self), **options)


def configured(settings: list[str] | None, **names: str) -> dict[str, Any]:
    """The method, denoiser or model of each name, with its share of the --set options."""
    from graphdecant.condensers.base import Condenser
    from graphdecant.denoisers.base import Denoiser
    from graphdecant.models.base import Architecture

    chosen: dict[str, dict[str, Any]] = {part: {} for part in names}
    for key, text in assignments(settings or [], "--set", "PART.KEY=VALUE").items():
        part, _, setting = key.rpartition(".")
        if not part and len(names) == 1:
            [part] = names
        if part not in names:
            forms = " or ".join(f"{name}.{setting}" for name in names)
            raise InputError(f"--set has {key!r}; here it takes {forms}")
        chosen[part][setting.replace("-", "_")] = setting_value(text)
    families: dict[str, Any] = {"method": Condenser, "denoiser": Denoiser, "model": Architecture}
    return {part: families[part].resolve(name, chosen[part]) for part, name in names.items()}


def setting_value(text: str) -> Any:
    """A number, a boolean, None or a list if the text spells one; else the text."""
    try:
        return (
            float(text)
            if text.startswith(".")
            else json.loads(text.lower().replace("none", "null"))
        )
    except ValueError:
        return text
