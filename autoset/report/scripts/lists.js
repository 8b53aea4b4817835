// Each class's images, loaded when they are first needed. A kept image is one with a `split`.

function rows(columns) {
  const fields = Object.keys(columns);
  return columns.image_id.map((_, row) => {
    const image = {};
    for (const field of fields) image[field] = columns[field][row];
    return image;
  });
}

/** A part is in the page, or in a script beside it, which leaves its content on its own element. */
async function loadPart(part) {
  if (typeof part !== "string") return part;
  const script = element("script", { src: `${part}?${data.build}` });
  await new Promise((done) => document.head.append(Object.assign(script, { onload: done, onerror: done })));
  script.remove();
  if (!script.content) throw new Error(`Cannot load ${part}. Keep report.html beside its folder, report.`);
  if (script.content.build !== data.build)
    throw new Error("The dataset has been built again. Reload this page.");
  return script.content.images;
}

/** An image's confidence is in its best guess, which need not be the class that lists it. */
const confidenceIn = (image, label) => (image.label === label ? image.confidence : 0);

const loaded = new Map();

/** In order of rising confidence. */
async function imagesOf(name) {
  if (!loaded.has(name)) {
    const parts = await Promise.all(data.classes[classNumbers.get(name)].parts.map(loadPart));
    const images = parts.flatMap(rows);
    images.sort((a, b) => confidenceIn(a, name) - confidenceIn(b, name) || a.similarity - b.similarity);
    loaded.set(name, images);
  }
  return loaded.get(name);
}

const sample = rows(data.audit);
/** The images that the page itself holds, by ID. */
const featured = new Map([...sample, ...rows(data.examples)].map((image) => [image.image_id, image]));
