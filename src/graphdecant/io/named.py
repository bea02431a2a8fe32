"""Standard data sets by name, each downloaded once."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlretrieve

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data import layout
from graphdecant.data.checks import to_array
from graphdecant.io.arrays import Arrays

DATA_SETS: dict[str, tuple[str, str | None]] = {
    **{name.lower(): ("Planetoid", name) for name in ("Cora", "CiteSeer", "PubMed")},
    **{f"amazon-{name}": ("Amazon", name) for name in ("photo", "computers")},
    **{f"coauthor-{name}": ("Coauthor", name) for name in ("cs", "physics")},
    **{name: ("WebKB", name) for name in ("cornell", "texas", "wisconsin")},
    **{name: ("WikipediaNetwork", name) for name in ("chameleon", "squirrel")},
    **{
        name: ("HeterophilousGraphDataset", name)
        for name in ("roman-empire", "amazon-ratings", "minesweeper", "tolokers", "questions")
    },
    **{f"ogbn-{name}": ("OGB", name) for name in ("arxiv", "products")},
    **{name.lower(): (name, None) for name in ("Actor", "Flickr", "GitHub", "Reddit", "Reddit2")},
}
"""Each name's class in `torch_geometric.datasets`, and the name that the class takes."""
OGB_ARCHIVES = "https://snap.stanford.edu/ogb/data/nodeproppred"


def data_set_name(text: str) -> str | None:
    name = text.lower().replace("_", "-")
    return name if name in DATA_SETS else None


def data_set(name: str, cache: str | os.PathLike[str] | None) -> Arrays | Path:
    """Its arrays, or the folder in which an OGB data set lies."""
    from torch_geometric import datasets

    family, member = DATA_SETS[name]
    folder = cache or os.environ.get("GRAPHDECANT_CACHE") or "~/.cache/graphdecant"
    root = Path(folder).expanduser() / family
    try:
        if family == "OGB":
            return _ogb_folder(root / str(member))
        data = getattr(datasets, family)(str(root), *filter(None, [member]))[0]
    except Exception as error:  # urllib, aiohttp and fsspec each raise their own
        raise InputError(
            f"could not download or open {name} in {root} ({type(error).__name__}); without a "
            "network, copy that folder from a machine that has read it"
        ) from error
    return published_arrays(data, padded=family == "Planetoid")


def _ogb_folder(folder: Path) -> Path:
    """Unpacked beside its place and then moved, so that a broken download leaves nothing."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as partial:
            archive = urlretrieve(f"{OGB_ARCHIVES}/{folder.name}.zip", Path(partial, "data.zip"))[0]
            shutil.unpack_archive(archive, partial)
            Path(partial, folder.name).rename(folder)
    return folder


def pyg_arrays(data: Any) -> dict[str, Any]:
    if not hasattr(data, "edge_index") or hasattr(data, "node_types"):
        raise InputError(f"data must be a PyG Data with one node type; got {type(data).__name__}")
    fields = {name: value for name, value in data.to_dict().items() if hasattr(value, "shape")}
    fields |= {layout.KEY: data[layout.KEY]} if layout.KEY in data else {}
    if "adj_t" in fields:
        fields["adjacency"] = to_array(fields.pop("adj_t"), "adj_t").T
    arrays = {name: to_array(value, name) for name, value in fields.items()}
    return arrays | {"num_nodes": data.num_nodes}


def published_arrays(data: Any, padded: bool) -> Arrays:
    """PyG's arrays, with bags of words made sparse.

    PyG fills gaps in Citeseer's numbering with blank nodes of class 0; `padded` unlabels them.
    """
    arrays = pyg_arrays(data)
    x = arrays["x"]
    if isinstance(x, np.ndarray) and np.count_nonzero(x) < x.size / 4:
        arrays["x"] = x = sp.csr_array(x)
        if padded:
            arrays["y"] = np.where(np.diff(x.indptr) > 0, arrays["y"], -1)
    return arrays
