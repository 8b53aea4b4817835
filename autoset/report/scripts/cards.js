// How an image looks: on its card, and enlarged.

/**
 * By element that can be marked: `label`, `state()` and `mark(truth)`. A card also has its `image` and the
 * `caption` that it shows while unmarked.
 */
const targets = new WeakMap();
const visibleTargets = () => all("article:not([hidden]) [data-mark]");
const preview = one("#preview");

function picture(image) {
  const { source, image_id, term } = image;
  const absent = element("span", {}, term ? `“${term}”` : image_id);
  if (!source) return absent;
  const src = source.startsWith("data:") ? source : source.split("/").map(encodeURIComponent).join("/");
  const onerror = (event) => event.target.replaceWith(absent);
  return element("img", { loading: "lazy", decoding: "async", alt: image_id, onerror, src });
}

function claimTarget({ image_id, term }, label, inAudit) {
  const claim = { image_id, term, label };
  return { label, state: () => verdict(claim), mark: (truth) => setMark(claim, truth, inAudit) };
}

function card(image, label, { caption, inAudit = false }) {
  const made = copyOf("#card");
  made.dataset.id = image.image_id ?? "";
  one(".picture", made).append(picture(image));
  if (image.term) one("[value=moved]", made).remove();
  targets.set(made, { ...claimTarget(image, label, inAudit), image, caption, inAudit });
  return made;
}

function paint(made) {
  const { image, label, caption, state } = targets.get(made);
  const mark = (made.dataset.mark = state());
  for (const button of all(".actions button", made)) button.ariaPressed = button.value === mark;
  if (!caption) return;
  const [title, note = ""] = mark === "moved" ? [`→ ${rightLabel({ ...image, label })}`] : caption;
  one("b", made).textContent = title;
  one("small", made).textContent = note;
  one("input", made).checked = selected.has(image);
}

/** Why the image was kept or dropped. */
function reasons(image) {
  const { split, outcome, label, confidence } = image;
  const facts = {
    "Best guess": !split && confidence > 0 && label,
    Confidence: confidence > 0 && `${confidence.toFixed(3)} (the cut is ${data.cut})`,
    Similarity: confidence > 0 && `${image.similarity?.toFixed(2)} (its cosine with the class)`,
    "Most clicked": image.clicked,
    Alternative: image.other,
    Split: split,
  };
  const told = `${split ? `Kept as ${label}` : "Dropped"}. ${data.meanings[outcome]} (${spoken(outcome)}).`;
  return [
    element("p", {}, told),
    definitions(Object.entries(facts).map(([title, fact]) => [title, fact ? [fact] : []])),
  ];
}

/** From [title, children] pairs. Those without children are left out. */
function definitions(facts) {
  const known = facts.filter(([, children]) => children.length);
  return element(
    "dl",
    {},
    ...known.flatMap(([title, children]) => [element("dt", {}, title), element("dd", {}, ...children)]),
  );
}

/** `from` is the element that shows the image small. An audit gives no reasons, which would lead. */
function enlarge(from, { image, inAudit, label }) {
  preview.hidden = !image?.image_id;
  if (preview.hidden) return;
  preview.classList.toggle("left", from.getBoundingClientRect().right > innerWidth * 0.62);
  preview.replaceChildren(
    element("div", { className: "picture" }, picture(image)),
    ...(image.outcome && !inAudit ? reasons(image) : [element("b", {}, label)]),
    element("code", {}, image.image_id),
  );
}
