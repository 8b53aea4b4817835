// Long lists, a page at a time. The address holds the options of a view: #class-3?show=dropped&page=2.

const PAGE = 96;
const viewName = () => location.hash.slice(1).split("?")[0];
const options = () => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
let [pageNumber, pageCount] = [1, 1];

/** Within a view, so that the browser's Back leaves the view. */
function turnTo(hash) {
  history.replaceState(history.state, "", hash);
  return draw({ top: Math.min(scrollY, one("#filters").offsetTop) });
}

const setOptions = (wanted) => turnTo(`#${viewName()}?${new URLSearchParams(wanted)}`);

function turnPage(page) {
  if (page >= 1 && page <= pageCount && page !== pageNumber) return setOptions({ ...options(), page });
}

/** The items of the page that the address asks for. It also fills in the pagers of `view`. */
function paged(view, items) {
  pageCount = Math.max(Math.ceil(items.length / PAGE), 1);
  pageNumber = Math.min(Math.max(parseInt(options().page) || 1, 1), pageCount);
  const start = (pageNumber - 1) * PAGE;
  const shown = items.slice(start, start + PAGE);
  for (const holder of all(".pager", view)) {
    const pager = copyOf("#pager");
    const [[back, on], input] = [all("button", pager), one("input", pager)];
    one("span", pager).textContent =
      `${number(start + 1)} to ${number(start + shown.length)} of ${number(items.length)}`;
    Object.assign(back, { disabled: pageNumber === 1, onclick: () => turnPage(pageNumber - 1) });
    Object.assign(on, { disabled: pageNumber === pageCount, onclick: () => turnPage(pageNumber + 1) });
    const onchange = () => turnPage(Math.min(Math.round(input.valueAsNumber), pageCount));
    Object.assign(input, { value: pageNumber, max: pageCount, onchange });
    holder.replaceChildren(...(pageCount > 1 ? [pager] : []));
  }
  return shown;
}
