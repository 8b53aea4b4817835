"""What a build decides, on logs whose embeddings are given so that every image's looks are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoset
from autoset import ClassSpec
from autoset.inputs import classes

SIZE, CONFIGS = 64, Path(__file__).parents[2] / "configs"


class Scene:
    """Each thing has a random look, and its images scatter around it."""

    def __init__(self, folder, settings):
        self.folder, self.settings, self.random = folder, settings, np.random.default_rng(0)
        self.looks, self.images, self.rows = {}, {}, []

    def look(self, thing):
        return self.looks.setdefault(thing, self.random.standard_normal(SIZE))

    def add(self, name, things, queries, count=1):
        """`count` images called `name/n`. Each shows all `things`, and is clicked under all `queries`."""
        for n in range(count):
            noise = self.random.standard_normal(SIZE) * 0.6
            self.images[f"{name}/{n}"] = sum(map(self.look, things.split("+"))) + noise
            self.rows += [(f"{name}/{n}", query, self.random.integers(1, 6)) for query in queries]

    def arguments(self, settings=None):
        log, features = self.folder / "log.parquet", self.folder / "features.parquet"
        if not log.exists():
            pd.DataFrame(self.rows, columns=["image_id", "query", "clicks"]).to_parquet(log)
            pd.DataFrame({"image_id": self.images.keys(), "embedding": self.images.values()}).to_parquet(
                features
            )
        settings = self.settings | (settings or {})
        return {"log": log, "features": features, "work": self.folder / "work", "settings": settings}

    def build(self, classes, settings=None, out="out"):
        """For each image, its label or the reason why it has none."""
        self.result = autoset.build(**self.arguments(settings), classes=classes, out=self.folder / out)
        self.manifest = pd.read_parquet(self.folder / out / "manifest.parquet").set_index("image_id")
        rejects = pd.read_parquet(self.folder / out / "rejects.parquet").set_index("image_id")
        self.fates = pd.concat([self.manifest.label, rejects.reason])
        assert sorted(self.fates.index) == sorted(self.images)
        return self

    def share(self, name, *fates):
        return self.fates[self.fates.index.str.startswith(f"{name}/")].isin(fates).mean()

    def kept(self, name):
        return self.manifest.index.str.startswith(f"{name}/").sum()


CLASSES = [
    "dog",
    "Hot Dog",
    "horse",
    "jaguar",
    "熊猫",
    "apple",
    "unicorn",
    ClassSpec(name="mouse", exclude=("wireless",)),
]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, tiny_models):
    scene = Scene(tmp_path_factory.mktemp("zoo"), tiny_models)
    for name, things, queries, count in [
        ("dog", "dog", ["dog", "cute dogs"], 40),
        ("both names", "dog", ["dog", "puppy"], 15),
        ("synonym", "dog", ["puppy"], 15),
        ("nested", "sausage", ["hot dog", "HOT-DOGS"], 40),
        ("horse", "horse", ["horse"], 40),
        ("typo", "horse", ["hourse"], 4),
        ("one edit away", "house", ["house"], 20),
        ("jaguar", "jaguar", ["jaguar"], 40),
        ("car", "car", ["car"], 30),
        ("namesake", "car", ["jaguar car", "jaguar"], 15),
        ("unspaced", "panda", ["可爱的熊猫图片"], 20),
        ("bare", "panda", ["熊猫"], 20),
        ("code", "laptop", ["apple"], 40),
        ("mouse", "mouse", ["mouse"], 30),
        ("excluded", "gadget", ["wireless mouse"], 30),
        ("misfiled", "jaguar", ["dog"], 5),
        ("misfiled too", "laptop", ["horse"], 5),
        ("misfiled again", "sausage", ["mouse"], 5),
        ("misfiled still", "panda", ["apple"], 5),
        ("vague", "jaguar", ["wallpaper"], 4),
        ("vague too", "laptop", ["wallpaper"], 4),
        ("vague again", "mouse", ["wallpaper"], 4),
        ("vague still", "sausage", ["wallpaper"], 4),
        ("pair", "dog+horse", ["dog", "horse"], 4),
    ]:
        scene.add(name, things, queries, count)
    for n in range(12):
        scene.add(f"junk/{n}", f"junk {n}", [["dog", "horse", "jaguar"][n % 3]])
    return scene.build(CLASSES)


@pytest.mark.parametrize(
    ("images", "label"),
    [
        ("dog", "dog"),
        ("synonym", "dog"),
        ("nested", "Hot Dog"),
        ("typo", "horse"),
        ("jaguar", "jaguar"),
        ("unspaced", "熊猫"),
        ("code", "apple"),
        ("misfiled", "jaguar"),
        ("vague", "jaguar"),
    ],
)
def test_images_get_the_label_of_what_they_show(zoo, images, label):
    assert zoo.share(images, label) >= 0.95


@pytest.mark.parametrize("images", ["one edit away", "car", "namesake", "excluded", "pair"])
def test_images_of_no_one_class_are_dropped(zoo, images):
    assert zoo.kept(images) == 0


def test_junk_is_dropped(zoo):
    assert zoo.share("junk", "unlike_any_class") > 0.9


def test_reasons_and_origins_say_what_happened(zoo):
    assert zoo.share("namesake", "rival") == zoo.share("excluded", "excluded") == 1
    assert zoo.share("pair", "two_classes") >= 0.75
    assert zoo.manifest.origin[["dog/0", "misfiled/0", "vague/0"]].tolist() == [
        "clicked",
        "relabelled",
        "rescued",
    ]


def test_a_class_without_images_keeps_its_number_and_is_named(zoo):
    assert zoo.result.empty == ["unicorn"]
    assert "Empty classes: unicorn." in str(zoo.result)
    assert set(zoo.manifest.label_id[zoo.manifest.label == "mouse"]) == {7}


def test_synonyms_and_rivals_are_learned(zoo):
    run = json.loads((zoo.folder / "out/run.json").read_bytes())
    assert "puppy" in run["classes"][0]["queries"]
    assert {"car", "house"} <= {term for terms in run["rivals"] for term in terms}
    near = {neighbour.term: neighbour for neighbour in autoset.words(zoo.result.out, "dogs", top=4)}
    assert near["puppy"].role == "class dog"
    assert near["puppy"].similarity > 0.7


def test_the_papers_rule_cuts_by_cosine_and_never_relabels(zoo):
    autoset.build(**zoo.arguments(), classes=CLASSES, out=zoo.folder / "paper", config=CONFIGS / "paper.yaml")
    kept = pd.read_parquet(zoo.folder / "paper/manifest.parquet").set_index("image_id").label
    assert set(kept.filter(like="synonym/")) == {"dog"}
    assert kept.filter(like="misfiled").empty


def test_discover_writes_a_class_list_that_build_reads(zoo):
    found = autoset.discover(**zoo.arguments(), out=zoo.folder / "found.yaml")
    names = {proposal.name: proposal for proposal in found}
    assert {"dog", "horse", "car", "house", "jaguar", "hot dog"} <= names.keys()
    assert "wallpaper" not in names
    assert "puppy" in names["dog"].synonyms
    assert 65 <= names["dog"].images <= 80
    assert [spec.name for spec in classes.read(zoo.folder / "found.yaml")] == list(names)
    with pytest.raises(autoset.UserError, match="may hold your edits"):
        autoset.discover(**zoo.arguments(), out=zoo.folder / "found.yaml")


@pytest.fixture
def scene(tmp_path, tiny_models):
    return Scene(tmp_path, tiny_models)


def test_discover_under_a_word_finds_only_its_kinds(scene):
    for thing in "sea gull", "herring gull", "barn owl", "snowy owl", "tractor":
        scene.add(thing, thing, [thing], 30)
    assert {p.name for p in autoset.discover(**scene.arguments(), under="owl")} == {"barn owl", "snowy owl"}


def test_a_thing_is_not_taken_for_a_typo_of_a_vague_word(scene):
    scene.add("tree", "tree", ["tree"], 20)
    for thing in "fox", "owl", "car", "hat", "pig", "cup", "bee", "van":
        scene.add(thing, thing, [thing], 10)
        scene.add(f"{thing}/free", thing, [thing, "free"], 6)
    assert "tree" in {proposal.name for proposal in autoset.discover(**scene.arguments())}


def test_a_clean_log_with_describing_words_comes_out_whole(scene):
    for thing in "fox", "bear", "deer":
        for place in "snow", "grass":
            scene.add(f"{thing}/{place}", f"{thing}+{thing}+{place}", [thing, place], 25)
    scene.build(["fox", "bear", "deer"])
    assert [scene.share(thing, thing) for thing in ("fox", "bear", "deer")] == [1, 1, 1]


def test_a_name_that_mostly_stands_beside_the_usual_one_still_means_the_class(scene):
    for thing, rarer in ("fox", "vixen"), ("owl", "owlet"), ("van", "lorry"):
        scene.add(thing, thing, [thing, f"{thing} photo", rarer], 40)
        scene.add(f"rarer/{thing}", thing, [rarer])
    scene.build(["fox", "owl"])
    assert scene.fates.filter(like="rarer/").to_dict() == {
        "rarer/fox/0": "fox",
        "rarer/owl/0": "owl",
        "rarer/van/0": "rival",
    }


def test_a_word_that_also_describes_other_things_does_not_mean_the_class(scene):
    scene.add("jet", "jet", ["jet", "wing"], 100)
    scene.add("owl", "owl", ["owl"], 30)
    scene.add("zebra", "zebra", ["zebra", "herd"], 30)
    scene.add("seen from the air", "zebra", ["zebra", "herd", "wing"], 3)
    scene.rows = [(image, query, 1) for image, query, _ in scene.rows]  # As tags are.
    assert scene.build(["jet", "owl"]).result.run["classes"][0]["queries"] == ["jet"]


def test_a_name_is_found_with_a_space_less_or_more(scene):
    scene.add("joined", "top", ["tshirts"], 20)
    scene.add("apart", "jumper", ["sweat shirt"], 20)
    scene.build(["t-shirt", "sweatshirt"])
    assert scene.share("joined", "t-shirt") == scene.share("apart", "sweatshirt") == 1


def test_a_place_is_no_rival_and_takes_no_images(scene):
    scene.add("boat", "boat", ["boat"], 30)
    scene.add("at sea", "boat+boat+sea", ["ocean boat", "boat", "ocean"], 20)
    for thing in "fox", "owl", "van", "hat":
        scene.add(thing, thing, [thing], 30)
    scene.add("gull", "gull+sea", ["gull ocean", "gull"], 20)
    assert scene.build(["boat", "fox"]).share("at sea", "boat") == 1


def test_an_image_whose_text_names_no_class_is_kept_if_it_clearly_shows_one(scene):
    for thing, brand in ("shoe", "acme"), ("belt", "zenith"), ("watch", "orbit"):
        scene.add(thing, thing, [f"{brand} {thing}"], 40)
        scene.add(f"unnamed/{thing}", thing, [f"{brand} classic"], 8)
    scene.build(["shoe", "belt"])
    assert min(scene.share(f"unnamed/{thing}", thing) for thing in ("shoe", "belt")) >= 0.75
    assert scene.kept("unnamed/watch") == scene.kept("watch") == 0


def test_a_name_clicked_for_two_unlike_things_is_flagged(scene):
    for name, thing, count in (
        ("jaguar", "cat", 15),
        ("jaguar", "car", 25),
        ("fox", "fox", 40),
        ("owl", "owl", 40),
    ):
        scene.add(thing, thing, [name], count)
    scene.add("strays", "owl", ["fox"], 12)
    assert "Clicked for two unlike things: jaguar." in str(scene.build(["jaguar", "fox", "owl"]).result)


def test_a_single_class_is_cleaned(scene):
    scene.add("fox", "fox", ["fox"], 60)
    scene.add("owl", "owl", ["owl"], 30)
    scene.add("stray", "owl", ["fox"], 6)
    scene.build(["fox"])
    assert (scene.kept("fox"), scene.kept("owl"), scene.kept("stray")) == (60, 0, 0)


def test_a_cap_keeps_the_rare_look_too(scene):
    scene.add("usual", "fox", ["fox"], 95)
    scene.add("rare", "fox+white", ["fox"], 5)
    scene.add("owl", "owl", ["owl"], 30)
    scene.build([ClassSpec(name="fox", cap=10), "owl"])
    assert scene.result.sizes == {"fox": 10, "owl": 30}
    assert scene.result.dropped == {"over_cap": 90}
    assert scene.kept("rare") >= 1


def test_asking_for_precision_trades_recall_for_it(scene):
    for thing, other in ("frog", "toad"), ("toad", "frog"):
        scene.looks[thing] = scene.look("both") + 0.16 * scene.random.standard_normal(SIZE)
        scene.add(thing, thing, [thing], 200)
        scene.add(f"{thing}/misfiled", thing, [other], 60)

    def measured(settings):
        kept = scene.build(["frog", "toad"], settings).manifest
        return (kept.label == kept.index.str[:4]).mean(), len(kept), scene.result.estimated_precision

    usual, strict = measured({}), measured({"precision": 0.99})
    assert strict[0] >= 0.98 > usual[0]
    # The two look so alike that few images are that sure, and how few moves with rounding.
    assert 20 < strict[1] < usual[1]
    assert strict[2] >= 0.99


@pytest.mark.parametrize("shards", [1, 8])
def test_many_copies_become_one_picture_however_they_are_sharded(tmp_path, tiny_models, monkeypatch, shards):
    monkeypatch.setattr("autoset.pipeline.stages.ingest.count_shards", lambda sources: shards)
    scene = Scene(tmp_path, tiny_models)
    for thing in "dog", "horse":
        scene.add(thing, thing, [thing], 30)
    originals = {f"z {n}.{copy}": f"dog/{n}" for n in range(10) for copy in range(4 * n)}
    for name, original in originals.items():
        scene.images[name] = scene.images[original]
        scene.rows.append((name, "dog", 1))
    assert scene.build(["dog", "horse"]).kept("dog") == 30
    rejects = pd.read_parquet(tmp_path / "out/rejects.parquet")
    assert dict(zip(rejects.image_id, rejects.detail, strict=True)) == originals


@pytest.mark.parametrize(("beet", "fate"), [(0.9, "cabbage"), (3, "rival")])
def test_a_phrase_stays_in_its_class_unless_it_is_much_more_like_another(tmp_path, tiny_models, beet, fate):
    scene, names = (
        Scene(tmp_path, tiny_models),
        ["cabbage", "beet", *(3 * letter for letter in "fghijklmnopqrs")],
    )
    scene.looks = dict(zip([*names, "red"], 8 * np.eye(SIZE), strict=False))
    scene.looks["red"] += 0.7 * scene.look("cabbage") + beet * scene.look("beet")
    for name in names:
        scene.add(name, name, [name], 20)
    scene.add("red", "red", ["red cabbage"], 20)
    assert scene.build(names).share("red", fate) > 0.9
