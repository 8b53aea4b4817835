// The page's views, and the figures that follow the marks.

const number = (count) => count.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const classLinks = all("#class-list a");
const [MARKS_LISTED, ROW] = [300, 8];
let [unsaved, drafted, expanded] = [false, true, false];

function showClass(entry) {
  const view = one("#class-view");
  const dropped = entry.reasons.reduce((sum, [, count]) => sum + count, 0);
  const precision = entry.precision === null ? "" : ` · ${percent(entry.precision)} estimated precision`;
  one("h1", view).textContent = entry.name;
  one(".summary", view).textContent = `${number(entry.kept)} kept · ${number(dropped)} dropped${precision}`;
  const chip = (text, count, tag = "span", properties = {}) =>
    element(tag, properties, text, ...(count ? [element("small", {}, number(count))] : []));
  const facts = {
    Attention: entry.concerns.map((concern) => chip(concern, 0, "mark")),
    Queries: entry.queries.map((query) => chip(query)),
    Rivals: entry.rivals.map(([name, count]) => chip(name, count)),
    "Confused with": entry.confused.map(([name, count]) =>
      chip(name, count, "a", { href: `#class-${names.indexOf(name)}` }),
    ),
    Dropped: entry.reasons.map(([reason, count]) => chip(spoken(reason), count)),
  };
  const known = Object.entries(facts).filter(([, chips]) => chips.length);
  one("dl", view).replaceChildren(
    ...known.flatMap(([title, chips]) => [element("dt", {}, title), element("dd", {}, ...chips)]),
  );
  // In a small class, the two ends of the ranking meet.
  const { surest, near } = entry.galleries;
  const half = Math.ceil(new Set([...surest, ...near]).size / 2);
  const top = surest.slice(0, half);
  const galleries = { ...entry.galleries, surest: top, near: near.filter((row) => !top.includes(row)) };
  for (const gallery of all(".gallery", view)) {
    const members = galleries[gallery.dataset.gallery].map((row) => images[row]);
    gallery.replaceChildren(...members.map((image) => card(image, entry.name, story(image, entry.name))));
  }
  expand(expanded);
}

/** A class's page starts with one row of each gallery, so that it can be taken in at a glance. */
function expand(wanted) {
  expanded = wanted;
  for (const gallery of all("#class-view .gallery")) {
    const [rest, button] = [all("figure", gallery).slice(ROW), one(".more", gallery.previousElementSibling)];
    for (const figure of rest) figure.hidden = !expanded;
    button.hidden = !rest.length;
    button.textContent = expanded ? "Show fewer" : `Show ${rest.length} more`;
  }
}

function showAudit() {
  one("#audit-view .gallery").replaceChildren(...sample.map((image) => card(image, image.label, [image.label])));
  const earlier = measure(data.marks.filter(([, , , audited]) => audited).map(([, , right]) => ({ right })));
  one("#earlier").textContent = earlier.count
    ? `Before this build obeyed your marks, they measured ${percent(earlier.share)} (${interval(earlier)}).`
    : "";
}

function showMarks() {
  const [byId, ids] = [new Map(images.map((image) => [image.image_id, image])), markedIds().reverse()];
  const cards = ids.slice(0, MARKS_LISTED).map((image_id) => {
    const label = rightLabel(image_id) ?? marksOf(image_id).at(-1).label;
    return card(byId.get(image_id) ?? { image_id }, label, [label, changes.has(image_id) ? "new" : ""]);
  });
  one("#marks-view .gallery").replaceChildren(...cards);
  one("#unlisted").textContent = ids.length > cards.length ? `Showing the latest ${cards.length}.` : "";
}

const interval = ({ right, count, low, high }) =>
  `${right} of ${count} right, 95% interval ${percent(low)} to ${percent(high)}`;

/** The open class's number, or -1. */
const openClass = () => classLinks.findIndex((link) => link.hash === location.hash);

function route() {
  const entry = data.classes[openClass()];
  const view = entry ? "class" : ({ "#audit": "audit", "#marks": "marks" }[location.hash] ?? "overview");
  for (const article of all("article")) article.hidden = article.id !== `${view}-view`;
  for (const link of all("nav a")) {
    link.ariaCurrent = link.hash === (entry ? location.hash : `#${view}`) ? "page" : null;
  }
  ({ class: showClass, audit: showAudit, marks: showMarks })[view]?.(entry);
  one("footer").hidden = view === "overview";
  preview.hidden = true;
  one("nav [aria-current]").scrollIntoView({ block: "nearest" });
  scrollTo(0, 0);
  const cards = visibleCards();
  // An audit goes on where it was left.
  const next = view === "audit" && cards.find((figure) => !figure.dataset.mark);
  (next || cards[0])?.focus({ preventScroll: !next });
  refresh();
}

function refresh() {
  visibleCards().forEach(paint);
  const { marks, skipped } = audit();
  const [measured, marked] = [measure(marks), markedIds().length];
  const write = (selector, text) => all(selector).forEach((found) => (found.textContent = text));
  write(".measured", measured.count ? percent(measured.share) : "–");
  write(".interval", `measured precision: ${measured.count ? interval(measured) : "mark the audit sample"}`);
  write("#skipped", skipped ? `${skipped} skipped: leaving out hard images biases this` : "");
  write("#audit-count", `${measured.count} / ${sample.length}`);
  write("#mark-count", number(marked));
  const next = unsaved ? "Not saved yet" : "Now build with --marks marks.jsonl";
  write("#status", changes.size ? (marked ? next : "Build without --marks") : "No new marks");
  one("#save").disabled = !marked;
  one("#discard").disabled = !changes.size;
}

function save() {
  if (!markedIds().length) return;
  const href = URL.createObjectURL(new Blob([marksFile()], { type: "application/jsonl" }));
  element("a", { href, download: "marks.jsonl" }).click();
  unsaved = false;
  refresh();
}

function stepClass(by) {
  const link = classLinks[openClass() + by];
  if (link) location.hash = link.hash;
}

const pageKeys = {
  n: () => stepClass(1),
  p: () => stepClass(-1),
  m: () => expand(!expanded),
  s: save,
  "/": () => one("#find").select(),
  escape: () => (preview.hidden = true),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const [key, figure] = [event.key.toLowerCase(), event.target.closest("figure")];
  const enter = key.startsWith("arrow") && visibleCards()[0];
  const action = pageKeys[key] ?? (figure ? cardKeys[key] : enter && (() => enter.focus()));
  if (!action) return;
  event.preventDefault();
  action(figure);
});

document.addEventListener("marked", () => {
  [unsaved, drafted] = [true, storeDraft()];
  refresh();
});

one("#find").oninput = ({ target }) =>
  classLinks.forEach((link, number) => (link.hidden = !contains(names[number], target.value)));
one("#find").onkeydown = ({ key, target }) => {
  if (key === "Enter") classLinks.find((link) => !link.hidden)?.click();
  if (key === "Enter" || key === "Escape") target.blur();
};
for (const button of all(".more")) button.onclick = pageKeys.m;
one("#save").onclick = save;
one("#discard").onclick = () => {
  if (!confirm("Discard every change since this build? Saved files stay as they are.")) return;
  changes.clear();
  storeDraft();
  route();
};

function resume() {
  loadDraft();
  unsaved = changes.size > 0;
}

addEventListener("hashchange", route);
addEventListener("storage", () => (resume(), refresh())); // Another tab made a mark.
addEventListener("beforeunload", (event) => unsaved && !drafted && event.preventDefault());
resume();
route();
