// Keeping marks: in the browser's draft, which outlives reloads and rebuilds, and in the file that a build reads.

const draftKey = `autoset ${data.format} ${location.pathname}`;
let [isSaved, isDrafted] = [true, true];

function storeDraft() {
  const audit = standingAudit().claims;
  try {
    const draft = { build: data.build, changes: [...changes], isSaved, audit, draftedAudit };
    localStorage.setItem(draftKey, JSON.stringify(draft));
    isDrafted = true;
  } catch {
    isDrafted = false; // Storage is full or forbidden, so the changes last as long as the page.
  }
}

function readDraft() {
  try {
    return JSON.parse(localStorage.getItem(draftKey));
  } catch {
    return null;
  }
}

function resume(draft) {
  if (!draft) return;
  ({ isSaved, draftedAudit } = draft);
  changes = new Map(draft.changes);
  if (draft.build === data.build) return;
  // The dataset has been built again. Whatever that build was not given is still to do.
  changes = new Map(draft.changes.filter(([key, { marks }]) => !isGiven(key, marks)));
  draftedAudit = draft.audit.some((claim) => changes.has(keyOf(claim))) ? draft.audit : null;
  storeDraft();
}

/** JSON Lines, with every field in every line, as in a table. */
function marksFile() {
  const audited = new Map(standingAudit().claims.map((claim) => [keyOf(claim), claim]));
  const lines = markedKeys().flatMap((key) => {
    const [{ image_id = "", term = "" }, claim] = [JSON.parse(key), audited.get(key)];
    const line = (label, right, audit, skipped) =>
      JSON.stringify({
        image_id,
        term,
        label,
        mark: right ? "right" : "wrong",
        audit,
        skipped,
        format: data.format,
      });
    const others = marksOf(key).filter((mark) => mark.label !== claim?.label);
    return [
      ...(claim ? [line(claim.label, verdict(claim) === "right", true, claim.skipped)] : []),
      ...others.map((mark) => line(mark.label, mark.right, false, 0)),
    ];
  });
  return `${lines.join("\n")}\n`;
}

function save() {
  if (!markedKeys().length) return;
  const href = URL.createObjectURL(new Blob([marksFile()], { type: "application/jsonl" }));
  element("a", { href, download: "marks.jsonl" }).click();
  isSaved = true;
  storeDraft();
  refresh();
}

function refreshStatus() {
  const [marked, fresh] = [markedKeys().length, [...changes.keys()].filter(isNew).length];
  const unsaved = `${number(fresh)} not in this build. Not saved yet${isDrafted ? "" : ", and a reload would lose them"}`;
  const next = isSaved ? "Saved. Now build with --marks marks.jsonl" : unsaved;
  write("#status", fresh ? (marked ? next : "Build without --marks") : "No new marks");
  write("#mark-count", number(marked));
  const gone = new Set(
    changes
      .values()
      .flatMap(({ marks }) => marks.filter((mark) => !isListed(mark)).map((mark) => mark.label)),
  );
  write(
    "#unlisted",
    gone.size ? `Marks are set aside for classes that are no longer listed: ${[...gone].join(", ")}.` : "",
  );
  one("#save").disabled = !marked;
  one("#discard").disabled = !fresh && !gone.size;
}

one("#save").onclick = save;
one("#discard").onclick = () => {
  if (!confirm("Discard every mark that this build was not given? Saved files stay as they are.")) return;
  [changes, draftedAudit] = [new Map(), null];
  storeDraft();
  route();
};

// Another tab made a mark. If it shows a later build, this one would save a file that lacks that build's marks.
addEventListener("storage", ({ key }) => {
  const draft = key === draftKey && readDraft();
  if (draft && draft.build !== data.build) return location.reload();
  resume(draft);
  refresh();
});
addEventListener("beforeunload", (event) => !isSaved && !isDrafted && event.preventDefault());
