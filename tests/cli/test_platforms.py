import os
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from graphdecant.cli import app


def test_any_text_can_be_printed_to_a_latin_pipe():
    program = "import graphdecant.cli as cli; cli.app = lambda **_: print('größe 年齢'); cli.main()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert printed.decode("cp1252").strip() == "größe \\u5e74\\u9f62"


def out_of_gpu_memory(*_, **__):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("fail", [out_of_gpu_memory, lambda *_, **__: torch.empty(1 << 60)])
def test_running_out_of_memory_is_one_line(fail, monkeypatch):
    monkeypatch.setattr("graphdecant.pipeline.condense.alternate", fail)
    outcome = CliRunner().invoke(app, ["demo"])
    assert outcome.exit_code == 1 and "ran out of memory" in outcome.output
