// Keeps a page current by fetching it again, and says so when it cannot.

const PAUSE_MS = 2000;
const DEADLINE_MS = 20000;
const main = document.querySelector("main[data-refreshes]");

async function fetchPage() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(DEADLINE_MS) };
  const response = await fetch(location.href, options);
  if (!response.ok) throw new Error(`the console answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The focus follows its link and not its row, so that Enter never opens what has moved up.
function show(page) {
  const fresh = page.querySelector("main");
  if (fresh.innerHTML === main.innerHTML) return;
  const name = (element) => element.getAttribute("href") ?? element.id;
  const focused = main.contains(document.activeElement) && name(document.activeElement);
  main.replaceChildren(...fresh.childNodes);
  document.title = page.title;
  [...main.querySelectorAll("a, button")].find((each) => name(each) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    show(await fetchPage());
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
  setTimeout(refresh, PAUSE_MS);
}

if (main) setTimeout(refresh, PAUSE_MS);
