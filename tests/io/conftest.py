import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture
def assert_same():
    def assert_equal(other, value, name):
        if isinstance(value, list):
            other, value = dict(enumerate(other)), dict(enumerate(value))
        if isinstance(value, dict):
            assert other.keys() == value.keys(), name
            for key in value:
                assert_equal(other[key], value[key], key)
            return
        assert sp.issparse(other) == sp.issparse(value), name
        if sp.issparse(value):
            assert other.shape == value.shape
            value, other = value.toarray(), other.toarray()
        np.testing.assert_array_equal(other, value, err_msg=name, strict=True)

    def assert_same(found, expected):
        assert_equal(found.state(), expected.state(), "the graph")
        assert (found.encoding and found.encoding.state()) == (
            expected.encoding and expected.encoding.state()
        )

    return assert_same
