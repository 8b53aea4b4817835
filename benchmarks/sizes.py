"""How well the backbone sees at small sizes, with and without `backbone.local_positions`.

    python benchmarks/sizes.py SET

Class means of one half of some of the set's photos name the other half, by the truth.
"""

import io
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import read_tsv
from PIL import Image

from autoset.arrays.geometry import unit
from autoset.config.backbone import BackboneConfig
from autoset.features.extract import features_of
from autoset.models.backbones.backbone import Backbone

PHOTOS = 1000


def main(folder: Path) -> None:
    truth = read_tsv(folder / "truth.tsv").query("label != ''").drop_duplicates("original")
    truth = truth.sample(min(PHOTOS, len(truth)), random_state=0)
    with tarfile.open(folder / "images.tar") as tar:
        files = {Path(member.name).stem: member for member in tar}
        photos = [
            Image.open(io.BytesIO(tar.extractfile(files[n]).read())).convert("RGB") for n in truth.image_id
        ]
    labels, half = truth.label.to_numpy(), len(truth) // 2
    for size, local in (98, False), (112, False), (112, True):
        features = np.stack(features_of(photos, Backbone(BackboneConfig(size=size, local_positions=local))))
        features -= features.mean(0)
        means = pd.DataFrame(features[:half]).groupby(labels[:half]).mean()
        named = means.index[(features[half:] @ unit(means.to_numpy()).T).argmax(1)]
        print(f"{size} pixels{', local positions' * local}: {(named == labels[half:]).mean():.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
