// Offers to black out the text that is selected in one item. The server does it, from the offsets.

const offer = document.getElementById("black-out-selection");
// A tap on the button ends the selection before its click arrives.
const LINGER_MS = 400;
let hiding;

const textAround = (node) => (node.parentElement?.closest("article") ?? node).querySelector?.("[data-item]");

// In code points, as the server counts. A point outside the text counts as its nearer end.
function offsetOf(text, node, offset) {
  const before = new Range();
  before.selectNodeContents(text);
  const side = before.comparePoint(node, offset);
  if (side < 0) return 0;
  if (side === 0) before.setEnd(node, offset);
  return [...before.toString()].length;
}

// A triple click ends at the start of the next block, so both ends' items are tried.
function selectedPlace() {
  if (getSelection().rangeCount !== 1) return null;
  const range = getSelection().getRangeAt(0);
  const texts = new Set([range.startContainer, range.endContainer].map(textAround).filter(Boolean));
  const places = [...texts].flatMap((text) => {
    const start = offsetOf(text, range.startContainer, range.startOffset);
    const end = offsetOf(text, range.endContainer, range.endOffset);
    return start < end ? [`${text.dataset.item}:${start}-${end}`] : [];
  });
  return places.length === 1 ? places[0] : null;
}

function placeOffer() {
  if (offer.hidden || getSelection().isCollapsed) return;
  const box = getSelection().getRangeAt(0).getBoundingClientRect();
  offer.style.setProperty("--x", `${box.left + box.width / 2}px`);
  offer.style.setProperty("--y", `${box.bottom}px`);
}

function showOffer() {
  const place = selectedPlace();
  clearTimeout(hiding);
  if (place) Object.assign(offer, { value: place, hidden: false });
  else hiding = setTimeout(() => (offer.hidden = true), LINGER_MS);
  placeOffer();
}

export function blackOutSelection() {
  if (offer && !offer.hidden) offer.click();
}

if (offer) {
  document.addEventListener("selectionchange", showOffer);
  document.addEventListener("scroll", placeOffer);
  offer.addEventListener("mousedown", (event) => event.preventDefault());
}
