// A bond's items, or a collection's documents: ticks, which outlast Back and reload, and the filter.

import { currentRow, nextFinding, rows } from "./rows.js";

const byId = (id) => document.getElementById(id);
const boxes = [...document.querySelectorAll("input[type=checkbox][name=item]")];
const items = [...document.querySelectorAll("article.item")];
// Only ids are stored, and only until the tab is closed.
const storageKey = `ticks ${byId("approval")?.dataset.ticks}`;

function tally() {
  const ticked = boxes.filter((box) => box.checked);
  if (boxes.length) sessionStorage.setItem(storageKey, JSON.stringify(ticked.map((box) => box.value)));
  if (!byId("tally")) return;
  const hidden = boxes.filter((box) => box.closest("article").hidden).length;
  const filtered = hidden ? `, with ${hidden} hidden by the filter` : "";
  const unticked = `${boxes.length - ticked.length} ${byId("tally").dataset.unticked}`;
  byId("tally").value = `${ticked.length} ticked, ${unticked}${filtered}`;
}

function restoreTicks() {
  const ticked = JSON.parse(sessionStorage.getItem(storageKey));
  if (ticked) for (const box of boxes) box.checked = ticked.includes(box.value);
}

// The server says which items are clean. One that the filter hides is never ticked.
export function tickClean() {
  for (const row of rows()) for (const box of row.querySelectorAll("[data-clean]")) box.checked = true;
  tally();
}

export function untickAll() {
  for (const box of boxes) box.checked = false;
  tally();
}

export const toggleCurrent = () => currentRow()?.querySelector("input[type=checkbox]")?.click();

export function findNext() {
  if (!nextFinding() && byId("shown")) byId("shown").textContent = "No item shown has a finding.";
}

const GROUPS = {
  "": () => true,
  flagged: (item) => item.hasAttribute("data-flagged"),
  changed: (item) => item.hasAttribute("data-changed"),
  ticked: (item) => item.querySelector("[name=item]:checked"),
  unticked: (item) => item.querySelector("[name=item]:not(:checked)"),
};

function filter() {
  const wanted = byId("contains").value.trim().toLowerCase();
  const contains = (item) =>
    wanted === `#${item.dataset.number}` ||
    [...item.querySelectorAll(".title, .text")].some((each) => each.textContent.toLowerCase().includes(wanted));
  for (const item of items) item.hidden = !(GROUPS[byId("show").value](item) && contains(item));
  for (const item of items) if (!item.hidden && wanted) item.closest("details")?.setAttribute("open", "");
  const shown = items.filter((item) => !item.hidden).length;
  byId("shown").textContent = shown < items.length ? `Showing ${shown} of ${items.length}` : "";
  tally();
}

document.addEventListener("change", tally);
byId("tick-clean")?.addEventListener("click", tickClean);
byId("next-finding")?.addEventListener("click", findNext);
byId("toolbar")?.addEventListener("input", filter);
restoreTicks();
tally();
