"""Denoisers with one setting, which validation chooses."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import scipy.sparse as sp
import torch

from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.preprocessing.task import Task
from graphdecant.progress import track
from graphdecant.teachers.linear import fit_probe


class Tuned(Denoiser):
    """Uses the field that `setting` names if it is given, and otherwise the best of `choices`."""

    setting: ClassVar[str]

    @abstractmethod
    def choices(self, task: Task) -> Sequence[Any]:
        """The values to try, in ascending order."""

    @abstractmethod
    def cleaner(
        self, graph: Graph, largest: Any, device: torch.device
    ) -> Callable[[Any], sp.csr_array]:
        """The cleaned adjacency for each value up to `largest`, with the costly part done once."""

    def warm_up(self, task: Task) -> State:
        value = getattr(self, self.setting)
        if value is None:
            choices = self.choices(task)
            cleaners = {
                graph: self.cleaner(graph, choices[-1], task.device)
                for graph in dict.fromkeys([task.graph, task.validation])
            }

            def score(choice: Any) -> float:
                clean = task.map_graphs(lambda g: g.derive(adjacency=cleaners[g](choice)))
                return fit_probe(clean).score

            value = max(track(choices, f"Choosing {self.setting}"), key=score)
        return {"summary": {self.setting: value}}

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        value = state["summary"][self.setting]
        return graph.derive(adjacency=self.cleaner(graph, value, device)(value))
