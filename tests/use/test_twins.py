"""What counts as one picture, and what only has to share a split."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from autoset.arrays.geometry import unit
from autoset.labelling import copies, twins


def tie(colour, stripes=None):
    picture = Image.new("RGB", (168, 224), "white")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((70, 20, 98, 200), colour)
    for top in range(24, 196, 12) if stripes else ():
        pen.rectangle((70, top, 98, top + 5), stripes)
    return picture


def compressed(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def test_a_resized_compressed_or_brightened_copy_is_the_same_picture():
    first = tie("#c02020", stripes="#203080")
    for other in compressed(first, 60), first.resize((126, 168)), ImageEnhance.Brightness(first).enhance(1.1):
        assert copies.are_same(first, other)


@pytest.mark.parametrize("other", [tie("#401828"), tie("#484848"), tie("#202020", stripes="#484848")])
def test_another_colour_or_pattern_on_white_is_another_picture(other):
    assert not copies.are_same(tie("#202020"), other)


def sketches(pictures):
    return np.stack([np.frombuffer(twins.sketch(p), np.uint8).reshape(twins.SIDE, -1) for p in pictures])


def watermarked(picture):
    ImageDraw.Draw(picture := picture.copy()).text((20, 40), "stock photo", "white")
    return picture


@pytest.mark.parametrize(
    "edit",
    [
        ImageOps.mirror,
        lambda picture: ImageOps.crop(picture, 5),
        lambda picture: ImageOps.expand(picture, 12, "white"),
        watermarked,
    ],
    ids=["mirrored", "cropped", "padded", "watermarked"],
)
def test_a_sketch_finds_the_twin_among_equally_near_features(edit):
    random = np.random.default_rng(0)
    blotches = (Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)) for _ in range(6))
    pictures = [each.resize((100, 100), Image.Resampling.BICUBIC) for each in blotches]
    found, _ = twins.links(
        np.eye(7, dtype=np.float32), sketches([*pictures, edit(pictures[2])]), np.arange(7)
    )
    assert np.sort(found).tolist() == [[2, 6]]


@pytest.mark.parametrize(("each", "largest"), [(1, 8), (5, 40), (100, 100)])
def test_look_alikes_do_not_chain_a_class_into_one_family_even_through_groups(each, largest):
    random, groups = np.random.default_rng(0), np.arange(600) // each
    features = unit(random.standard_normal((600, 16)) + 3)
    found, _ = twins.links(features, sketches([tie("black")]).repeat(600, 0), groups)
    families = copies.originals(np.r_[found, np.c_[np.arange(600), groups * each]], 600)
    assert largest / 2 < np.bincount(families).max() <= largest
