// Keyboard shortcuts. No single key signs anything: `s` and `r` only move the focus.

import { findNext, tickClean, toggleCurrent, untickAll } from "./items.js";
import { currentRow, move } from "./rows.js";
import { blackOutSelection } from "./selection.js";

const focusOn = (selector) => () => document.querySelector(selector)?.focus();
const follow = (key) => () => currentRow()?.querySelector(`[data-key=${key}]`)?.click();

const KEYS = new Map([
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["f", findNext],
  ["x", toggleCurrent],
  ["a", tickClean],
  ["n", untickAll],
  ["b", blackOutSelection],
  ["e", follow("e")],
  ["c", follow("c")],
  ["s", focusOn("#approve")],
  ["r", focusOn("#reason")],
  ["/", focusOn("input[type=search], #text")],
]);

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
