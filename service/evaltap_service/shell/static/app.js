// Keys and the colour scheme. Every page works without this.

const root = document.documentElement;
root.dataset.scheme = localStorage.scheme ?? "";

const rows = () => [...document.querySelectorAll(".row[tabindex]")];
let lastRow = null; // where j and k go on from, once the focus has left the rows
const currentRow = () => document.activeElement.closest(".row[tabindex]");
const takesText = (element) => element.matches("textarea, input:not([type=checkbox], [type=radio])");

function move(step) {
  const all = rows();
  const place = currentRow() ? all.indexOf(currentRow()) + step : all.indexOf(lastRow);
  all[Math.min(Math.max(place, 0), all.length - 1)]?.focus();
}

function targetOf(key) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const outsideRows = [...document.querySelectorAll(selector)].find((each) => !each.closest(".row"));
  // A key that decides must never reach past the highlighted row, to its whole theme.
  if (currentRow() && "pwn".includes(key)) return currentRow().querySelector(selector);
  return currentRow()?.querySelector(selector) ?? outsideRows;
}

function use(control) {
  if (control.matches("summary")) {
    control.parentElement.open = true;
    return control.parentElement.querySelector("input")?.focus();
  }
  control.matches("input") ? control.focus() : control.click();
}

// Where the button that is pressed is itself the answer, and none is the default, the choice stays open.
function submit(form) {
  const choices = form.querySelectorAll("button[name]");
  const chosen = form.querySelector("button[data-default]");
  if (choices.length > 1 && !chosen) return choices[0].focus();
  form.requestSubmit(chosen ?? choices[0]);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape" && !currentRow()) {
    if (takesText(target)) event.preventDefault(); // a search field would lose its text
    return lastRow ? lastRow.focus() : target.blur();
  }
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form && submit(target.form);
  if (event.ctrlKey || event.metaKey || event.altKey || takesText(target)) return;
  if (target.matches("select") && !target.closest(".filters")) return;
  if (key === "j" || key === "k") {
    event.preventDefault();
    return move(key === "j" ? 1 : -1);
  }
  if (key === "Enter" && target.matches(".row")) return target.querySelector("a")?.click();
  const control = !event.repeat && targetOf(key); // a held key must not promote the whole inbox
  if (!control) return;
  event.preventDefault();
  use(control);
});

document.addEventListener("focusin", () => (lastRow = currentRow() ?? lastRow));

// After an action, carry on from the row that took the place of the decided one.
document.addEventListener("submit", (event) => {
  sessionStorage.row = rows().indexOf(event.target.closest(".row") ?? lastRow);
});

// A filter applies at once, and keeps the focus so that the arrow keys can go on to its next value.
document.addEventListener("change", ({ target }) => {
  if (takesText(target) || !target.closest(".filters:not(.picker)")) return;
  sessionStorage.filter = target.name;
  target.form.requestSubmit();
});

// The lists that were seen, the latest first, so that going back finds the same filters and row.
const places = JSON.parse(sessionStorage.places ?? "[]");
const isHere = (place) => place.path === location.pathname;
function search() {
  const query = new URLSearchParams(location.search);
  query.delete("done");
  return query.size ? `?${query}` : "";
}
addEventListener("pagehide", () => {
  if (!rows().length) return;
  const place = { path: location.pathname, search: search(), row: rows().indexOf(lastRow) };
  sessionStorage.places = JSON.stringify([place, ...places.filter((each) => !isHere(each))].slice(0, 20));
});

document.addEventListener("DOMContentLoaded", () => {
  const all = rows();
  const isBack = sessionStorage.back || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  const before = isBack ? places.find(isHere)?.row : undefined;
  all[Math.min(Number(sessionStorage.row ?? before ?? -1), all.length - 1)]?.focus();
  sessionStorage.removeItem("back");
  for (const link of document.querySelectorAll("[data-back]")) {
    const place = places.find((each) => !isHere(each) && each.path.endsWith(link.dataset.back));
    if (place) link.href = place.path + place.search;
    link.addEventListener("click", () => (sessionStorage.back = "yes"));
  }
  const editor = location.hash === "#edit" && targetOf("e");
  if (editor) use(editor);
  document.querySelector(`.filters [name="${CSS.escape(sessionStorage.filter ?? "")}"]`)?.focus();
  sessionStorage.removeItem("row");
  sessionStorage.removeItem("filter");
  document.getElementById("scheme")?.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    localStorage.scheme = root.dataset.scheme = (root.dataset.scheme || system) === "dark" ? "light" : "dark";
  });
});
