"""A table that is small enough to hold, as a few text columns with known meanings."""

from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoset import storage
from autoset.errors import UserError
from autoset.inputs.ids import as_text
from autoset.inputs.tables import read_table
from autoset.inputs.tables.columns import Names, find


def read_fields(
    source: storage.AnyPath, fields: Mapping[str, Names], required: Sequence[str]
) -> pd.DataFrame:
    """A column of trimmed text for each of `fields`, blank where the file has nothing.

    A header gives the fields by their usual names. Without one, they come in order.
    """
    path, parts = storage.absolute(source), []
    if not storage.info(path).is_file:
        raise UserError(f"There is no file at {source}. Check the path.")
    for table in read_table(path, {name for names in fields.values() for name in set().union(*names)}, None):
        names = table.column_names
        if all(map(str.isdecimal, names)):
            found: dict[str, str | None] = dict(zip(fields, names, strict=False))
        else:
            found = {field: find(names, usual, path) for field, usual in fields.items()}
        if not all(map(found.get, required)):
            raise UserError(f"{source} needs the columns {list(required)}, but has {names}.")
        try:
            texts = {field: as_text(table[name]) for field, name in found.items() if name}
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise UserError(f"In {source}, the columns {list(fields)} must be text: {error}") from None
        parts.append(pa.table({field: pc.utf8_trim_whitespace(text) for field, text in texts.items()}))
    if not sum(map(len, parts)):
        raise UserError(f"{source} has no rows. It needs the columns {list(required)}.")
    return (
        pa.concat_tables(parts, promote_options="default")
        .to_pandas()
        .reindex(columns=list(fields))
        .astype("str")
        .fillna("")
    )
