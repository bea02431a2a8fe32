"""Table VI: where the time of GCond with RobGC goes."""

import cProfile
import time

from benchmarks.robgc.cells import Cell, condensed, noisy_graph
from graphdecant.denoisers.robgc import RobGC
from graphdecant.denoisers.robgc.search import count_correct


def stage_seconds(dataset, seed):
    """Processor seconds of one scoring of a graph, one search, all denoising, and all the rest."""
    graph = noisy_graph(dataset, "random", 100, seed)
    condensed(graph, Cell(dataset, "random", 100, "random", "robgc"), seed)  # loads Numba's code
    with cProfile.Profile(time.process_time) as profile:
        _, total = condensed(graph, Cell(dataset, "random", 100, "gcond", "robgc"), seed)
    calls = {entry.code: entry for entry in profile.getstats()}
    scoring, search = calls[RobGC.edits.__code__], calls[count_correct.__code__]
    stages = (RobGC.warm_up, RobGC.update, RobGC.clean_task)
    denoising = sum(calls[stage.__code__].totaltime for stage in stages)
    return {
        "scoring": round(scoring.totaltime / scoring.callcount, 3),
        "search": round(search.totaltime / search.callcount, 3),
        "denoising": round(denoising, 3),
        "condensation": round(total - denoising, 3),
    }
