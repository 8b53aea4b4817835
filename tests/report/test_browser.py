"""The report in headless Chromium, opened from disk."""

import shutil

import pandas as pd
import pytest
import worlds
from playwright.sync_api import expect, sync_playwright
from scipy.stats import binomtest

from autoset.inputs import marks
from autoset.inputs.marks import Mark

CHROMIUM = shutil.which("chromium")
FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="There is no chromium on PATH.")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[f"--disable-{f}" for f in FLAGS])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to the network."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    yield page
    page.close()
    assert not faults


def visit(page, out, view):
    page.goto("about:blank")
    page.goto(f"{(out / 'report.html').as_uri()}#{view}")
    return page.locator("figure:visible")


def ids(cards, count):
    return [cards.nth(n).get_attribute("data-id") for n in range(count)]


def save(page, path, classes):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save marks").click()
    download.value.save_as(path)
    return marks.read(path, classes)


def labels(out):
    return pd.read_parquet(out / "manifest.parquet").set_index("image_id").label


def test_mark_save_rebuild_and_mark_again(page, world, tmp_path):
    out, file = tmp_path / "out", tmp_path / "marks.jsonl"
    world.build(out)
    cards = visit(page, out, "class-0")
    wrong, moved, undone = ids(cards, 3)
    cards.nth(0).get_by_label("Wrong").click()
    cards.nth(1).get_by_label("Another class").click()
    page.get_by_role("option", name="plum").click()
    cards.nth(2).get_by_label("Wrong").click(click_count=2)
    dropped = page.locator("[data-gallery=dropped] figure").first
    rescued = dropped.get_attribute("data-id")
    dropped.get_by_label("Right").click()
    page.reload()
    expect(page.locator("#mark-count")).to_have_text("3")
    first_round = save(page, file, world.classes)

    world.build(out, marks=file)
    kept = labels(out)
    assert [kept.get(image) for image in (wrong, moved, undone, rescued)] == [
        None,
        "plum",
        "cherry",
        "cherry",
    ]
    rejects = pd.read_parquet(out / "rejects.parquet").set_index("image_id")
    assert rejects.reason[wrong] == "marked_wrong"

    cards = visit(page, out, "class-1")
    expect(page.locator("#status")).to_have_text("No new marks")
    [new] = ids(cards, 1)
    page.keyboard.press("r")
    assert save(page, file, world.classes) == [*first_round, Mark(new, "lemon", True, False)]

    page.get_by_role("link", name="Marks").click()
    page.locator(f"#marks-view [data-id={moved}]").press("u")
    assert {mark.image_id for mark in save(page, file, world.classes)} == {wrong, rescued, new}


def test_an_audit_by_keyboard_survives_being_obeyed(page, world, tmp_path):
    out, file = tmp_path / "out", tmp_path / "marks.jsonl"
    world.build(out)
    sample, before = ids(visit(page, out, "audit"), 10), labels(out)
    page.keyboard.type("rrrrrrrrwc")
    page.keyboard.press("Enter")
    interval = binomtest(8, 10).proportion_ci(method="wilson")
    measured = f"8 of 10 right, 95% interval {interval.low:.1%} to {interval.high:.1%}"
    expect(page.locator(".score")).to_contain_text(f"80.0% measured precision: {measured}")

    # An error that is picked out on a class's page is no part of the random sample.
    cards = visit(page, out, "class-0")
    cards.nth(next(n for n, image in enumerate(ids(cards, 11)) if image not in sample)).press("w")
    audited = [mark for mark in save(page, file, world.classes) if mark.audit]
    assert audited == [Mark(image, before[image], n < 8, True) for n, image in enumerate(sample)]

    world.build(out, marks=file)
    assert labels(out)[sample[9]] != before[sample[9]]
    cards = visit(page, out, "audit")
    expect(page.locator("#earlier")).to_contain_text(measured)
    expect(page.locator("#audit-count")).to_contain_text("0 /")
    assert not set(sample) & set(cards.evaluate_all("cards => cards.map(card => card.dataset.id)"))
    assert not any(mark.audit for mark in save(page, file, world.classes))


def test_moving_about_by_keyboard(page, built):
    cards = visit(page, built, "audit")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("r c")
    page.keyboard.press("Escape")
    expect(cards.nth(2)).to_be_focused()
    expect(cards.nth(2)).to_have_attribute("data-mark", "")
    expect(page.locator("#preview code")).to_have_text(ids(cards, 3)[2])
    expect(page.locator("#skipped")).to_contain_text("1 skipped")
    page.keyboard.press("ArrowDown")
    above, below = cards.nth(2).bounding_box(), page.locator(":focus").bounding_box()
    assert above["x"] == below["x"]
    assert above["y"] < below["y"]
    page.keyboard.type("/app\n")
    expect(page.locator("#class-view h1")).to_have_text("green apple")
    page.keyboard.press("n")
    expect(page.locator("#class-view h1")).to_have_text("plum")
    near = page.locator("[data-gallery=near] figure:visible")
    expect(near).to_have_count(8)
    page.keyboard.press("m")
    expect(near).to_have_count(24)


def test_names_and_ids_stay_text(page, new_world, tmp_path):
    classes = ["</script><img src=x>", "=sum(1,2)", 'é "a" & {{b}}', "__proto__"]
    names = {name: [name] for name in classes} | {"<i>mint</i>": ["<i>mint</i>"]}
    world = new_world(names=names, classes=classes, each=20, ids="=<b>{}+#%20?'\\é\u2028/.x".format)
    out, file = tmp_path / "a #1 100%", tmp_path / "marks.jsonl"
    world.build(out)
    visit(page, out, "overview")
    expect(page.locator("#class-list b")).to_have_text(classes)
    assert page.locator("img, i").count() == 0
    expected = []
    for number, name in enumerate(classes):
        cards = visit(page, out, f"class-{number}")
        expect(page.locator("#class-view h1")).to_have_text(name)
        expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 64)
        expected.append(Mark(ids(cards, 1)[0], name, True, False))
        page.keyboard.press("r")
    assert save(page, file, classes) == expected
    assert world.build(out, marks=file).run["counts"]["kept_by_origin"]["marked"] == len(classes)


def test_a_page_without_its_files_shows_ids(page, built, tmp_path):
    shutil.copy(built / "report.html", tmp_path)
    cards = visit(page, tmp_path, "class-0")
    expect(page.locator("#class-view h1")).to_have_text(worlds.CLASSES[0])
    expect(cards.first.locator(".picture")).to_have_text(ids(cards, 1)[0])


@pytest.mark.parametrize(("rule", "claims"), [("judge", True), ("paper", False)])
def test_a_class_page_claims_a_precision_only_if_the_build_does(page, world, tmp_path, rule, claims):
    world.build(tmp_path, {"labels.rule": rule, "min_confidence": 0.1})
    expect(visit(page, tmp_path, "class-0").first).to_be_visible()
    assert ("estimated precision" in page.locator("#class-view .summary").inner_text()) == claims
