"""Which terms may appear in files that are meant to be shared."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from autoset.labelling.queries.vocabulary import Vocabulary

_SEVERAL = 3
_ADDRESS = re.compile(r"^[\d ]+$|(\d\D*){5}|^\d+\w? \S+ \S|\S \S+ \d+\w?$")
"""Part of a phone number, a postcode, or a house number before or after a street."""


def shareable(vocabulary: Vocabulary, clicks: pa.Table, images: np.ndarray, rare_below: int) -> np.ndarray:
    """For each term. `images` is how many were clicked under it, and `rare_below=0` shares everything."""
    common = images >= rare_below
    if not rare_below:
        return common
    if "first_person" in clicks.column_names and len(
        known := clicks.filter(clicks["first_person"].is_valid())
    ):
        rows, terms = vocabulary.holds(known["query"].combine_chunks()).nonzero()
        people = np.concatenate([known[name].to_numpy()[rows] for name in ("first_person", "last_person")])
        distinct = pd.DataFrame({"term": np.tile(terms, 2), "person": people}).drop_duplicates()
        common &= np.bincount(distinct.term, minlength=len(images)) >= _SEVERAL
    common[[term for term in np.flatnonzero(common) if _ADDRESS.search(vocabulary.terms[term])]] = False
    return common
