"""Array types, and the compiled loops that every part shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Texts = NDArray[np.object_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a per-row loop, keeping the machine code on disk where there is somewhere to write."""
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))


@kernel
def project(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`. BLAS rounds a row differently by the size of its block; this never does."""
    out = np.zeros((rows.shape[0], matrix.shape[1]))
    for i in range(rows.shape[0]):
        for k in range(matrix.shape[0]):
            value = rows[i, k]
            for j in range(matrix.shape[1]):
                out[i, j] += value * matrix[k, j]
    return out
