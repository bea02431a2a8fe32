"""Where each public graph of the benchmarks comes from, and how it is built from those files."""

import io
import json
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.request import urlopen
from zipfile import ZipFile

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from scipy.io import loadmat
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch_geometric import datasets
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from benchmarks.protocol import DATA
from graphdecant.io.named import published_arrays

MASKS = ("train_mask", "val_mask", "test_mask")
GITHUB = "https://raw.githubusercontent.com"
# Repositories on GitHub, each at a fixed commit.
PLATONOV = "yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318"
MUSAE = "benedekrozemberczki/MUSAE/5f901232957b6c9985d750aac48cda39a4b24285"
HOUSING = "ageron/handson-ml2/aa555aa16b9d0af6c84e67c7757f3317d05acb12"
NIFTY = "chirag126/nifty/6c270c5ec736c5138d455609112cf6dfcc63dcca"
CARE = "YingtongDou/CARE-GNN/a64ff7523e187a24251f7ca88435d2c9d8f7dcd9"
BOND = "pygod-team/data/77976df4129f5f753907beea4945bd3e21d0251f"
COUNTIES = "000Justin000/gnn-residual-correlation/03608b39b0da2c64293ba685213585de4ff8291f"
MLGNC = "Tianqi-py/MLGNC/e7f609fbc226cff5d4ec2a8eed114a4c2177b51f"
METATTACK = "danielzuegner/gnn-meta-attack/982d900d05f19f0bd061b8d4988310bd7baa5f91"
PRO_GNN = "ChandlerBang/Pro-GNN/90e11956bf8145dc2ff441fc9923bc95b535f289"


def download(repository, path):
    """A file in memory; of a zip file, the member that it is named after."""
    with urlopen(f"{GITHUB}/{repository}/{path}", timeout=60) as response:
        file = io.BytesIO(response.read())
    if not path.endswith(".zip"):
        return file
    archive, stem = ZipFile(file), path.rpartition("/")[2].removesuffix(".zip")
    member = next(n for n in archive.namelist() if n.rpartition("/")[2].startswith(stem))
    return io.BytesIO(archive.read(member))


def random_split(count):
    """60, 20 and 20%, for graphs that were published without a split."""
    part = np.digitize(np.random.default_rng(0).random(count), [0.6, 0.8])
    return {mask: part == k for k, mask in enumerate(MASKS)}


def split_of(count, parts):
    return {m: np.isin(np.arange(count), nodes) for m, nodes in zip(MASKS, parts, strict=True)}


def pyg(family, *name):
    data = getattr(datasets, family)(str(DATA / "pyg" / family), *name)[0]
    arrays = published_arrays(data, padded=family == "Planetoid")
    return {key: arrays[key] for key in ("edge_index", "x", "y", *MASKS) if key in arrays}


def platonov(name, sparse=False):
    file = np.load(download(PLATONOV, f"data/{name}.npz"))
    x = sp.csr_array(file["node_features"]) if sparse else file["node_features"]
    masks = {mask: file[f"{mask}s"].T for mask in MASKS}
    return {"edge_index": file["edges"].T, "x": x, "y": file["node_labels"], **masks}


def github():
    """PyG has this graph with other features."""
    words = json.load(download(MUSAE, "input/features/git.json"))
    pairs = np.array([(int(node), word) for node, own in words.items() for word in set(own)])
    return {
        "edge_index": pl.read_csv(download(MUSAE, "input/edges/git_edges.csv")).to_numpy().T,
        "x": sp.csr_array((np.ones(len(pairs)), tuple(pairs.T))),
        "y": pl.read_csv(download(MUSAE, "input/target/git_target.csv"))["ml_target"].to_numpy(),
    }


def house(classes):
    """California's districts, each joined to the five nearest; prices in $100,000."""
    table = pl.read_csv(download(HOUSING, "datasets/housing/housing.csv"))
    totals = pl.col("total_rooms", "total_bedrooms") / pl.col("households")
    occupancy = (pl.col("population") / pl.col("households")).alias("occupancy")
    x = table.select("median_income", "housing_median_age", totals, "population", occupancy)
    places = table["latitude", "longitude"].to_numpy()
    nearest = KDTree(places, leafsize=16).query(places, 6)[1]  # the leaves decide the many ties
    nearest = [[other for other in row if other != own][:5] for own, row in enumerate(nearest)]
    price = table["median_house_value"].to_numpy() / 1e5
    return {
        "edge_index": np.stack([np.repeat(np.arange(len(price)), 5), np.ravel(nearest)]),
        "x": x.fill_null(pl.median("total_bedrooms")).to_numpy(),
        "y": np.digitize(price, [1, 1.5, 2, 2.5]) if classes else price,
        **random_split(len(price)),
    }


def credit():
    """With its authors' split: 3,000 training nodes of each class, and a quarter to score."""
    table = pl.read_csv(download(NIFTY, "dataset/credit/credit.csv"))
    y = table["NoDefaultNextMonth"].to_numpy().astype(int)
    rng, parts = random.Random(20), ([], [], [])
    for label in (0, 1):
        nodes = np.flatnonzero(y == label).tolist()
        rng.shuffle(nodes)
        first, val, test = np.split(nodes, [len(nodes) // 2, 3 * len(nodes) // 4])
        for part, own in zip(parts, (first[:3000], val, test), strict=True):
            part.extend(own)
    edges = np.loadtxt(download(NIFTY, "dataset/credit/credit_edges.txt.zip")).astype(int)
    x = table.drop("NoDefaultNextMonth", "Single").to_numpy()
    return {"edge_index": edges.T, "x": x, "y": y, **split_of(len(y), parts)}


def amazon_fraud():
    """Users who reviewed the same product, without those who have no such neighbour."""
    file = loadmat(download(CARE, "data/Amazon.zip"))
    adjacency = sp.csr_array(file["net_upu"])
    kept = np.flatnonzero(np.diff(adjacency.indptr))
    return {
        "edge_index": np.stack(adjacency[kept][:, kept].nonzero()),
        "x": file["features"].toarray()[kept],
        "y": file["label"].ravel()[kept].astype(int),
        **random_split(len(kept)),
    }


def torch_file(file):
    """Only tensors, arrays and PyG's containers are unpickled."""
    allowed = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, np.ndarray, np.dtype]
    allowed += [(np._core.multiarray._reconstruct, "numpy.core.multiarray._reconstruct")]
    with torch.serialization.safe_globals([*allowed, np.dtypes.Int64DType]):
        return torch.load(file, weights_only=True)


def reddit_anomaly():
    data = torch_file(download(BOND, "reddit.pt.zip"))
    arrays = {"edge_index": data.edge_index.numpy(), "x": data.x.numpy()}
    return arrays | {"y": data.y.long().numpy(), **random_split(data.num_nodes)}


def county_election():
    """The margin of the 2016 vote. A missing figure is the mean of the others."""
    lines = download(COUNTIES, "datasets/election/adjacency.txt").read().splitlines()
    pairs = []
    for cells in (line.split(b"\t") for line in lines):
        pairs.append((int(cells[1]) if cells[1] else pairs[-1][0], int(cells[3])))
    counties, ends = np.unique(pairs, return_inverse=True)

    def columns(name, *names):
        table = pl.read_csv(download(COUNTIES, f"datasets/election/{name}.csv"), infer_schema=False)
        numbers = pl.col(names).str.replace_all(",", "").cast(float)
        table = table.select(numbers, county=pl.first().cast(int))
        table = pl.DataFrame({"county": counties}).join(table, "county", "left").sort("county")
        return table.drop("county").fill_null(strategy="mean").to_numpy()

    democrats, republicans = columns("election", "dem_2016", "gop_2016").T
    x = np.c_[
        columns("income", "MedianIncome2016"),
        columns("population", "R_NET_MIG_2016", "R_birth_2016", "R_death_2016"),
        columns("education", "BachelorRate2016"),
        columns("unemployment", "Unemployment_rate_2016"),
    ]
    y = (republicans - democrats) / (republicans + democrats)
    return {"edge_index": ends.T, "x": x, "y": y, **random_split(len(y))}


def proteins(folder, edges, split, header=0):
    def table(name, **options):
        return np.loadtxt(download(MLGNC, f"data/{folder}/{name}.csv"), delimiter=",", **options)

    y, parts = table("labels").astype(np.int8), torch_file(download(MLGNC, f"data/{split}"))
    return {
        "edge_index": table(edges, skiprows=header, usecols=(0, 1)).astype(int).T,
        "x": table("features"),
        "y": y,
        **split_of(len(y), [parts[mask] for mask in MASKS]),
    }


def largest_component(name):
    file = np.load(download(METATTACK, f"data/{name}.npz"))
    adjacency, x = (
        sp.csr_array(
            tuple(file[f"{m}_{p}"] for p in ("data", "indices", "indptr")), file[f"{m}_shape"]
        )
        for m in ("adj", "attr")
    )
    component = connected_components(adjacency, directed=False)[1]
    kept = np.flatnonzero(component == np.bincount(component).argmax())
    parts = json.load(download(PRO_GNN, f"splits/{name}_prognn_splits.json"))
    return {
        "edge_index": np.stack(adjacency[kept][:, kept].nonzero()),
        "x": x[kept],
        "y": file["labels"][kept],
        **split_of(len(kept), [parts[f"idx_{part}"] for part in ("train", "val", "test")]),
    }


def metattack(name):
    adjacency = sp.load_npz(download(PRO_GNN, f"meta/{name}_meta_adj_0.25.npz"))
    return {"edge_index": np.stack(adjacency.nonzero())}


class Source(NamedTuple):
    authors: str
    build: Callable[[], dict]


PLANETOID, SHCHUR = "split by Yang et al. 2016", "Shchur et al. 2018"
GEOM_GCN, WIKIPEDIA = "splits by Pei et al. 2020", "Rozemberczki et al. 2021"
SOURCES = {
    "cora": Source(f"Sen et al. 2008, {PLANETOID}", partial(pyg, "Planetoid", "Cora")),
    "citeseer": Source(f"Sen et al. 2008, {PLANETOID}", partial(pyg, "Planetoid", "CiteSeer")),
    "pubmed": Source(f"Namata et al. 2012, {PLANETOID}", partial(pyg, "Planetoid", "PubMed")),
    **{
        f"amazon_{name}": Source(f"McAuley et al. 2015, {SHCHUR}", partial(pyg, "Amazon", name))
        for name in ("photo", "computers")
    },
    "coauthor_physics": Source(SHCHUR, partial(pyg, "Coauthor", "physics")),
    "github": Source(WIKIPEDIA, github),
    **{
        name: Source(f"{WIKIPEDIA}, {GEOM_GCN}", partial(pyg, "WikipediaNetwork", name))
        for name in ("chameleon", "squirrel")
    },
    "actor": Source(f"Tang et al. 2009, {GEOM_GCN}", partial(pyg, "Actor")),
    "texas": Source(f"CMU WebKB, {GEOM_GCN}", partial(pyg, "WebKB", "texas")),
    "fb100_amherst41": Source(
        "Traud et al. 2012, Lim et al. 2021", partial(pyg, "LINKXDataset", "amherst41")
    ),
    **{
        name: Source("Platonov et al. 2023", partial(platonov, name, sparse="filtered" in name))
        for name in ("minesweeper", "tolokers", "chameleon_filtered", "squirrel_filtered")
    },
    "house_class": Source("Pace and Barry 1997", partial(house, classes=True)),
    "house_reg": Source("Pace and Barry 1997", partial(house, classes=False)),
    "credit": Source("Agarwal et al. 2021", credit),
    "amazon_fraud": Source("Dou et al. 2020", amazon_fraud),
    "reddit_anomaly": Source("Liu et al. 2022", reddit_anomaly),
    "county_election_reg": Source("Jia and Benson 2020", county_election),
    "humloc_multi": Source(
        "Zhao et al. 2023", partial(proteins, "HumanGo", "edge_list", "HumanGo/split.pt", header=1)
    ),
    "pcg_multi": Source(
        "Zhao et al. 2023",
        partial(
            proteins,
            "pcg_removed_isolated_nodes",
            "edges_undir",
            "pcg_removed_isolated_nodes_0.6/split_0.pt",
        ),
    ),
    **{
        f"attacked/{name}_{form}": Source(
            "Zügner and Günnemann 2019, Jin et al. 2020", partial(build, name)
        )
        for name in ("cora", "citeseer")
        for form, build in (("lcc", largest_component), ("meta_0.25", metattack))
    },
}
