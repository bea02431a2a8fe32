"""Measured cells, one JSON line each, so that a benchmark resumes where it stopped.

A cell is kept with a digest of the code that measured it. Other code measures it anew.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

import graphdecant

BENCHMARKS = Path(__file__).resolve().parent
RESULTS = BENCHMARKS / "results"


def code_digest():
    """Of the package's source, and of those benchmark modules that are loaded."""
    loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
    own = {Path(file).resolve() for file in loaded if file}
    files = sorted(file for file in own if file.is_relative_to(BENCHMARKS))
    files += sorted(Path(graphdecant.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Records:
    def __init__(self, name, folder=RESULTS):
        self.path = Path(folder) / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows, self.code = [json.loads(line) for line in lines], code_digest()

    def find(self, **key):
        """The stored rows that match, whichever code measured them."""
        return [row for row in self.rows if key.items() <= row.items()]

    def latest(self, **key):
        """The matching rows that this code measured or, if there are none, the stored ones."""
        return self.find(**key, code=self.code) or self.find(**key)

    def measure(self, key, compute, reuse=False):
        """The row for `key`: the stored one if this code measured it, else `key | compute()`.

        With `reuse`, a row from any code will do. That suits a rival which this package never runs.
        """
        if not (self.find(**key) if reuse else self.find(**key, code=self.code)):
            row = key | compute() | {"code": self.code}
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            # Another process may have added rows meanwhile.
            stored = map(json.loads, self.path.read_text().splitlines())
            self.rows = [old for old in stored if not key.items() <= old.items()] + [row]
            written = self.path.with_suffix(".partial")
            written.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
            written.replace(self.path)
        return self.find(**key)[0]

    def spread(self, field, **key):
        """Mean ± standard deviation of `field` over the rows that match `key`; of one, itself."""
        current = self.find(**key, code=self.code)
        if not (values := [row[field] for row in self.latest(**key)]):
            return "not run"
        deviation = f" ± {np.std(values):.1f}" if len(values) > 1 else ""
        return f"{np.mean(values):.1f}{deviation}" + ("" if current else " (stored)")


class StoredRecords(Records):
    """Gives the stored rows, whichever code measured them, and measures none."""

    def measure(self, key, compute, reuse=False):
        if not (rows := self.latest(**key)):
            raise SystemExit(f"{self.path} has no row for {key}; run without --report")
        return rows[0]


def add_report_option(parser):
    """Sets `records` to the class to open the rows with."""
    parser.add_argument(
        "--report",
        dest="records",
        action="store_const",
        const=StoredRecords,
        default=Records,
        help="print the stored cells and measure none",
    )


def add_reuse_option(parser):
    parser.add_argument(
        "--reuse-references",
        action="store_true",
        help="take the rivals' whole-graph rows as stored, whichever code measured them",
    )


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
