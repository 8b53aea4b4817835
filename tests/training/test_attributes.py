import io
import itertools

import pandas as pd
import pytest
import torch

from autoset.errors import UserError
from autoset.prediction.attributes import Attributes
from autoset.prediction.predict import predict
from autoset.training.train import train


def test_only_attributes_that_the_image_shows_are_named():
    values = torch.tensor([[1.0, 1, 1, 0], [0, 0, 1, 0], *itertools.product([0, 0.3], repeat=4)])
    attributes = Attributes(["has_stripes", "tail::long", "legs", "horns"], values, len(values))
    shown = torch.tensor([[3.0, -1, 5, -1], [-1, 3, 5, -1], [1, 2, 9, -1]])
    probabilities = (shown @ values.T).softmax(1)
    classes = ["zebra", "cow", *"abcdefghijklmnop"]
    assert attributes.sentences(probabilities, classes) == [
        "This is zebra rather than cow, because it shows stripes.",
        "This is zebra rather than cow, because it shows tail (long).",
        "This is zebra rather than cow, because it shows tail (long) and stripes.",
    ]


def test_a_supervised_run_is_explained_by_a_table(command, dataset, photos, tmp_path):
    train(dataset, run := tmp_path / "run")
    with pytest.raises(UserError, match="Add --attributes"):
        predict(run, photos, explain=True)
    table = tmp_path / "attributes.csv"
    table.write_text(
        "class,red,yellow,green,blue\nplum,0,0,0,1\nlemon,0,1,0,0\ncherry,1,0,0,0\ngreen apple,0,0,1,0\n"
    )
    printed = command("predict", run, photos / "lemon", "--explain", "--attributes", table, "--top", 2)
    explanations = pd.read_csv(io.StringIO(printed))["explanation"]
    assert explanations[::2].str.fullmatch(r"This is lemon rather than .+, because it shows yellow\.").all()
    assert explanations[1::2].isna().all()
