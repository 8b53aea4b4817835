"""Telling clicks from showings in a log that has a row for each event."""

import pyarrow as pa
import pyarrow.compute as pc

from autoset.config.log import LogConfig
from autoset.inputs.tables.columns import key, usual

CLICK, SHOWING, OTHER = range(3)
_CLICKS, _SHOWINGS, _OTHERS = usual(
    "click clicks clicked click_through tap select select_item select_content download image_click "
    "photo_click product_click product_clicked result_click search_click search_result_click",
    "impression impressions imp show shown showing display displayed view viewed view_item_list "
    "image_impression product_impression result_impression search_impression",
    "search query hover scroll page_view session_start add_to_cart purchase view_search_results",
)


def values(config: LogConfig) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that mean a click, and those that mean a showing, as `key` spells them."""
    clicks, showings = ({*map(key, given)} for given in (config.click_events, config.impression_events))
    return tuple(sorted(clicks or _CLICKS - showings)), tuple(sorted(showings or _SHOWINGS - clicks))


def are_events(cells: list[str], config: LogConfig) -> bool:
    clicks, showings = values(config)
    keys = [key(cell) for cell in cells if cell]
    known = [each for each in keys if each in (*clicks, *showings, *_OTHERS)]
    return len(known) > 0.8 * len(keys) and not _OTHERS.issuperset(known)


def kinds(cells: pa.Array, meanings: tuple[tuple[str, ...], tuple[str, ...]]) -> pa.Array:
    """CLICK, SHOWING or OTHER for each cell."""
    coded = pc.dictionary_encode(cells)
    keys = map(key, coded.dictionary.to_pylist())
    distinct = [CLICK if k in meanings[0] else SHOWING if k in meanings[1] else OTHER for k in keys]
    return pa.array(distinct, pa.int8()).take(coded.indices)
