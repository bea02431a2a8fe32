"""Validation accuracy of the forms on which ELU-GCN's slides, code and algebra disagree.

python -m benchmarks.elu_forms [GRAPH ...]. Each form changes one thing in the default model.
"""

import sys

import torch
from torch.nn.functional import normalize, softplus

import graphdecant as gd
from benchmarks.elu import CITATIONS, RUNS, slides_graph
from benchmarks.records import Records, markdown
from graphdecant._ops.sparse import operand, propagator
from graphdecant.elu.loss import mean_entropy, pair_contrast
from graphdecant.elu.model import EluGCN, project
from graphdecant.models.layers import dropout
from graphdecant.models.mlp import MLP


class TeacherAlone(EluGCN):
    """The MLP pre-trains without the graph, and the guess is Â² H."""

    def teacher(self):
        return MLP(patience=50)

    def guess(self, weights, graph, device):
        step = propagator(graph.adjacency)
        return (step @ (step @ self.probabilities(weights, graph, device))).argmax(1)


class GivenSecondHop(EluGCN):
    """The ELU branch's second layer propagates over Â."""

    def first_hop(self, weights, graph, groups):
        return lambda: (weights["group_features"].detach() @ weights["first"]).index_select(
            0, groups
        )

    def elu_branch(self, weights, graph, groups):
        step, first_hop = propagator(graph.adjacency), self.first_hop(weights, graph, groups)

        def run(noise):
            hidden = dropout((first_hop() + weights["first_bias"]).relu(), self.dropout, noise)
            return step @ (hidden @ weights["second"]) + weights["second_bias"]

        return run


class OlderRevision(GivenSecondHop):
    """S = H Bᵀ with B = (H Hᵀ + βI)⁻¹ Q, after 200 steps Q ← H Qᵀ B. It stays in its factors."""

    def initial(self, lesson, rng):
        start = super().initial(lesson, rng)
        weights = {name: torch.tensor(value) for name, value in start.items()}
        h = self.probabilities(weights, lesson.graph, lesson.device)
        groups = torch.tensor(self.learn_graph(weights, lesson.graph, lesson.device).groups)
        eye = torch.eye(lesson.num_classes)
        first = q = torch.cat([eye, eye, 0 * eye[:1]])[groups]
        inverse = torch.linalg.inv(h.T @ h + self.ridge * eye)

        def solved(q):
            return (q - h @ (inverse @ (h.T @ q))) / self.ridge

        for _ in range(200):
            q = (q * (q.abs() >= 0.2)).clamp(0, 1)
            q = normalize(0.7 * h @ (q.T @ solved(q)) + 0.3 * q)
            q = torch.where(first.any(1, keepdim=True), first, q)
        return start | {"group_features": (operand(lesson.graph.x).T @ solved(q)).T.numpy()}

    def first_hop(self, weights, graph, groups):
        h = self.probabilities(weights, graph, groups.device)
        return lambda: h @ (weights["group_features"].detach() @ weights["first"])


class CodeSign(EluGCN):
    """The pair term parts the branches on the ELU set and aligns them outside it."""

    def contrastive_loss(self, weights, first, second, logits, elu):
        first, second = (normalize(project(weights, branch)) for branch in (first, second))
        distances = (first - second).square().sum(1)
        gap = distances[~elu].mean() - distances[elu].mean()
        return softplus(gap / self.temperature) + mean_entropy(logits)


class Uniformity(EluGCN):
    """A term that decorrelates the projections stands in for the entropy."""

    def contrastive_loss(self, weights, first, second, logits, elu):
        heads = project(weights, first), project(weights, second)
        spread = sum(normalize(head.T @ head).flatten().logsumexp(0) for head in heads)
        return pair_contrast(*heads, elu, self.temperature) + 0.1 * spread


class EntropyAlone(EluGCN):
    def contrastive_loss(self, weights, first, second, logits, elu):
        return mean_entropy(logits)


FORMS = {
    "default": EluGCN(),
    "MLP pre-trained without the graph": TeacherAlone(),
    "200 rounds of the iteration": EluGCN(rounds=200),
    "no sparsification": EluGCN(keep=1.0),
    "second hop over Â": GivenSecondHop(),
    "older revision's graph and second hop": OlderRevision(),
    "pair term with the code's sign": CodeSign(),
    "uniformity for entropy": Uniformity(),
    "no pair term": EntropyAlone(),
    "entropy alone, no ELU branch": EntropyAlone(fusion=0.0),
}
ON_PUBMED = ("default", "MLP pre-trained without the graph")  # where runs are slow


def main(names):
    records = Records("elu_forms")

    def cell(form, name):
        for run in range(RUNS if name != "pubmed" or form in ON_PUBMED else 0):

            def compute(run=run):
                model = gd.train(slides_graph(name, run), FORMS[form], seed=run)
                return {"validation": round(100 * model.info["validation"]["score"], 2)}

            records.measure({"graph": name, "form": form, "run": run}, compute)
        return records.spread("validation", graph=name, form=form)

    print(markdown(["form", *names], [[f, *(cell(f, name) for name in names)] for f in FORMS]))


if __name__ == "__main__":
    main(sys.argv[1:] or CITATIONS)
