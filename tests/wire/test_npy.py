"""Damaged npy streams."""

import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hicserve import errors
from hicserve._wire import npy


@settings(max_examples=300)
@given(place=st.integers(0, 151), noise=st.binary(max_size=3), cut=st.booleans())
def test_an_npy_stream_is_refused_or_read_as_numpy_does(place, noise, cut):
    whole = npy.header((2, 3), "int32") + np.arange(6, dtype=np.int32).tobytes()
    data = whole[:place] + noise + (b"" if cut else whole[place + len(noise) :])
    array = np.empty((2, 3), np.int32)
    try:
        npy.read_into(io.BytesIO(data), array)
    except errors.UnavailableError:
        assert data[:128] != whole[:128] or len(data) < len(whole)
        return
    np.testing.assert_array_equal(array, np.load(io.BytesIO(data)))
