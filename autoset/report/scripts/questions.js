// The Questions page. An answer is marks: of a word, or of the images that the question shows.

const example = (image_id) => featured.get(image_id) ?? { image_id };

/** "Right" says that the first group is the class, and "wrong" that the second is. */
function senseTarget({ label, examples, others }) {
  const [first, second] = [examples, others].map((ids) => ids.map((image_id) => ({ image_id, label })));
  // Marks that the user has made on single images may already say more, such as which class the others are.
  const isClass = (group) =>
    group.every(verdict) && 2 * group.filter((claim) => verdict(claim) === "right").length > group.length;
  const isNot = (group) => group.every(verdict) && !isClass(group);
  return {
    label,
    state: () => (isClass(first) && isNot(second) ? "right" : isClass(second) && isNot(first) ? "wrong" : ""),
    mark(truth) {
      const meant = truth ? first : second;
      for (const claim of [...first, ...second].filter((each) => verdict(each) !== "moved")) {
        setMark(claim, truth === undefined ? undefined : meant.includes(claim) ? label : null);
      }
    },
  };
}

function questionTarget(question) {
  const { kind, term, label, examples } = question;
  if (kind === "sense") return senseTarget(question);
  if (kind === "word") return claimTarget({ term }, label);
  const image = example(examples[0]);
  return { ...claimTarget(image, label), image };
}

function pictures(ids, label, title) {
  const tiles = ids.map((id) => {
    const tile = element("div", { className: "picture example" }, picture(example(id)));
    tile.onclick = () => enlarge(tile, { image: example(id), label });
    return tile;
  });
  return element("div", { className: "examples" }, ...(title ? [element("small", {}, title)] : []), ...tiles);
}

function showQuestions() {
  const sections = data.questions.map((question) => {
    const [{ kind, term, label, examples, others, stake }, made] = [question, copyOf("#question")];
    const [title, ...answers] = {
      word: [`Is “${term}” a kind of “${label}”?`, "Yes", "No"],
      sense: [`Which of these two groups is your “${label}”?`, "The first", "The second"],
      image: [`Is this image of the class “${label}”?`, "Yes", "No", "Another class"],
    }[kind];
    one("h2", made).textContent = title;
    one("p", made).textContent =
      `About ${counted(stake, "image")} ${stake === 1 ? "hangs" : "hang"} on this.`;
    const groups = {
      word: [[examples]],
      sense: [
        [examples, "First"],
        [others, "Second"],
      ],
      image: [[examples.slice(0, 1)]],
    }[kind];
    one(".groups", made).append(...groups.map(([ids, name]) => pictures(ids, label, name)));
    all("button", made).forEach((button, place) =>
      answers[place] ? button.append(answers[place]) : button.remove(),
    );
    made.dataset.kind = kind;
    targets.set(made, questionTarget(question));
    return made;
  });
  one("#question-list").replaceChildren(...sections);
}

function refreshQuestions() {
  const answered = data.questions.filter((question) => questionTarget(question).state());
  write("#question-count", `${answered.length} / ${data.questions.length}`);
  for (const made of all("#question-list [data-kind=image]")) {
    const { image, state } = targets.get(made);
    one("[value=moved]", made).textContent = state() === "moved" ? `→ ${rightLabel(image)}` : "Another class";
  }
}
