// A class's page: every image that it kept or dropped.

/** The images that pass the filter, in the order shown. */
let filtered = [];

/** The open class's number, or -1. */
function openClass() {
  const found = Number(/^class-(\d+)$/.exec(viewName())?.[1]);
  return found < names.length ? found : -1;
}

/** What the card says under the image. */
function story(image, label) {
  const notes = {
    clicked: "",
    low_confidence: "below the cut",
    relabelled: `from ${image.clicked}`,
    rival: `rival: ${image.other}`,
    two_classes: `also ${image.label === label ? image.other : image.label}`,
  };
  const note = notes[image.outcome] ?? spoken(image.outcome);
  return [confidenceIn(image, label) ? image.confidence.toFixed(2) : "–", note];
}

const chip = (text, count, tag = "span", properties = {}) =>
  element(tag, properties, text, ...(count === undefined ? [] : [" ", element("small", {}, number(count))]));

function showFacts(entry) {
  const precision = entry.precision === null ? "" : ` · ${percent(entry.precision)} estimated precision`;
  write("#class-view h1", entry.name);
  write("#class-view .summary", `${number(entry.kept)} kept · ${number(entry.dropped)} dropped${precision}`);
  const link = ([name, count]) => chip(name, count, "a", { href: `#class-${classNumbers.get(name)}` });
  const facts = {
    Attention: entry.concerns.map((concern) => chip(concern, undefined, "mark")),
    Queries: entry.queries.map((query) => chip(query)),
    Rivals: entry.rivals.map(([name, count]) => chip(name, count)),
    "Confused with": entry.confused.map(link),
  };
  one("#facts").replaceChildren(definitions(Object.entries(facts)));
}

/** A button for the kept, one for the dropped, and one for each outcome. Gives the images behind each. */
function showFilters(images, show) {
  const groups = new Map();
  const lines = Object.entries({ kept: true, dropped: false }).map(([side, isKept]) => {
    const members = images.filter((image) => Boolean(image.split) === isKept);
    const outcomes = [...Map.groupBy(members, (image) => image.outcome)].sort(
      (a, b) => b[1].length - a[1].length,
    );
    const buttons = [[side, members], ...outcomes].map(([name, group]) => {
      groups.set(name, group);
      const onclick = () => (selected.clear(), setOptions({ show: name }));
      return chip(spoken(name), group.length, "button", {
        onclick,
        ariaPressed: name === show,
        title: data.meanings[name] ?? "",
      });
    });
    return element("div", {}, ...buttons);
  });
  one("#filters").replaceChildren(...lines);
  return groups;
}

async function showClass(isWanted) {
  const [view, entry] = [one("#class-view"), data.classes[openClass()]];
  showFacts(entry);
  if (!loaded.has(entry.name))
    for (const part of all("#filters, .pager, .gallery", view)) part.replaceChildren();
  filtered = [];
  const images = await imagesOf(entry.name);
  if (!isWanted()) return;
  const { show = entry.kept ? "kept" : "dropped", order } = options();
  const group = showFilters(images, show).get(show) ?? [];
  // Mistakes lie nearest the cut, on either side of it.
  one("#order").value = order ?? (group[0]?.split ? "rising" : "falling");
  filtered = one("#order").value === "rising" ? group : group.toReversed();
  const cards = paged(view, filtered).map((image) =>
    card(image, entry.name, { caption: story(image, entry.name) }),
  );
  one(".gallery", view).replaceChildren(...cards);
  write("#select-all", `Select all ${number(filtered.length)}`);
  write("#meaning", data.meanings[show] ?? "");
  const lacking = images.filter((image) => image.source === null).length;
  const command = `autoset thumbnails DATASET '${entry.name.replaceAll("'", "'\\''")}'`;
  if (lacking)
    write("#notice", `Without a thumbnail yet: ${counted(lacking, "image")}. Run ${command}, and reload.`);
}

one("#order").onchange = ({ target }) => setOptions({ ...options(), order: target.value, page: 1 });
one("#select-all").onclick = () => selectAll(filtered);
one("#deselect").onclick = deselect;
