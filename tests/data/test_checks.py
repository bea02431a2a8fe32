import re

import numpy as np
import pytest
import scipy.sparse as sp

from graphdecant import Graph, InputError
from graphdecant.data.checks import split_column

GOOD = {"edge_index": [[0, 1, 2], [1, 2, 3]], "x": np.ones((4, 2)), "y": [0, 1, 0, 1]}


def spoiled(value):
    x = np.ones((4, 2))
    x[2, 1] = x[3, 0] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": [[0, 1, 9], [1, 4, 3]]}, "edge_index has node 4 in edge 1, out of range"),
        ({"edge_index": [[0, -2], [1, 2]]}, "edge_index has node -2 in edge 1"),
        ({"edge_index": [[0, 1], [1, 2], [2, 3]]}, "edge_index must have shape 2 × edges"),
        ({"edge_index": [[0, 1], [1]]}, "edge_index is not a rectangular array"),
        ({"edge_index": [[0, 1.5], [1, 2]]}, "edge_index has 1.5 at position 1"),
        ({"edge_index": [[0, np.nan], [1, 2]]}, "edge_index has NaN at position 1"),
        ({"edge_index": [["a"], ["b"]]}, "edge_index must hold integers; got 'a'"),
        ({"edge_index": sp.eye_array(3)}, "edge_index is a (3, 3) matrix, but x has 4 rows"),
        ({"edge_index": sp.eye_array(4), "edge_weight": [1]}, "edge_weight cannot go with"),
        ({"edge_index": -sp.eye_array(4, k=1)}, "edge_weight has -1 at edge 0"),
        ({"edge_weight": [1, 1]}, "edge_weight has 2 values, but there are 3 edges"),
        ({"edge_weight": [1, -0.5, -1]}, "edge_weight has -0.5 at edge 1"),
        ({"edge_weight": [1, 1, np.nan]}, "edge_weight has NaN at edge 2"),
        ({"edge_weight": [np.inf, 1, 1]}, "edge_weight has inf at edge 0"),
        ({"x": None}, "x is missing"),
        ({"x": np.ones(4)}, "x must be nodes × features"),
        ({"x": np.ones((4, 0))}, "x must be nodes × features"),
        ({"x": [["a"]] * 4}, "x must hold real numbers"),
        ({"x": np.ones((4, 2), complex)}, "x must hold real numbers"),
        ({"x": spoiled(np.nan)}, "x has NaN at row 2, column 1"),
        ({"x": sp.csr_array(spoiled(np.nan))}, "x has NaN at row 2, column 1"),
        ({"x": spoiled(-np.inf)}, "x has -inf (as float32) at row 2, column 1"),
        ({"x": spoiled(1e300)}, "x has inf (as float32) at row 2, column 1"),
        ({"y": [0, 1, 0]}, "y has 3 values, but there are 4 nodes"),
        ({"y": np.eye(3)}, "y must have one value for each node"),
        ({"y": [0, -3, 0, -2]}, "y has -3 at node 1"),
        ({"y": [0, 1, 0.5, 1], "task": "classification"}, "y has 0.5 at position 2"),
        ({"class_names": ["only"]}, "y has 1 at node 1; expected 0 to 0"),
        ({"train_mask": [True]}, "train_mask has 1 values, but there are 4 nodes"),
        ({"val_mask": [0, 1, 2, 3]}, "val_mask has 2 at node 2"),
        (
            {"train_mask": [0, 1, 1, 0], "test_mask": [0, 1, 1, 1]},
            "train_mask and test_mask overlap at node 1 (2 in all)",
        ),
        ({"val_mask": [1, 0, 0, 0], "test_mask": [1] * 4}, "val_mask and test_mask overlap"),
        ({"node_ids": list("abca")}, "node_ids has 'a' twice"),
        ({"node_ids": ["a", None, "b", "c"]}, "node_ids has no value at node 1"),
        ({"class_names": ["a", "a"]}, "class_names has 'a' twice"),
        ({"node_ids": [1, 2]}, "node_ids has 2 values, but there are 4 nodes"),
    ],
)
def test_bad_input_is_named_in_one_line(change, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        Graph(**GOOD | change)
    assert "\n" not in str(caught.value)


def test_split_column_picks_one_of_several_splits():
    masks = np.eye(3, 2, dtype=bool)
    assert split_column(masks, "val_mask", 1).tolist() == [False, True, False]
    assert split_column(masks[:, 0], "val_mask", 0).tolist() == [True, False, False]
    with pytest.raises(InputError, match="split is 2, but val_mask has splits 0 to 1"):
        split_column(masks, "val_mask", 2)
