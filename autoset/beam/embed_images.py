"""From a collection of images to their features."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.utils.shared import Shared
from PIL.Image import Image

from autoset import cores, storage
from autoset.config import Config, ConfigSource, Settings, load
from autoset.features import extract
from autoset.inputs import images
from autoset.inputs.images.records import Location, to_table
from autoset.models.backbones.backbone import Backbone

FEATURES = pa.schema({"image_id": pa.string(), "embedding": pa.list_(pa.float32())})
"""Written as Parquet with this schema, features are what `autoset build --features` takes."""
_AT_ONCE = 64


class EmbedImages(beam.PTransform):
    """Embed (image ID, image) pairs with the backbone. An image is a file's bytes or its path.

    The result has two collections of dicts: `features`, with `image_id` and a unit-length `embedding`, and
    `rejects`, with the `image_id`, `reason` and `detail` of each image that cannot be read.
    """

    def __init__(self, config: ConfigSource = None, settings: Settings = None) -> None:
        super().__init__()
        loaded = load(config, settings)
        # `auto` is settled here, so that every worker uses the same number format.
        self.config = loaded.model_copy(update={"backbone": extract.backbone(loaded.backbone, loaded)})

    def expand(self, pairs: beam.PCollection) -> beam.pvalue.DoOutputsTuple:
        return (
            pairs
            | "Batch" >> beam.BatchElements(_AT_ONCE, _AT_ONCE)
            | "Embed" >> beam.ParDo(_Embed(self.config)).with_outputs("rejects", main="features")
        )


class _Embed(beam.DoFn):
    def __init__(self, config: Config) -> None:
        self._config, self._shared = config, Shared()

    def setup(self) -> None:
        config = self._config.backbone
        self._backbone: Backbone = self._shared.acquire(lambda: Backbone(config), repr(config))

    def process(self, pairs: list[Any]) -> Iterator[Any]:
        paths = (storage.absolute(image) for _, image in pairs if not isinstance(image, bytes))
        files = images.read(
            to_table(Location(path, None, None, "raw", "") for path in paths), self._config.images
        )
        contents = [(str(name), image if isinstance(image, bytes) else next(files)) for name, image in pairs]
        pictures = cores.parallel_map(self._decode, [content for _, content in contents])
        readable: list[tuple[str, Image]] = []
        for (name, _), found in zip(contents, pictures, strict=True):
            if isinstance(found, images.Unreadable):
                Metrics.counter("autoset", f"embed_images/unreadable/{found.reason}").inc()
                reject = {"image_id": name, "reason": found.reason, "detail": found.detail}
                yield beam.pvalue.TaggedOutput("rejects", reject)
            else:
                readable.append((name, found))
        vectors = extract.features_of([picture for _, picture in readable], self._backbone)
        Metrics.counter("autoset", "embed_images/images").inc(len(readable))
        for (name, _), vector in zip(readable, vectors, strict=True):
            yield {"image_id": name, "embedding": vector.tolist()}

    def _decode(self, content: bytes | images.Unreadable) -> Image | images.Unreadable:
        return extract.pixels(content, self._backbone.size, self._config.images)
