"""The report in headless Chromium, opened from disk."""

import shutil

import outputs
import pytest
from playwright.sync_api import expect, sync_playwright
from reports import read, rewrite
from scipy.stats import binomtest
from worlds import CLASSES

from autoset import BuiltDataset
from autoset.evaluation import audit
from autoset.inputs import marks
from autoset.inputs.marks import Mark
from autoset.inputs.queries import normalise_one
from autoset.report import lists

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
    context, faults = browser.new_context(offline=True), []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    yield page
    context.close()
    assert not faults


def visit(page, out, view):
    page.goto("about:blank")
    page.goto(f"{(out / 'report.html').as_uri()}#{view}")
    return page.locator("figure:visible")


def ids(cards):
    expect(cards.first).to_be_visible()
    return cards.evaluate_all("cards => cards.map(card => card.dataset.id)")


def on_all_pages(page, cards):
    seen, onward = ids(cards), page.locator(".tools [aria-label='Next page']:enabled")
    while onward.count():
        onward.click()
        seen += ids(cards)
    return seen


def card(page, image_id):
    return page.locator(f"figure[data-id={image_id}]:visible")


def show(page, name):
    page.locator("#filters button", has_text=name).click()


def save(page, path, classes=CLASSES):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save marks").click()
    download.value.save_as(path)
    return marks.read(path, classes)


def test_mark_save_rebuild_and_mark_again(page, world, built, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "THUMBNAILS", 100)
    out, file = outputs.copy(built, tmp_path / "out"), tmp_path / "marks.jsonl"
    relabelled = outputs.manifest(out).query("origin == 'relabelled'").label
    wrong, number = relabelled.index[0], CLASSES.index(name := relabelled.iloc[0])
    other = CLASSES[number - 1]
    cards = visit(page, out, f"class-{number}")
    moved, *later = [image for image in ids(cards) if image != wrong][:9]
    card(page, wrong).get_by_label("Wrong").click()
    card(page, moved).get_by_label("Another class").click()
    page.get_by_role("option", name=other).click()
    show(page, "dropped")
    rescued = ids(cards)[0]
    cards.first.get_by_label("Right").click()
    first_round = save(page, file)
    page.reload()
    expect(page.locator("#status")).to_contain_text("Saved.")
    show(page, "kept")
    for image in later:
        card(page, image).press("r")

    world.build(out, marks=file)
    assert (out / "report/0-0.js").exists()
    kept = outputs.manifest(out).label
    assert [kept.get(image) for image in (wrong, moved, rescued)] == [None, other, name]
    page.reload()
    expect(page.locator("#status")).to_have_text("8 not in this build. Not saved yet")
    expect(card(page, rescued)).to_have_attribute("data-mark", "right")
    show(page, "marked wrong")
    assert ids(cards) == [wrong]
    assert save(page, file) == [*first_round, *(Mark(image, name, True, False) for image in later)]

    visit(page, out, "marks")
    expect(cards.locator("img")).to_have_count(11)
    card(page, moved).press("Delete")
    assert {mark.image_id for mark in save(page, file)} == {wrong, rescued, *later}


def test_new_marks_outlive_a_change_of_classes_and_an_old_tab_follows(page, built, tmp_path):
    first, second = ids(visit(page, rewrite(built, tmp_path), "class-0"))[:2]
    page.keyboard.type("rr")
    classes = BuiltDataset(built).run["classes"]
    added = [*classes, classes[0] | {"name": "fig", "label_id": 4, "kept": 0}]
    rewrite(built, tmp_path, [Mark(first, "cherry", True, False)], classes=added)
    tab = page.context.new_page()
    visit(tab, tmp_path, "class-0")
    expect(page.locator("#class-list b").last).to_have_text("fig")
    expect(page.locator("#status")).to_contain_text("1 not in this build")
    card(page, second).press("c")
    page.keyboard.type("fig\n")
    expect(card(tab, second)).to_contain_text("→ fig")
    tab.close()

    visit(page, rewrite(built, tmp_path), "marks")
    expect(page.locator("#unlisted")).to_contain_text("no longer listed: fig")
    assert save(page, tmp_path / "marks.jsonl") == [Mark(second, "cherry", False, False)]


@pytest.fixture(scope="module")
def crowded(built, tmp_path_factory):
    """Every image is in the first class, so that it has several pages, in a file of their own."""
    stored = BuiltDataset.decisions

    def as_cherries(*arguments):
        table = stored(*arguments)
        for name in "label", "clicked":
            table = table.set_column(table.column_names.index(name), name, [["cherry"] * len(table)])
        return table

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BuiltDataset, "decisions", as_cherries)
        patch.setattr(lists, "THUMBNAILS", 30)
        return rewrite(built, tmp_path_factory.mktemp("crowded"))


def test_every_image_is_reachable_in_order_of_confidence(page, built, crowded):
    kept, dropped = outputs.manifest(built), outputs.rejects(built)
    cards = visit(page, crowded, "class-0")
    seen = ids(cards)
    expect(page.locator(".tools .pager")).to_contain_text(f"1 to 96 of {len(kept)}")
    cards.last.press("w")
    expect(cards.first).to_be_focused()
    seen += ids(cards)
    assert sorted(seen) == list(kept.index)
    assert kept.confidence[seen].is_monotonic_increasing
    page.keyboard.press("u")
    expect(card(page, seen[95])).to_be_focused()
    page.get_by_label("Order").select_option("falling")
    assert ids(cards) == seen[::-1][:96]
    show(page, "relabelled")
    assert set(ids(cards)) == set(kept.index[kept.origin == "relabelled"])
    show(page, "dropped")
    assert sorted(on_all_pages(page, cards)) == list(dropped.index)
    expect(page.locator("#notice")).to_contain_text(f"{len(dropped) - 30} images. Run autoset thumbnails")
    show(page, "rival")
    assert set(ids(cards)) == set(dropped.index[dropped.reason == "rival"])
    cards.first.locator(".picture").click()
    expect(page.locator("#preview")).to_contain_text(
        "Dropped. It shows something that is not on the class list"
    )


def test_marking_many_at_once(page, built, crowded, tmp_path):
    cards, file = visit(page, crowded, "class-0"), tmp_path / "marks.jsonl"
    order = ids(cards)
    cards.nth(1).get_by_label("Select").click()
    cards.nth(4).locator(".picture").click(modifiers=["Shift"])
    cards.nth(2).press("x")
    page.keyboard.type("cplum\n")
    assert [mark.image_id for mark in save(page, file) if mark.label == "plum"] == [
        order[n] for n in (1, 3, 4)
    ]
    page.get_by_role("button", name="Select all").click()
    page.locator("#selection").get_by_role("button", name="Right").click()
    everything = save(page, file)
    assert sorted(everything) == [
        Mark(image, "cherry", True, False) for image in outputs.manifest(built).index
    ]
    page.keyboard.press("m")
    expect(page.locator("[data-mark=right]:visible")).to_have_count(len(everything) - 96)
    page.keyboard.press("u")
    expect(page.locator("[data-mark=moved]:visible")).to_have_count(3)
    expect(page.locator("#mark-count")).to_have_text("3")


def test_a_page_without_its_files_says_so(page, built, crowded, tmp_path):
    shutil.copy(crowded / "report.html", tmp_path)
    cards = visit(page, tmp_path, "audit")
    expect(cards.first.locator(".picture")).to_have_text(ids(cards)[0])
    visit(page, tmp_path, "class-0")
    expect(page.locator("#notice")).to_contain_text("Keep report.html beside its folder")
    (tmp_path / "report").mkdir()
    part = (crowded / "report/0-0.js").read_text()
    (tmp_path / "report/0-0.js").write_text(part.replace(read(crowded)[0]["build"], "another"))
    visit(page, tmp_path, "class-0")
    expect(page.locator("#notice")).to_contain_text("built again")


def test_answers_to_questions_are_saved_and_carried_on(page, built, tmp_path):
    file, plums, mints = tmp_path / "marks.jsonl", ["img003", "img009"], ["img005", "img011"]
    questions = [
        {"kind": "word", "label": "plum", "term": "damson", "examples": plums, "stake": 1200},
        {"kind": "sense", "label": "plum", "examples": mints, "others": plums, "stake": 40},
        {"kind": "image", "label": "plum", "examples": ["img001"], "stake": 1},
        {"kind": "word", "label": "lemon", "term": "damson", "examples": plums, "stake": 1},
    ]
    visit(page, rewrite(built, tmp_path, questions=questions), "questions")
    asked = page.locator("#question-list section")
    expect(asked.first).to_contain_text("Is “damson” a kind of “plum”? About 1,200 images hang on this.")
    expect(asked.nth(1).locator("img")).to_have_count(4)
    expect(asked.nth(1).locator("img").first).to_have_js_property("naturalWidth", 64)
    page.keyboard.type("rrclemon\nw")
    page.get_by_role("button", name="The second").click()
    given = save(page, file)
    assert set(given) == {
        Mark("", "plum", True, False, "damson"),
        Mark("", "lemon", False, False, "damson"),
        *(Mark(image, "plum", image in plums, False) for image in plums + mints),
        Mark("img001", "plum", False, False),
        Mark("img001", "lemon", True, False),
    }
    cards = visit(page, rewrite(built, tmp_path, given, questions=questions), "marks")
    expect(page.locator("#status")).to_have_text("No new marks")
    expect(page.locator("#question-count")).to_have_text("4 / 4")
    expect(cards.filter(has_text="damson")).to_have_count(2)
    assert save(page, file) == given


def test_an_audit_stays_known_until_another_replaces_it(page, built, tmp_path, caplog):
    file, before = tmp_path / "marks.jsonl", outputs.manifest(built).label
    sample = ids(visit(page, rewrite(built, tmp_path), "audit"))[:32]
    page.keyboard.type("r" * 24 + "wwwwc\n")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("w")
    interval = binomtest(24, 30).proportion_ci(method="wilson")
    measured = f"24 of 30 right, 95% interval {interval.low:.1%} to {interval.high:.1%}"
    expect(page.locator(".score")).to_contain_text(f"80.0% measured precision: {measured} 2 skipped")
    # An error that is picked out on a class's page is no part of the random sample.
    picked = [image for image in ids(visit(page, tmp_path, "class-0")) if image not in sample]
    card(page, picked[0]).press("w")
    given = save(page, file)
    audited = [mark for mark in given if mark.audit]
    judged = [(image, before[image], n < 24) for n, image in enumerate(sample) if n not in (29, 30)]
    assert [mark[:3] for mark in audited] == judged
    visit(page, tmp_path, "overview")
    expect(page.locator(".figures a")).to_contain_text(f"{measured} 2 skipped")

    # The first rebuild is given only some of the audit, and the second all of it.
    for obeyed in given[:10], given:
        visit(page, rewrite(built, tmp_path, obeyed), "overview")
        expect(page.locator(".figures a")).to_contain_text(f"of an earlier build: {measured} 2 skipped")
    second = ids(visit(page, tmp_path, "audit"))
    fresh = [image for image in second if image not in sample]
    card(page, fresh[0]).press("r")
    assert [mark for mark in save(page, file) if mark.audit] == audited
    assert audit.score(file, CLASSES).precision == 0.8
    assert "skipped 2" in caplog.text
    card(page, second[0]).focus()
    page.keyboard.type("r" * 20)
    assert {mark.image_id for mark in save(page, file) if mark.audit} == set(second[:20])


def test_moving_about_by_keyboard(page, built):
    cards = visit(page, built, "audit")
    order = ids(cards)
    page.keyboard.type("rwu")
    expect(cards.nth(1)).to_be_focused()
    expect(page.locator("#mark-count")).to_have_text("1")
    page.keyboard.type("r c")
    page.keyboard.press("Escape")
    expect(cards.nth(2)).to_be_focused()
    expect(cards.nth(2)).to_have_attribute("data-mark", "")
    expect(page.locator("#preview code")).to_have_text(order[2])
    expect(page.locator("#preview")).not_to_contain_text("Confidence")
    page.keyboard.press("ArrowDown")
    above, below = cards.nth(2).bounding_box(), page.locator(":focus").bounding_box()
    assert above["x"] == below["x"]
    assert above["y"] < below["y"]
    page.keyboard.type("/app\n")
    expect(page.locator("#class-view h1")).to_have_text("green apple")
    page.keyboard.press("n")
    expect(page.locator("#class-view h1")).to_have_text("plum")


def test_a_double_click_opens_the_chooser_and_going_back_closes_it(page, built):
    page.set_viewport_size({"width": 1280, "height": 500})
    cards = visit(page, built, "overview")
    link = page.locator(".sizes a").last
    link.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    link.click()
    for number in range(8):  # The chooser opens under some of these, and beside the others.
        page.keyboard.press("Escape")
        button = cards.nth(number).get_by_label("Another class")
        button.evaluate("button => scrollBy(0, button.getBoundingClientRect().top - 190)")
        button.dblclick()
        expect(page.locator("#chooser input")).to_be_focused()
    page.go_back()
    expect(page.locator("#chooser")).to_be_hidden()
    expect(page.locator("#mark-count")).to_have_text("0")
    assert page.evaluate("scrollY") == top > 0


def test_finding_a_class(page, built, tmp_path):
    names = ["primrose", "desert rose", "rosemary", "Rose", "black_eyed Susan", "Bishop’s Straße", "c++", "c"]
    classes = BuiltDataset(built).run["classes"]
    classes += [classes[0] | {"name": name, "label_id": 4 + n} for n, name in enumerate(names)]
    visit(page, rewrite(built, tmp_path, classes=classes), "overview")
    found = page.locator("#class-list b:visible")
    page.get_by_label("Find a class").fill("rose")
    expect(found).to_have_text(["Rose", "desert rose", "rosemary", "primrose"])
    for typed, name in [("black-eyed susan", names[4]), *((normalise_one(name), name) for name in names)]:
        page.get_by_label("Find a class").fill(typed)
        expect(found.first).to_have_text(name)
    page.get_by_label("Find a class").fill("")
    expect(found).to_have_text(CLASSES + names)


@pytest.mark.parametrize("width", [1280, 700, 390])
def test_reasons_are_readable_and_enlarging_enlarges(page, built, width):
    page.set_viewport_size({"width": width, "height": 800})
    cards = visit(page, built, "class-0?show=dropped")
    expect(cards.filter(has_text="rival: blueberry").first).to_be_visible()
    is_cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    assert page.locator("html, figure, figcaption, figcaption *").evaluate_all(is_cut) == 0
    cards.first.locator(".picture").click()
    large = page.locator("#preview img")
    assert large.bounding_box()["width"] > 1.8 * cards.first.bounding_box()["width"]
    expect(large).to_be_in_viewport(ratio=1)


def test_names_and_ids_stay_text(page, new_world, tmp_path):
    classes = ["</script><img src=x>", "=sum(1,2)", 'é "a" & {{b}}', "__proto__"]
    names = {name: [normalise_one(name)] for name in classes} | {"mint": ["mint"]}  # Logs lose their markup.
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
        expected.append(Mark(ids(cards)[0], name, True, False))
        page.keyboard.press("r")
    assert save(page, file, classes) == expected
    assert world.build(out, marks=file).run["counts"]["kept_by_origin"]["marked"] == len(classes)


def test_a_precision_is_claimed_only_if_the_build_does(page, built, tmp_path):
    first, *others = BuiltDataset(built).run["classes"]
    classes = [first | {"estimated_precision": None, "is_ambiguous": True}, *others]
    rewrite(built, tmp_path, classes=classes, estimated_precision=0.9, estimated_precision_at_best=0.97)
    visit(page, tmp_path, "overview")
    expect(page.locator(".figures")).to_contain_text("90% to 97% estimated precision")
    page.locator("#class-list a.concern", has_text="cherry").click()
    expect(page.locator("#facts")).to_contain_text("two unlike things")
    expect(page.locator("#class-view .summary")).not_to_contain_text("estimated precision")
    page.keyboard.press("n")
    expect(page.locator("#class-view .summary")).to_contain_text("estimated precision")
