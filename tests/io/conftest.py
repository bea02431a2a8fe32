import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture
def assert_same():
    def assert_same(found, expected):
        for name, value in expected.state().items():
            other = getattr(found, name)
            assert sp.issparse(other) == sp.issparse(value), name
            if sp.issparse(value):
                assert other.shape == value.shape
                value, other = value.toarray(), other.toarray()
            np.testing.assert_array_equal(other, value, err_msg=name, strict=True)
        assert (found.encoding and found.encoding.state()) == (
            expected.encoding and expected.encoding.state()
        )

    return assert_same
