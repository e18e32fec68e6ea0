// Moves the focus through a page's items or table rows, starting from wherever the reader is.

let last = null;
document.addEventListener("focusin", (event) => {
  last = event.target.closest("article, tbody tr") ?? last;
});

export const rows = () =>
  [...document.querySelectorAll("article, tr:has([data-stop])")].filter(
    (row) => !row.hidden && !row.closest("details:not([open])"),
  );

// The edge below which rows are not covered by the toolbar.
const top = () => Math.max(0, stuck()?.bottom ?? 0);

function stuck() {
  const box = document.getElementById("toolbar")?.getBoundingClientRect();
  return box?.top <= 0 ? box : null;
}

function isOnScreen(row) {
  const box = row.getBoundingClientRect();
  return box.bottom > top() && box.top < innerHeight;
}

// The row that last had the focus, unless the reader has scrolled away from it.
export const currentRow = () => (rows().includes(last) && isOnScreen(last) ? last : null);

export function focusRow(row) {
  if (!row) return;
  (row.querySelector("[data-stop]") ?? row).focus({ preventScroll: true });
  row.scrollIntoView({ block: row.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

// The rows from the reader's place on, in the direction of `step`.
function ahead(step) {
  const all = rows();
  const current = currentRow();
  const firstOnScreen = all.findIndex((row) => row.getBoundingClientRect().bottom > top());
  const start = current ? all.indexOf(current) + step : firstOnScreen < 0 ? all.length - 1 : firstOnScreen;
  return step > 0 ? all.slice(start) : all.slice(0, start + 1).reverse();
}

export const move = (step) => focusRow(ahead(step)[0]);

export function nextFinding() {
  const flagged = [...ahead(1), ...rows()].find((row) => row.hasAttribute("data-flagged"));
  focusRow(flagged);
  return Boolean(flagged);
}
