// Marking by mouse, one image or many, and undoing it.

/** Images of the open class, on any of its pages. */
const selected = new Set();
/** The actions in this view, and where each was made. */
let done = [];
let lastSelected;

function changed() {
  isSaved = false;
  storeDraft();
  refresh();
}

/** Carry out "right", "wrong", "moved" or "unmark" on `made`, or else on the selection. Resolves to whether it did. */
async function act(action, made) {
  const chosen = made
    ? [targets.get(made)]
    : [...selected].map((image) => ({ ...claimTarget(image, names[openClass()]), image }));
  const [{ image, label }] = chosen;
  if (action === "moved" && !image?.image_id) return false;
  const truth = action === "moved" ? await choose(image, label) : { right: label, wrong: null }[action];
  if (action === "moved" && truth === undefined) return false;
  replaced = [];
  for (const target of chosen) target.mark(truth);
  done.push({ replaced, hash: location.hash, place: visibleTargets().indexOf(made) });
  if (!made) selected.clear();
  changed();
  return true;
}

async function undo() {
  const last = done.pop();
  if (!last) return;
  replaced = [];
  for (const [key, before] of last.replaced.toReversed()) change(key, before);
  changed();
  if (last.hash !== location.hash) await turnTo(last.hash);
  visibleTargets()[last.place]?.focus();
}

/** Toggle a card of a class's page or, with `toHere`, select all from the last one to it. */
function select(made, toHere) {
  if (openClass() < 0) return;
  const { image } = targets.get(made);
  const ends = [filtered.indexOf(lastSelected), filtered.indexOf(image)];
  if (toHere && ends[0] >= 0) selectAll(filtered.slice(Math.min(...ends), Math.max(...ends) + 1));
  else if (!selected.delete(image)) selected.add(image);
  lastSelected = image;
  refresh();
}

function selectAll(images) {
  for (const image of images) selected.add(image);
  refresh();
}

function deselect() {
  selected.clear();
  refresh();
}

// The second half of a double click lands on whatever the first half opened or uncovered.
for (const type of ["mousedown", "click"]) {
  const ignore = (event) => {
    if (
      event.detail < 2 ||
      !event.target.closest("dialog, [data-mark], #preview .picture") ||
      event.target.matches("input[type=text]")
    )
      return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener(type, ignore, { capture: true });
}

document.addEventListener("click", ({ target, shiftKey, ctrlKey, metaKey }) => {
  if (target.closest("dialog, #preview code, .example")) return;
  const [made, button] = [target.closest("[data-mark]"), target.closest(".actions button")];
  if (!made) {
    preview.hidden = true;
    return button && act(button.value);
  }
  made.focus();
  if (button) act(button.value === made.dataset.mark ? "unmark" : button.value, made);
  else if (shiftKey || ctrlKey || metaKey || target.matches("input")) select(made, shiftKey);
  else enlarge(made, targets.get(made));
});

document.addEventListener("focusin", ({ target }) => {
  if (targets.has(target) && !preview.hidden) enlarge(target, targets.get(target));
});
