// For a reason of only spaces, the browser's own message speaks of a format.

for (const field of document.querySelectorAll("input[name=reason][pattern]")) {
  const explain = () =>
    field.setCustomValidity(field.validity.patternMismatch ? "Give a reason in a few words, not only spaces." : "");
  field.addEventListener("input", explain);
  field.addEventListener("invalid", explain);
}
