"""Validation accuracy of the forms on which ELU-GCN's formulas, code and algebra disagree.

python -m benchmarks.elu_forms [GRAPH ...] [--report]

Each form changes one thing in the default model.
"""

import argparse

import torch
from torch.nn.functional import normalize, softplus

import graphdecant as gd
from benchmarks.elu import CITATIONS, RUNS, few_label_graph
from benchmarks.records import add_report_option, markdown
from graphdecant._ops.sparse import as_matrix, gcn_adjacency
from graphdecant.elu.loss import mean_entropy, pair_contrast
from graphdecant.elu.model import EluGCN, EluGCNNetwork
from graphdecant.models.layers import dropout
from graphdecant.models.mlp import MLP


class GuessFromSmoothed(EluGCNNetwork):
    def guess(self, graph, device):
        step = gcn_adjacency(graph.adjacency)
        return (step @ (step @ self.probabilities(graph, device))).argmax(1)


class TeacherAlone(EluGCN):
    """The MLP pre-trains without the graph, and the guess is Â² H."""

    network = GuessFromSmoothed

    def teacher(self):
        return MLP(patience=50)


class GivenSecondHop(EluGCNNetwork):
    """The ELU branch's second layer propagates over Â. It serves its training graph only."""

    def setup(self, data):
        super().setup(data)
        self.step = gcn_adjacency(data.graph.adjacency)
        self.guessed = self.guess(data.graph, data.device)

    def first_hop(self, groups):
        return (self.group_features @ self.lin1.weight).index_select(0, groups)

    def elu_branch(self, batch, rng):
        groups = self.guessed if rng is None else batch.groups
        hidden = dropout((self.first_hop(groups) + self.lin1.bias).relu(), self.config.dropout, rng)
        logits = self.step @ (hidden @ self.lin2.weight) + self.lin2.bias
        return logits[batch.plain.field.levels[-1]]


class OlderRevision(GivenSecondHop):
    """S = H Bᵀ with B = (H Hᵀ + βI)⁻¹ Q, after 200 steps Q ← H Qᵀ B. It stays in its factors."""

    def setup(self, data):
        super().setup(data)
        self.h = h = self.probabilities(data.graph, data.device)
        groups = torch.tensor(self.groups(data.graph, data.device))
        eye = torch.eye(self.out_channels)
        first = q = torch.cat([eye, eye, 0 * eye[:1]])[groups]
        inverse = torch.linalg.inv(h.T @ h + self.config.ridge * eye)

        def solved(q):
            return (q - h @ (inverse @ (h.T @ q))) / self.config.ridge

        for _ in range(200):
            q = (q * (q.abs() >= 0.2)).clamp(0, 1)
            q = normalize(0.7 * h @ (q.T @ solved(q)) + 0.3 * q)
            q = torch.where(first.any(1, keepdim=True), first, q)
        self.group_features = (as_matrix(data.graph.x).T @ solved(q)).T

    def first_hop(self, groups):
        return self.h @ (self.group_features @ self.lin1.weight)


class CodeSign(EluGCNNetwork):
    """The pair term parts the branches on the ELU set and aligns them outside it."""

    def contrastive_loss(self, first, second, logits, elu):
        first, second = (normalize(self.project(branch)) for branch in (first, second))
        distances = (first - second).square().sum(1)
        gap = distances[~elu].mean() - distances[elu].mean()
        return softplus(gap / self.config.temperature) + mean_entropy(logits)


class Uniformity(EluGCNNetwork):
    """A term that decorrelates the projections stands in for the entropy."""

    def contrastive_loss(self, first, second, logits, elu):
        heads = self.project(first), self.project(second)
        spread = sum(normalize(head.T @ head).flatten().logsumexp(0) for head in heads)
        return pair_contrast(*heads, elu, self.config.temperature) + 0.1 * spread


class EntropyAlone(EluGCNNetwork):
    def contrastive_loss(self, first, second, logits, elu):
        return mean_entropy(logits)


def built_on(network, **settings):
    return type(network.__name__, (EluGCN,), {"network": network})(**settings)


FORMS = {
    "default": EluGCN(),
    "MLP pre-trained without the graph": TeacherAlone(),
    "200 rounds of the iteration": EluGCN(rounds=200),
    "no sparsification": EluGCN(keep=1.0),
    "second hop over Â": built_on(GivenSecondHop),
    "older revision's graph and second hop": built_on(OlderRevision),
    "pair term with the code's sign": built_on(CodeSign),
    "uniformity for entropy": built_on(Uniformity),
    "no pair term": built_on(EntropyAlone),
    "entropy alone, no ELU branch": built_on(EntropyAlone, fusion=0.0),
}
ON_PUBMED = ("default", "MLP pre-trained without the graph")  # where runs are slow


def main(names, records):
    def cell(form, name):
        for run in range(RUNS if name != "pubmed" or form in ON_PUBMED else 0):

            def compute(run=run):
                model = gd.train(few_label_graph(name, run), FORMS[form], seed=run)
                return {"validation": round(100 * model.info["validation"]["score"], 2)}

            records.measure({"graph": name, "form": form, "run": run}, compute)
        return records.spread("validation", graph=name, form=form)

    print(markdown(["form", *names], [[f, *(cell(f, name) for name in names)] for f in FORMS]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=CITATIONS)
    add_report_option(parser)
    options = parser.parse_args()
    main(options.graphs, options.records("elu_forms"))
