// The marks: those that the build was given, and the changes made here.
// A claim is {image_id, label}, "this image is of that class", or {term, label}, "this word is a kind of it".

/** An image has one key for all classes, since it is right for only one. A word may be a kind of several. */
const keyOf = ({ image_id, term, label }) => JSON.stringify(term ? { term, label } : { image_id });

/** By key: the marks, each with `label` and `right`. */
const given = Map.groupBy(data.marks, keyOf);

/** By key: {marks, shownAs, auditOf}. These marks replace the given ones. */
let changes = new Map();

/** The draft outlives the class list, and a build would refuse a mark about a class that is gone. */
const isListed = (mark) => classNumbers.has(mark.label);
const marksOf = (key) => (changes.get(key)?.marks ?? given.get(key) ?? []).filter(isListed);
const rightLabel = (claim) => marksOf(keyOf(claim)).findLast((mark) => mark.right)?.label;

/** The latest comes last. */
const markedKeys = () =>
  [...given.keys().filter((key) => !changes.has(key)), ...changes.keys()].filter(
    (key) => marksOf(key).length,
  );

function isGiven(key, marks) {
  const spelled = (each) =>
    each
      .map(({ label, right }) => `${right} ${label}`)
      .sort()
      .join("\n");
  return spelled(marks) === spelled(given.get(key) ?? []);
}

const isNew = (key) => changes.has(key) && !isGiven(key, marksOf(key));

/** What the marks say of a claim: "right", "wrong", "moved" or "". */
function verdict(claim) {
  const own = marksOf(keyOf(claim)).find((mark) => mark.label === claim.label);
  if (own?.right) return "right";
  return rightLabel(claim) !== undefined ? "moved" : own ? "wrong" : "";
}

/** Say that the truth is the class `truth`, or none that we know (null), or take back what was said. */
function setMark(claim, truth, inAudit = false) {
  const [key, { label }] = [keyOf(claim), claim];
  const marks = marksOf(key).filter((mark) => !mark.right && mark.label !== label && mark.label !== truth);
  if (truth !== undefined && truth !== label) marks.push({ label, right: false });
  if (truth) marks.push({ label: truth, right: true });
  const auditOf = truth === undefined ? undefined : inAudit ? data.build : changes.get(key)?.auditOf;
  change(key, { marks, shownAs: changes.get(key)?.shownAs ?? label, auditOf });
}

/** What the action in hand has replaced, so that it can be undone. */
let replaced = [];

/** An empty change is kept too: a file that was saved before it may still reach the next build. */
function change(key, wanted) {
  replaced.push([key, changes.get(key)]);
  changes.delete(key);
  if (wanted) changes.set(key, wanted);
}
