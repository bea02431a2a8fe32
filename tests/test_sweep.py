import graphdecant as gd
from benchmarks import sweep
from graphdecant.cli import app


def test_every_public_name_and_command_has_a_row():
    rows = [*sweep.ROWS, *sweep.SINGLE_ROWS]
    subjects = {row.replace(".", " ").split()[0] for row in rows}
    assert set(gd.__all__) - subjects == {"InputError"}
    commands = {f"$ {command.callback.__name__}" for command in app.registered_commands}
    assert commands == {row for row in rows if row.startswith("$")}
