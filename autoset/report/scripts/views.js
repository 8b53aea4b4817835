// Moving between the page's views, and the list of marks.

const classLinks = all("#class-list a");

/** An image is found in the list of the class that holds it, or else shows only its ID. */
async function showMarks(isWanted) {
  const keys = paged(one("#marks-view"), markedKeys().reverse());
  const homes = keys.flatMap((key) => [names[given.get(key)?.[0].subject], changes.get(key)?.shownAs]);
  const lists = await Promise.allSettled(
    [...new Set(homes)].filter((name) => classNumbers.has(name)).map(imagesOf),
  );
  if (!isWanted()) return;
  const found = new Map(keys.map((key) => JSON.parse(key).image_id).map((id) => [id, featured.get(id)]));
  for (const image of lists.flatMap((list) => list.value ?? [])) {
    if (found.has(image.image_id) && !found.get(image.image_id)?.source) found.set(image.image_id, image);
  }
  const cards = keys
    .filter((key) => marksOf(key).length)
    .map((key) => {
      const about = JSON.parse(key);
      const label = rightLabel(about) ?? marksOf(key).at(-1).label;
      const made = card(found.get(about.image_id) ?? about, label, {
        caption: [label, isNew(key) ? "new" : ""],
      });
      // This one card stands for all that was said of the image.
      const [target, { mark }] = [targets.get(made), targets.get(made)];
      target.mark = (truth) => (truth === undefined ? change(key, { marks: [] }) : mark(truth));
      return made;
    });
  one("#marks-view .gallery").replaceChildren(...cards);
}

const views = { class: showClass, questions: showQuestions, audit: showAudit, marks: showMarks };
let drawings = 0;

/** Show what the address names, at its start or at an earlier `place`. */
async function draw(place) {
  const named = ["questions", "audit", "marks"].includes(viewName()) ? viewName() : "overview";
  const [view, own] = [openClass() < 0 ? named : "class", ++drawings];
  for (const article of all("article")) article.hidden = article.id !== `${view}-view`;
  for (const link of all("nav a"))
    link.ariaCurrent = link.hash === `#${view === "class" ? viewName() : view}` ? "page" : null;
  one("footer").hidden = view === "overview";
  preview.hidden = true;
  write("#notice", "");
  // A list that loads slowly must not be drawn over a later view.
  const isWanted = () => own === drawings;
  try {
    await views[view]?.(isWanted);
  } catch (error) {
    if (isWanted()) write("#notice", error.message);
  }
  if (!isWanted()) return;
  refresh();
  one("nav [aria-current]").scrollIntoView({ block: "nearest" });
  scrollTo(0, place?.top ?? 0);
  const shown = visibleTargets();
  // An audit, or a round of questions, goes on where it was left.
  const next = !place && ["audit", "questions"].includes(view) && shown.find((made) => !made.dataset.mark);
  (next || shown[place?.focus] || shown[0])?.focus({ preventScroll: !next });
}

/** By entry in the browser's history: where the user was on leaving it. */
const places = new Map();
let entry;

function route() {
  chooser.close();
  places.set(entry, { top: scrollY, focus: visibleTargets().indexOf(document.activeElement) });
  if (!history.state) history.replaceState(Math.random(), "");
  entry = history.state;
  selected.clear();
  done = [];
  return draw(places.get(entry));
}

function refresh() {
  visibleTargets().forEach(paint);
  one("#selection").hidden = !selected.size;
  write("#selection span", `${number(selected.size)} selected`);
  refreshAudit();
  refreshQuestions();
  refreshStatus();
}

one("#find").oninput = ({ target }) => {
  const links = matching(names, target.value).map((name) => classLinks[classNumbers.get(name)]);
  const found = new Set(links);
  for (const link of classLinks) link.hidden = !found.has(link);
  one("#class-list").prepend(...links);
  one("#class-list").scrollTop = 0;
  one("#no-class").hidden = found.size > 0;
};
one("#find").onkeydown = ({ key, target }) => {
  if (key === "Enter") one("#class-list a:not([hidden])")?.click();
  if (key === "Enter" || key === "Escape") target.blur();
};

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
resume(readDraft());
route();
