"""How images are read and downloaded."""

from pydantic import Field

from autoset.config.section import Section


class DownloadConfig(Section):
    connections: int = Field(128, ge=1)
    """Requests at once in one process."""
    per_host: int = Field(16, ge=1)
    """Requests at once to one host, in one process. Raise it for a server of your own."""
    deadline: float = Field(30, gt=0)
    """Seconds for one whole response, from looking up the host to the last byte."""
    retries: int = Field(2, ge=0, le=10)
    """Further tries after a timeout, a broken connection, or a status that may pass. A 429 uses none."""
    max_wait: float = Field(60, ge=0)
    """Seconds of pauses without an answer, after which a host's URLs are left to a rerun."""
    robots: bool = True
    """Respect robots.txt and `X-Robots-Tag`. Turn it off only for a server of your own."""
    allow_private: bool = False
    """Allow private, loopback and link-local addresses. Whoever wrote the URLs can then reach them."""


class ImagesConfig(Section):
    root: str | None = None
    """A folder that paths in a log or catalogue may lead into, besides the folder that holds the table."""
    id_column: str | None = None
    """The catalogue's column of image IDs, if it has no usual name."""
    location_column: str | None = None
    """The catalogue's column of paths or URLs, if it has no usual name."""
    zip_encoding: str = "utf-8"
    """The encoding of names in a zip file that does not state one. Older Windows tools use cp437."""
    max_bytes: int = Field(128 * 2**20, ge=1)
    """The largest image file, after any decompression of its archive or download."""
    # Pillow itself refuses anything above this upper bound.
    max_pixels: int = Field(120_000_000, ge=1, le=178_956_970)
    """The largest width times height. The default admits a 108-megapixel phone photo."""
    download: DownloadConfig = DownloadConfig()
