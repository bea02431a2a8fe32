"""Measured cells, one JSON line each, so that a benchmark resumes where it stopped."""

import json
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results"


class Records:
    def __init__(self, name, folder=RESULTS):
        self.path = Path(folder) / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows = [json.loads(line) for line in lines]

    def find(self, **key):
        return [row for row in self.rows if key.items() <= row.items()]

    def measure(self, key, compute):
        """The row for `key`, from the file if it is there, else `key | compute()`."""
        if not self.find(**key):
            self.rows.append(key | compute())
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as file:
                print(json.dumps(self.rows[-1]), file=file)
        return self.find(**key)[0]

    def spread(self, field, **key):
        """Mean ± standard deviation of `field` over the rows that match `key`."""
        values = [row[field] for row in self.find(**key)]
        return f"{np.mean(values):.1f} ± {np.std(values):.1f}" if values else "not run"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
