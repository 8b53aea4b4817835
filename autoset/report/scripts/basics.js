// What every script uses. Users' text only ever enters the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const names = data.classes.map((entry) => entry.name);
const classNumbers = new Map(names.map((name, place) => [name, place]));

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const write = (selector, text) => all(selector).forEach((found) => (found.textContent = text));
const copyOf = (template) => one(template).content.firstElementChild.cloneNode(true);
const spoken = (outcome) => outcome.replaceAll("_", " ");
const number = (count) => count.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A name's words, without case, accents or punctuation. An emoji is a word, and "c++" keeps its signs. */
function words(name) {
  const plain = name
    .toUpperCase()
    .toLowerCase()
    .normalize("NFKD")
    .replace(/['`‘’ʼ\u0300-\u036f]/g, "");
  return plain.match(/[\p{L}\p{M}\p{N}+#]+|\p{Extended_Pictographic}/gu) ?? [];
}

/** The names that hold `text`: "rose" itself, then "desert rose", then "rosemary", then "primrose". */
function matching(choices, text) {
  const typed = words(text);
  if (!typed.length) return choices.filter((name) => name.includes(text.trim()));
  const [spaced, joined] = [` ${typed.join(" ")}`, typed.join("")];
  const ranked = choices.map((name) => {
    const own = words(name);
    const [line, run] = [` ${own.join(" ")} `, own.join("")];
    const tests = [run === joined, line.includes(`${spaced} `), line.includes(spaced), run.includes(joined)];
    return { name, rank: tests.indexOf(true) };
  });
  ranked.sort((a, b) => a.rank - b.rank || a.name.length - b.name.length);
  return ranked.filter(({ rank }) => rank >= 0).map(({ name }) => name);
}
