"""Work out which column of a log is which."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from statistics import median

from autoset.config.log import LogConfig
from autoset.errors import UserError
from autoset.inputs.logs import events
from autoset.inputs.logs.clicks import count
from autoset.inputs.tables.base import Hints, TableFile
from autoset.inputs.tables.columns import ID, LOCATION, Names, find, key, pick, usual

QUERY = usual(
    "user_query",  # Beside it, OpenSearch's `query` is the engine's own request.
    "query query_text query_string search_query search_term search_text search_phrase search_keyword",
    "queries search_terms search keyword keywords term phrase q",
    "text tag tags",
    "title caption product_title product_name",
    "description alt alt_text",
)
CLICKS = usual(
    "clicks click_count clicks_count click_cnt n_clicks num_clicks number_of_clicks total_clicks sum_clicks",
    "click clicked is_click is_clicked was_clicked",
    "count counts cnt n freq frequency",
)
PEOPLE = usual(
    "user_id uid customer_id member_id account_id username",
    "user customer",
    "user_pseudo_id anonymous_user_id anonymous_id anon_id client_id visitor_id device_id distinct_id",
    "cookie_id client visitor cookie ip ip_address client_ip",
    "session_id sess_id session ga_session_id",
)
"""A row's person is the first of these that it has."""
_USUAL: dict[str, Names] = {
    "id": ID,
    "query": QUERY,
    "clicks": CLICKS,
    "location": LOCATION,
    "event": usual(
        "event_type event_name action_name action_type interaction_type", "event action interaction"
    ),
    "position": usual("position pos rank ordinal item_list_index result_position result_rank"),
    "impressions": usual("impressions impression_count n_impressions num_impressions times_shown shows"),
    "search": usual("query_id search_id"),
}
_VAGUE = ID[-1].union(CLICKS[-1], *LOCATION[2:], *QUERY[-2:])
"""Names that say too little at the end of a dotted path, or as that of a folder."""
_KNOWN = frozenset().union(*ID, *QUERY, *CLICKS, *LOCATION)
_NOT_CLICKS = re.compile(
    r"^(1|ts|pos|row|unnamed\d+|indexlevel\d+)$"
    r"|^(?!.*clicks).*(id|time|timestamp|ms|date|year|month|week|day|hour|rank|position|page|index|user|session"
    r"|width|height|size|price)$"
)
"""Columns of whole numbers that a log of events often has. An unnamed first column is an index."""
_LOCATION = re.compile(r"^\w+://|\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])$", re.IGNORECASE)

Sample = dict[str, list[str]]
"""The first cells of each column."""


@dataclass(frozen=True)
class Layout:
    """The column that plays each part."""

    id: str | None
    query: str | None
    """Only a file that joins another by `search` may lack one of these two."""
    clicks: str | None
    location: str | None
    dot_groups: bool
    """Whether 1.000 clicks are a thousand."""
    people: tuple[str, ...] = ()
    event: str | None = None
    meanings: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    """The values of `event` for a click and for a showing."""
    position: str | None = None
    impressions: str | None = None
    search: str | None = None
    """The key by which rows without a query find it in other rows."""

    @property
    def columns(self) -> list[str]:
        parts = self.id, self.query, self.clicks, self.location, self.event, self.position, self.impressions
        return list(dict.fromkeys(filter(None, [*parts, self.search, *self.people])))

    @property
    def row_per_showing(self) -> bool:
        return bool(self.clicks and not self.event and key(self.clicks.split(".")[-1]) in CLICKS[1])

    @property
    def has_showings(self) -> bool:
        return bool(self.event or self.impressions or self.row_per_showing)


def hints(config: LogConfig) -> Hints:
    named = {key(name) for name in _given(config).values() if not name.isdecimal()}
    header = True if named and config.header is None else config.header
    return Hints(_KNOWN | named | _USUAL["search"][0], header, config.delimiter, config.encoding, nested=True)


def work_out(table: TableFile, sample: Sample, partitions: dict[str, str], config: LogConfig) -> Layout:
    """Settings come first, then usual names, then, if the file has no header, what the cells look like."""
    sample = sample | {name: [value] for name, value in partitions.items() if key(name) not in _VAGUE}
    given = _given(config)
    parts = {p: pick([*sample], name, table.path, f"log.{p}_column") for p, name in given.items()}
    if all(column.isdecimal() for column in table.columns):
        parts = (parts or _by_content(table, sample, config.events)) | _named(table, [*partitions], parts)
    else:
        parts |= _by_name(table, sample, parts)
    for part in ("id", "query"):
        if part not in parts and not ("search" in parts and parts.keys() & {"id", "query"}):
            raise _ask(table, sample, f"the {part} column", f"log.{part}_column")
    if "id" in parts and "location" not in parts and _share(sample[parts["id"]], _LOCATION.search) > 0.5:
        parts["location"] = parts["id"]
    people = () if config.user_column == "none" else (parts["user"],) if "user" in parts else _people(sample)
    event = None if config.events else _event(sample, parts, config)
    clicks = None if config.events else parts.get("clicks")
    if not (clicks or event or config.events) and "id" in parts:
        for column, cells in sample.items():
            is_free = column not in (*parts.values(), *people) and not _NOT_CLICKS.search(key(column))
            if is_free and _are_counts(cells) and (column not in partitions or count(cells[0]) in (0, 1)):
                raise _ask(table, sample, f"whether column {column!r} counts clicks", "log.clicks_column")
    three_decimals = clicks and _share(sample[clicks], re.compile(r"\d+\.000").fullmatch) > 0.9
    return Layout(
        id=parts.get("id"),
        query=parts.get("query"),
        clicks=clicks,
        location=parts.get("location"),
        dot_groups=not (table.typed or three_decimals),
        people=people,
        event=event,
        meanings=events.values(config),
        position=parts.get("position"),
        impressions=parts.get("impressions") if clicks else None,
        search=parts.get("search") if event or not parts.keys() >= {"id", "query"} else None,
    )


def _given(config: LogConfig) -> dict[str, str]:
    names = {part: getattr(config, f"{part}_column", None) for part in (*_USUAL, "user")}
    return {part: name for part, name in names.items() if name and (part, name) != ("user", "none")}


def _matches(columns: list[str], names: frozenset[str]) -> list[str]:
    """The nested columns whose path ends in one of `names`."""
    ends = {column: column.split(".") for column in columns if "." in column}
    return [c for c, path in ends.items() if {key(path[-1]), key("".join(path[-2:]))} & (names - _VAGUE)]


def _named(table: TableFile, columns: list[str], given: dict[str, str]) -> dict[str, str]:
    free, parts = [column for column in columns if column not in given.values()], {}
    for part, names in _USUAL.items():
        for group in names if part not in given else ():
            if part in ("position", "search"):  # These only refine, so a tie is no reason to stop.
                found = next(iter([c for c in free if key(c) in group] or _matches(free, group)), None)
            elif not (found := find(free, (group,), table.path, f"log.{part}_column")):
                nested = _matches(free, group)
                found = find(nested, (frozenset(map(key, nested)),), table.path, f"log.{part}_column")
            if found:
                parts[part] = found
                break
    return parts


def _people(sample: Sample) -> tuple[str, ...]:
    found = ([c for c in sample if key(c) in names] + _matches([*sample], names) for names in PEOPLE)
    return tuple(dict.fromkeys(chain.from_iterable(found)))


def _event(sample: Sample, parts: dict[str, str], config: LogConfig) -> str | None:
    """Beside a column of clicks, one called `event` may be about weddings. Its values must then tell."""
    named = parts.get("event")
    if named and (config.event_column or "clicks" not in parts):
        return named
    free = [column for column in sample if column == named or column not in parts.values()]
    return next((column for column in free if events.are_events(sample[column], config)), None)


def _by_name(table: TableFile, sample: Sample, given: dict[str, str]) -> dict[str, str]:
    parts = given | _named(table, [*sample], given)
    if "location" in parts and "id" not in given:
        image = parts.setdefault("id", parts["location"])
        if key(image) in ID[-2] | ID[-1]:  # Such a name may be that of a row or a product, not of an image.
            pairs = [
                pair for pair in zip(sample[image], sample[parts["location"]], strict=False) if all(pair)
            ]
            ids, locations = (len({pair[side] for pair in pairs}) for side in (0, 1))
            if ids < len(set(pairs)):
                raise _ask(
                    table, sample, f"whether {image!r} or {parts['location']!r} names images", "log.id_column"
                )
            if key(image) in ID[-1] and locations < ids == len(pairs):
                parts["id"] = parts["location"]
    return parts


def _by_content(table: TableFile, sample: Sample, events: bool) -> dict[str, str]:
    """An ID and a query in either order, then perhaps clicks."""
    filled = [column for column in table.columns if any(sample[column])]
    if len(filled) in (2, 3):
        first, second, *clicks = filled
        lead = _like_ids(sample[first]) - _like_ids(sample[second])
        image, query = (first, second) if lead > -0.2 else (second, first)
        # The first row may yet be a header, with names that are not known.
        if clicks and not events:
            fits = _are_counts(sample[clicks[0]]) and not sample[clicks[0]][0][:1].isalpha()
        else:
            fits = not _KNOWN & {key(sample[first][0]), key(sample[second][0])}
        if fits and not -0.5 < lead <= -0.2 and _share(sample[query], str.isdecimal) < 0.9:
            return dict(zip(("id", "query", "clicks"), (image, query, *clicks), strict=False))
    raise _ask(
        table, sample, "which column is which", "log.id_column, log.query_column and log.clicks_column"
    )


def _share(cells: list[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(cell)) for cell in cells) / max(len(cells), 1)


def _like_ids(cells: list[str]) -> float:
    """From 0 to 2. IDs have digits or separators, and no spaces unless they are file names."""
    coded = _share(cells, re.compile(r"[\d/_.]").search)
    return coded + _share(cells, lambda cell: " " not in cell or _LOCATION.search(cell))


def _are_counts(cells: list[str]) -> bool:
    """Mostly whole numbers, and too small to be dates or times."""
    numbers = [number for cell in cells if (number := count(cell)) is not None]
    return len(numbers) >= len(cells) / 2 > 0 and median(numbers) < 10**7


def _ask(table: TableFile, sample: Sample, doubt: str, settings: str) -> UserError:
    seen = "".join(
        f"\n  {name[:40]}: {[cell[:60] for cell in cells[:3]]}" for name, cells in list(sample.items())[:30]
    )
    return UserError(
        f"Cannot tell {doubt} in {table.path}. Its columns start:{seen}\n"
        f"Set {settings}, by name or by position from 1, as in --set {settings.split(',')[0]}=1. "
        "If each row is one click, set log.events=true. If the columns above look wrong, set log.header, "
        "log.delimiter or log.encoding."
    )
