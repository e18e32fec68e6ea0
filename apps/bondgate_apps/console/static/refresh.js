// Keeps a page current. One that refreshes is updated in place. One that waits for a part is loaded again once that
// part is back. Either shows a warning while the console cannot be reached.

const PAUSE_MS = 2000;
const DEADLINE_MS = 30000;
const content = document.getElementById("content");

const awaited = (root) => [...root.querySelectorAll("[data-waits]")].map((each) => each.dataset.waits).join("\n");
const refreshes = () => content.hasAttribute("data-refreshes");
const isTypedIn = () =>
  [...content.querySelectorAll("input:not([type=hidden]), textarea")].some(
    (each) => each.value !== each.defaultValue || (each.name !== "item" && each.checked !== each.defaultChecked),
  );

async function fetchPage() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(DEADLINE_MS) };
  const response = await fetch(location.href, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("content")) throw new Error(`the console answered ${response.status}`);
  return page;
}

// Restore the focus by link, not by row, so that Enter never opens an entry that has moved into that row.
function swap(page, fresh) {
  const name = (element) => element.getAttribute("href") ?? (element.id || element.outerHTML);
  const focused = content.contains(document.activeElement) && name(document.activeElement);
  content.replaceChildren(...fresh.childNodes);
  document.title = page.title;
  [...content.querySelectorAll("a, button, input")].find((each) => name(each) === focused)?.focus({ preventScroll: true });
}

function show(page) {
  const fresh = page.getElementById("content");
  if (isTypedIn()) return;
  if (refreshes()) {
    content.toggleAttribute("data-refreshes", fresh.hasAttribute("data-refreshes"));
    if (fresh.innerHTML !== content.innerHTML) swap(page, fresh);
  } else if (awaited(fresh) !== awaited(content)) {
    location.reload();
  }
}

// A page that is slow to make is asked for less often.
async function refresh() {
  const stale = document.getElementById("stale");
  const started = performance.now();
  try {
    show(await fetchPage());
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
  schedule(Math.max(PAUSE_MS, performance.now() - started));
}

function schedule(pause) {
  if (refreshes() || awaited(content)) setTimeout(refresh, pause);
}

// A form's failure stays on the screen. It takes the address of the form's page, so that a reload sends nothing again.
if (content?.hasAttribute("data-posted")) {
  if (document.referrer.startsWith(`${location.origin}/`)) history.replaceState(null, "", document.referrer);
} else if (content) {
  schedule(PAUSE_MS);
}
