import gc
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


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the imports made


@pytest.fixture(scope="module")
def brief_fits():
    """The same code with fewer steps, for modules that do not test accuracy."""
    steps = {
        "teachers.mlp.MAX_STEPS": 80,
        "teachers.students.TRIAL_STEPS": 15,
        "models.auto.perceptron.MAX_STEPS": 80,
        "models.auto.architecture.NETWORK_EPOCHS": 40,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, count in steps.items():
            patch.setattr(f"graphdecant.{name}", count)
        yield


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
    unwatched = {  # or the idle cluster takes a tenth of a core from all later tests
        "worker.profile.enabled": False,
        "admin.tick.interval": "1s",
        "admin.system-monitor.interval": "10s",
        "admin.system-monitor.gil.enabled": False,
    }
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        pytest.importorskip("dask").config.set(
            {f"distributed.{k}": v for k, v in unwatched.items()}
        ),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
