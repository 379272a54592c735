// Names are only ever set as text. MLflow's frame refuses links to a place in the page, so this scrolls.
const all = (selector) => [...document.querySelectorAll(selector)];
const MOST_HITS = 20;

function show(topic, scroll) {
  const wanted = document.getElementById(`topic-${topic}`);
  if (!wanted) return;
  for (const detail of all(".detail")) detail.hidden = detail !== wanted;
  for (const one of all("#list tr[data-topic], #map [data-topic]")) {
    one.classList.toggle("chosen", one.dataset.topic === topic);
  }
  const top = wanted.getBoundingClientRect().top;
  if (scroll && (top < 0 || top > innerHeight - 200)) wanted.scrollIntoView();
}

function sort(button) {
  const head = button.parentElement, key = button.dataset.sort;
  const order = head.getAttribute("aria-sort");
  const rising = order ? order === "descending" : key === "name";
  for (const other of all("#list th")) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const rows = all("#list tr[data-topic]");
  const compare = key === "name" ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
  rows.sort((a, b) => compare(a.dataset[key], b.dataset[key]) * (rising ? 1 : -1));
  rows[0].parentElement.append(...rows);
}

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function hit([name, title, topics]) {
  const item = element("li", "");
  item.append(element("bdi", title || name), " ", element("small", title ? name : ""));
  for (const [topic, percent] of topics) {
    const button = element("button", ` ${percent}%`);
    button.dataset.topic = topic;
    button.prepend(document.querySelector(`#list [data-topic="${topic}"] .chip`).cloneNode(true));
    item.append(" ", button);
  }
  return item;
}

const pages = JSON.parse(document.getElementById("pages").textContent);
document.getElementById("search").oninput = ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = ([name, title]) => words.every((word) => `${name} ${title}`.toLowerCase().includes(word));
  const found = words.length ? pages.filter(has) : [];
  const items = found.slice(0, MOST_HITS).map(hit);
  if (found.length > MOST_HITS) items.push(element("li", `and ${found.length - MOST_HITS} more`));
  if (words.length && !found.length) items.push(element("li", `None among the ${pages.length} commonest.`));
  document.getElementById("hits").replaceChildren(...items);
};

document.onclick = (event) => {
  const [topic, sorter, link] = ["[data-topic]", "[data-sort]", "nav a"].map((one) => event.target.closest(one));
  if (topic) show(topic.dataset.topic, true);
  if (sorter) sort(sorter);
  if (link) {
    event.preventDefault();
    const section = document.querySelector(link.hash);
    section.querySelector(":scope > details")?.setAttribute("open", "");
    section.scrollIntoView();
  }
};

show(document.querySelector("#list tr[data-topic]").dataset.topic, false);
