"""How click logs are read."""

import webencodings
from pydantic import Field, field_validator

from autoset.config.section import Section


class LogConfig(Section):
    id_column: str | None = None
    """The column of image IDs, by name or by position from 1. By default, the one with a usual name."""
    query_column: str | None = None
    """The column of queries, likewise."""
    clicks_column: str | None = None
    """The column of click counts, likewise."""
    location_column: str | None = None
    """The column of image paths or URLs, likewise."""
    user_column: str | None = None
    """The column that tells people apart, likewise. `none` ignores any."""
    event_column: str | None = None
    """The column that tells clicks from impressions, likewise."""
    position_column: str | None = None
    """The column of an image's place among the results, likewise."""
    impressions_column: str | None = None
    """The column that counts how often an image was shown, likewise."""
    click_events: tuple[str, ...] = ()
    """The values of the event column that are clicks. By default, the usual ones, such as `click`."""
    impression_events: tuple[str, ...] = ()
    """The same for impressions. Rows of any other kind are counted and left out."""
    events: bool = False
    """Count every row as one click, whatever columns it has."""
    header: bool | None = None
    """Whether delimited text starts with column names. By default, it does if two of them are known."""
    delimiter: str | None = Field(None, pattern=r"^[\x01\t\x1f -!#-/:-@^|~]$")
    """The character between cells, or `tab`. By default, whichever of tab , ; | fits the file."""
    encoding: str = "utf-8"
    """The encoding of text files that have no byte-order mark, such as windows-1252 or shift_jis."""
    max_unreadable: float = Field(0.1, ge=0, le=1)
    """Stop if more than this share of a file's rows is unreadable."""

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spell_tab(cls, value: object) -> object:
        return "\t" if value in ("tab", r"\t") else value

    @field_validator("click_events", "impression_events", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return str(value).split(",") if isinstance(value, str | int) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        if webencodings.lookup(value) is None:
            raise ValueError("use a name such as utf-8, utf-16le, windows-1252, latin1, gbk or shift_jis")
        return value
