"use strict";
// The page's data, and helpers for the scripts after this one. Names are only ever set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function pageName([name, title]) {
  return [html("bdi", {}, title || name), " ", html("small", {}, html("bdi", {}, title ? name : ""))];
}

// Sorts a table by the heading that holds this button. Numbers start with the largest.
function sortBy(button) {
  const heading = button.parentElement;
  const table = heading.closest("table");
  const isNumber = heading.classList.contains("number");
  const order = heading.getAttribute("aria-sort");
  const rising = order ? order === "descending" : !isNumber;
  for (const other of all("th", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const value = (row) => row.cells[heading.cellIndex].dataset.value;
  const compare = isNumber ? (a, b) => a - b : (a, b) => a.localeCompare(b);
  const rows = [...table.tBodies[0].rows].sort((a, b) => compare(value(a), value(b)) * (rising ? 1 : -1));
  table.tBodies[0].append(...rows);
}

// Makes a button append the items in ever larger parts, and say how many are left.
function paginate(button, items, firstPart, noun, append) {
  let shown = 0;
  const show = (size) => {
    const nodes = items.slice(shown, shown + size).map(append);
    shown += nodes.length;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${counted(items.length - shown, noun)} left)`;
    return nodes;
  };
  show(firstPart);
  button.onclick = () => {
    const [first] = show(Math.max(100, shown));
    first.tabIndex = -1;
    first.focus({ preventScroll: true });
  };
}

for (const button of all("[data-sort]")) button.onclick = () => sortBy(button);
for (const button of all("[data-pages]")) {
  const rows = button.previousElementSibling.tBodies[0];
  paginate(button, data.lists[button.dataset.pages], 0, data.noun, ([page, value]) =>
    rows.appendChild(
      html("tr", {}, html("td", { class: "name" }, ...pageName(data.pages[page])), html("td", { class: "number" }, value)),
    ),
  );
}
