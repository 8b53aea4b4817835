"""Reading the log, and the shuffles that a log of events needs before its rows can be summed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoset.arrays import columns
from autoset.arrays.hashing import shard_of
from autoset.errors import UserError
from autoset.inputs import ids, logs
from autoset.inputs.queries import normalise
from autoset.labelling import clicks
from autoset.workdir.stage import Receipt, Stage, Task

_BYTES_PER_PIECE = 64 << 20
"""Every shard reads from every piece, so there should be few."""
_KINDS = 20


class LogRead(Receipt, frozen=True):
    rows: int
    worded: int
    unreadable: dict[str, int]
    other_events: dict[str, int]
    touched: tuple[str, ...]
    clicks: list[int]
    shown: list[int]
    """Both by position."""


class Counted(Receipt, frozen=True):
    activity: list[int]
    """How many people clicked 0, 1, 2 and so on images, up to a limit."""


@dataclass(frozen=True)
class Log:
    """A log whose rows have reached their images' shards."""

    read: Stage[LogRead]
    last: Stage[Any]
    """The stage that sent them there."""
    names: tuple[str, ...]
    """Of `event_columns`."""

    def rows(self, shard: int) -> pa.Table:
        """A table of clicks by `image_id`, not yet pooled."""
        rows = self.last.received(shard, _schema(self.names))
        if "person" in self.names:
            return clicks.without_bots(rows, self.last.total.activity)
        return with_expected(rows, self.read.total)


def _schema(names: Collection[str]) -> pa.Schema:
    return pa.schema([*clicks.CLICKS, *(field for field in logs.EVENTS if field.name in names)])


def event_columns(chunks: Iterable[logs.Chunk]) -> tuple[str, ...]:
    """Those that any file has. A plain log has none, and pays for none."""
    layouts = {chunk.layout for chunk in chunks}
    needed = {
        "shown": (showings := any(layout.has_showings for layout in layouts)),
        "position": showings,
        "person": any(layout.people for layout in layouts),
        "search": any(layout.search for layout in layouts),
    }
    return tuple(name for name in needed if needed[name])


def read_log(task: Task, chunk: logs.Chunk, names: tuple[str, ...], shards: int) -> LogRead:
    rows, worded, pieces, unreadable, others = 0, 0, 0, Counter[str](), Counter[str]()
    wanted, touched, totals = _schema(names), set[str](), np.zeros((2, logs.POSITIONS + 1))

    def readable() -> Iterator[pa.Table]:
        for number, batch in enumerate(logs.read(chunk)):
            task.advance(0)
            if len(batch.unreadable):
                task.write(f"unreadable-{number}", batch.unreadable)
                unreadable.update(batch.unreadable["reason"].to_pylist())
            others.update(batch.other_events)
            blank = {
                f.name: pa.repeat(pa.scalar(0, f.type), len(batch.rows)) for f in wanted if f in logs.EVENTS
            }
            found = blank | columns.by_name(batch.rows) | {"query": normalise(batch.rows["query"])}
            yield pa.table(found).select(wanted.names)

    for table in in_pieces(readable()):
        touched.update(ids.touches(_send(task, pieces, table, shards)))
        if chunk.layout.has_showings:
            places = table["position"].to_numpy()
            totals += [np.bincount(places, table[n].to_numpy(), len(totals.T)) for n in ("clicks", "shown")]
        rows, worded, pieces = rows + _filled(table["image_id"]), worded + _filled(table["query"]), pieces + 1
    return LogRead(
        pieces=pieces,
        rows=rows,
        worded=worded,
        unreadable=unreadable,
        other_events=_commonest(others),
        touched=tuple(sorted(touched)),
        clicks=totals[0].astype(int).tolist(),
        shown=totals[1].astype(int).tolist(),
    )


def require_clicks(chunks: Iterable[logs.Chunk], found: LogRead) -> None:
    events = [chunk.layout.event for chunk in chunks if chunk.layout.id]
    if all(events) and not any(found.clicks):
        raise UserError(
            f"Cannot tell which rows are clicks. Besides {sum(found.shown):,} impressions, the column "
            f"{events[0]!r} has {list(found.other_events)}. Set log.click_events=NAME, or log.events=true "
            "if every row is one."
        )
    if not found.rows:
        raise UserError("The log has no readable rows.")
    if not found.worded:
        raise UserError("The log has no queries: that column is empty. Name another with log.query_column.")


def join_searches(
    task: Task, shard: int, log: Stage[LogRead], names: tuple[str, ...], shards: int
) -> Receipt:
    """Give each event without a query that of its search."""
    rows = log.received(shard, _schema(names))
    known = rows.filter(
        (pc.field("query") != "") & (pc.field("search") != pa.scalar(0, pa.uint64()))
    ).sort_by("query")
    rows = rows.filter(pc.field("image_id") != "")
    found = columns.take(known["query"], columns.rows_of(rows["search"], known["search"])).fill_null("")
    queries = pc.if_else(pc.equal(rows["query"], ""), found, rows["query"])
    _send(task, 0, columns.with_columns(rows, query=queries).drop_columns("search"), shards)
    return Receipt(pieces=1)


def count_people(
    task: Task, shard: int, rows: Stage[Any], log: Stage[LogRead], names: tuple[str, ...], shards: int
) -> Counted:
    """Leave one row for each person, image and query, however often they clicked it."""
    table, activity = clicks.per_person(with_expected(rows.received(shard, _schema(names)), log.total))
    _send(task, 0, table, shards)
    return Counted(pieces=1, activity=activity)


def with_expected(rows: pa.Table, log: LogRead) -> pa.Table:
    """With the clicks that an average image would have had, in place of the showings."""
    if "shown" not in rows.column_names:
        return rows
    rates = clicks.rates(np.array(log.clicks), np.array(log.shown))
    expected = rows["shown"].to_numpy() * rates[rows["position"].to_numpy()]
    rows = rows.drop_columns(["shown", "position"])
    return rows.append_column("expected", pa.array(expected, pa.float32())) if rates.any() else rows


def in_pieces(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(table.nbytes for table in waiting) >= _BYTES_PER_PIECE:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _send(task: Task, piece: int, rows: pa.Table, shards: int) -> pa.Array:
    """By the first of search, person and image that is still to be grouped by. Returns the distinct IDs."""
    coded = pc.dictionary_encode(rows["image_id"].combine_chunks())
    to = shard_of(coded.dictionary, shards)[coded.indices.to_numpy()]
    if key := next((name for name in ("search", "person") if name in rows.column_names), None):
        hashes = rows[key].to_numpy()
        to = np.where(hashes > 0, hashes % np.uint64(shards), to).astype(np.int32)
    task.send(piece, rows, to, shards)
    return coded.dictionary


def _filled(column: pa.ChunkedArray) -> int:
    return pc.sum(pc.not_equal(column, ""), min_count=0).as_py()


def _commonest(kinds: Counter[str]) -> dict[str, int]:
    """A column that is not what it seemed may hold any text, so only usual values are named."""
    named = {kind: count for kind, count in kinds.most_common(_KINDS) if kind and count > 1}
    return dict(+Counter(named | {"(other)": kinds.total() - sum(named.values())}))
