"""FAISS, loaded with the matrix kernels that suit the processor. Import it from here.

Its wheel has an OpenBLAS from 2021, which takes newer processors for a Pentium 4 and is then five times
slower. So it is told, while it loads, what NumPy's own OpenBLAS has found.
"""

import os
from unittest.mock import patch

import numpy as np  # noqa: F401
from threadpoolctl import threadpool_info

_found = {library.get("architecture") for library in threadpool_info()} & {"Haswell", "SkylakeX"}
with patch.dict(os.environ, {"OPENBLAS_CORETYPE": min(_found)} if _found else {}):
    import faiss

# By default it uses those kernels only from 128,000 numbers in the queries, which few lists of an index get.
faiss.cvar.distance_compute_blas_threshold = 4000

__all__ = ["faiss"]
