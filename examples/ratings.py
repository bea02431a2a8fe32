"""Find fraudsters from signed, timed ratings, with few labels and no node table.

python examples/ratings.py [FOLDER] writes sample files there, then runs the whole job on them. They
have the layout of the Bitcoin Alpha ratings (Kumar et al. 2018), with no headers: one file has a
rater, a ratee, a rating from -10 to 10 and epoch seconds; the other an account and 1 or -1.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import polars as pl

import graphdecant as gd

ACCOUNTS, RATINGS, LABELS = 2000, 24_000, 400
START, YEAR = 1_577_836_800, 365 * 86_400  # from 2020


def write_samples(folder):
    """Fraudsters rate like anyone else, but are rated down. Only sign and direction show it."""
    rng = np.random.default_rng(0)
    is_fraud = rng.random(ACCOUNTS) < 0.25
    joined = START + 3 * YEAR * rng.random(ACCOUNTS)
    rater = rng.integers(0, ACCOUNTS, RATINGS)
    by_age = np.argsort(joined)  # accounts deal with those that joined at about the same time
    ratee = by_age[(np.argsort(by_age)[rater] + rng.integers(-200, 200, RATINGS)) % ACCOUNTS]
    is_negative = rng.random(RATINGS) < np.where(is_fraud[ratee], 0.5, 0.08)
    rating = rng.integers(1, 11, RATINGS) * np.where(is_negative, -1, 1)
    time = np.maximum(joined[rater], joined[ratee]) + rng.exponential(YEAR / 50, RATINGS)
    known = rng.choice(ACCOUNTS, LABELS, replace=False)
    for name, columns in {
        "ratings": [rater, ratee, rating, time.round()],
        "known": [known, np.where(is_fraud[known], -1, 1)],
    }.items():
        pl.DataFrame(columns).write_csv(folder / f"{name}.csv", include_header=False)


def main(folder):
    folder.mkdir(exist_ok=True)
    write_samples(folder)

    # Columns go by position. Negative ratings become a relation of their own, and an account's
    # time is that of its first rating. Training sees no rating from July 2021 on.
    graph = gd.read(
        nodes=folder / "known.csv",
        edges=folder / "ratings.csv",
        label=1,
        weight=2,
        edge_time=3,
        directed=True,
        val_from="2021-07-01",
        test_from="2022-03-01",
    )
    model = gd.train(graph)
    predicted = model.predict(graph)
    pl.DataFrame({"account": graph.node_ids, "prediction": predicted}).write_csv(
        folder / "predictions.csv"
    )
    accuracy = (predicted == graph.classes()[graph.y])[graph.test_mask].mean()
    print(f"accuracy on the accounts that joined from March 2022: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "ratings_output"))
