// The keyboard.

/** To the next card (1) or the one before (-1), which may be on another page. */
async function step(made, by) {
  const shown = visibleTargets();
  const next = shown[shown.indexOf(made) + by];
  // The list of marks changes its order as they are made, so its pages do not follow on.
  const turned = !next && openClass() >= 0 && turnPage(pageNumber + by);
  if (turned) await turned;
  (turned ? visibleTargets().at(Math.min(by, 0)) : next)?.focus();
}

/** To the nearest card in the row below (1) or above (-1). */
function stepRow(made, by) {
  const rise = (other) => (other.offsetTop - made.offsetTop) * by;
  const aside = (other) => Math.abs(other.offsetLeft - made.offsetLeft);
  const beyond = visibleTargets().filter((other) => rise(other) > 0);
  beyond.sort((a, b) => rise(a) - rise(b) || aside(a) - aside(b))[0]?.focus();
}

function stepClass(by) {
  const link = classLinks[openClass() + by];
  if (link) location.hash = link.hash;
}

const marking = (action) => async (made) => {
  if (selected.size) await act(action);
  else if (made && (await act(action, made)) && action !== "unmark") await step(made, 1);
};

/** These need a card in focus. */
const cardKeys = {
  arrowright: (made) => step(made, 1),
  arrowleft: (made) => step(made, -1),
  arrowdown: (made) => stepRow(made, 1),
  arrowup: (made) => stepRow(made, -1),
  x: (made, event) => select(made, event.shiftKey),
  " ": (made) => (preview.hidden ? enlarge(made, targets.get(made)) : (preview.hidden = true)),
};

const pageKeys = {
  r: marking("right"),
  w: marking("wrong"),
  c: marking("moved"),
  delete: marking("unmark"),
  backspace: marking("unmark"),
  u: undo,
  a: () => openClass() >= 0 && selectAll(visibleTargets().map((made) => targets.get(made).image)),
  m: (_, event) =>
    one("article:not([hidden]) .pager input") && turnPage(pageNumber + (event.shiftKey ? -1 : 1)),
  n: () => stepClass(1),
  p: () => stepClass(-1),
  s: save,
  "/": () => one("#find").select(),
  escape: () => (preview.hidden ? deselect() : (preview.hidden = true)),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const [key, made] = [event.key.toLowerCase(), event.target.closest("[data-mark]")];
  const first = key.startsWith("arrow") && visibleTargets()[0];
  const action = pageKeys[key] ?? (made ? cardKeys[key] : first && (() => first.focus()));
  if (!action) return;
  event.preventDefault();
  action(made, event);
});
