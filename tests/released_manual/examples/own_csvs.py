"""From two CSV files to predictions for next month's users.

python examples/own_csvs.py [FOLDER] writes sample tables there, then runs the whole job on them.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import polars as pl

import graphdecant as gd
from graphdecant.synthetic import community_graph


def write_samples(folder):
    """Two months of a generated network. Returns the segments that April's table leaves out."""
    graph, rng = community_graph(1500, 7000, 3, 3), np.random.default_rng(0)
    ids = np.char.zfill(graph.node_ids.astype(str), 6)
    topics = np.array(["deals coupons", "invoices freight", "papers lectures"])
    hobbies = rng.choice(["chess", "running", "films", "travel", "jazz"], (2, 1500))
    hints = np.where(rng.random(1500) < 0.4, graph.y, rng.integers(0, 3, 1500))
    users = pl.DataFrame(
        {
            "user_id": ids,
            "age": pl.Series((40 + 8 * graph.x[:, 0]).round()).scatter(range(0, 1500, 25), None),
            "spend": np.exp(5 + 2 * graph.x[:, 1]).round(2),
            "verified": graph.x[:, 2] > 0,
            "country": rng.choice(["BR", "DE", "IN"], 1500),
            "bio": "into " + topics[hints] + ", " + hobbies[0] + " and " + hobbies[1],
            "segment": np.array(["retail", "business", "academic"])[graph.y],
        }
    )
    follows = pl.DataFrame({"source": ids[graph.edge_index[0]], "target": ids[graph.edge_index[1]]})
    users.head(1200).write_csv(folder / "march_users.csv")
    follows.filter(graph.edge_index.max(0) < 1200).write_csv(folder / "march_follows.csv")
    users.select(reversed(users.columns[:-1])).write_csv(folder / "april_users.csv")
    follows.write_csv(folder / "april_follows.csv")
    return users["segment"].to_numpy()


def main(folder):
    folder.mkdir(exist_ok=True)
    segments = write_samples(folder)

    march = gd.read(
        nodes=folder / "march_users.csv",
        edges=folder / "march_follows.csv",
        id="user_id",
        label="segment",
    )
    result = gd.condense(march, size=30)
    gd.train(result, validation=march).save(folder / "model.decant")

    # April has 300 new users, its columns in another order, and no labels.
    model = gd.load(folder / "model.decant")
    april = gd.read(
        nodes=folder / "april_users.csv", edges=folder / "april_follows.csv", like=model
    )
    predicted = model.predict(april)
    pl.DataFrame({"user_id": april.node_ids, "prediction": predicted}).write_parquet(
        folder / "predictions.parquet"
    )
    accuracy = (predicted == segments)[1200:].mean()
    print(f"accuracy on April's new users: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "own_csvs_output"))
