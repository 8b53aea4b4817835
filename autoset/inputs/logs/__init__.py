"""Click logs: `plan` cuts them into chunks on the launcher, and `read` turns a chunk into rows anywhere."""

from autoset.inputs.logs.chunks import Chunk, plan
from autoset.inputs.logs.rows import EVENTS, POSITIONS, ROWS, UNREADABLE, RowBatch, read

__all__ = ["EVENTS", "POSITIONS", "ROWS", "UNREADABLE", "Chunk", "RowBatch", "plan", "read"]
