// The dialog that asks for another class.

const chooser = one("#chooser");

/** The likely classes come first. Resolves to undefined if the user backs out. */
function choose(image, label) {
  const [input, list] = [one("input", chooser), one("select", chooser)];
  const likely = [image.label, image.other, image.clicked].filter((name) => classNumbers.has(name));
  const choices = [...new Set([...likely, ...names])].filter((name) => name !== label);
  input.oninput = () => {
    list.replaceChildren(...matching(choices, input.value).map((name) => new Option(name, name)));
    list.selectedIndex = 0;
  };
  const { promise, resolve } = Promise.withResolvers();
  // The close event comes too late for a quick typist, whose next key must find the next card.
  const accept = () => list.value && (chooser.close(), resolve(list.value));
  chooser.onclose = () => chooser.open || resolve(undefined);
  chooser.onclick = ({ target }) =>
    target === chooser ? chooser.close() : list.contains(target) && accept();
  chooser.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) list.selectedIndex = (list.selectedIndex + step + list.length) % list.length;
    if (event.key === "Enter") accept();
    if (step || event.key === "Enter") event.preventDefault();
    event.stopPropagation();
  };
  input.value = "";
  input.oninput();
  chooser.showModal();
  return promise;
}
