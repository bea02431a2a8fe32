import logging
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from graphdecant.synthetic import community_graph

# The test graphs are too small for threads to help.
torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public graphs beside the checkout. Tests that ask for it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is not here")
    return folder


@pytest.fixture(scope="session")
def small_graph():
    return community_graph(400, 1600, 16, 4)


@pytest.fixture(scope="session")
def dask_client():
    """A real cluster on this machine: two workers, each in a process of its own."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
