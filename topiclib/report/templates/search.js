// Finds topics and pages. Case, accents, quotes, apostrophes and plurals make no difference.
const FIRST_HITS = 50;

const plain = (text) => text.normalize("NFKD").toLowerCase().replace(/[\p{M}'’‘ʼ`]/gu, "");
const wordsOf = (text) => text.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
// Each word after a space. One with a hyphen or a dot stands there both in parts and whole.
const fold = (text) => ` ${[...wordsOf(plain(text)), ...wordsOf(plain(text).replace(/[-.]/g, ""))].join(" ")}`;
// A search finds the start of a word, or any place in a script that has no spaces.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;

// The starts that a word's singular and plural share.
function stems(word) {
  const forms = [word, word.replace(/s$/, ""), word.replace(/(s|x|z|ch|sh|o)es$/, "$1"), word.replace(/ies$/, "y"), word.replace(/y$/, "ies")];
  return forms.filter((form) => form === word || form.length >= 3).map((form) => (UNSPACED.test(form) ? form : ` ${form}`));
}

let foldedPages;

function topicLink(id, ...content) {
  return document.getElementById(`topic-${id}`) ? html("a", { href: `#topic-${id}` }, ...content) : html("span", {}, ...content);
}

function pageHit(page) {
  const topics = page[2].flatMap(([id, percent], i) => [i ? ", " : "", topicLink(id, html("bdi", {}, data.names[id])), ` ${percent}%`]);
  return html("li", {}, html("span", { class: "name" }, topicLink(page[2][0][0], ...pageName(page))), html("small", {}, "in ", ...topics));
}

function topicHit(id) {
  return html("li", {}, html("b", {}, topicLink(id, html("bdi", {}, data.names[id]))), html("small", {}, `topic ${id}`));
}

function showHits(query) {
  foldedPages ??= data.pages.map(([name, title]) => fold(`${name} ${title}`));
  const words = wordsOf(plain(query)).map(stems);
  const matches = (text) => words.length && words.every((forms) => forms.some((form) => text.includes(form)));
  const topics = Object.keys(data.names).filter((id) => matches(fold(data.names[id])));
  const pages = data.pages.filter((_, index) => matches(foldedPages[index]));
  const hits = document.getElementById("hits");
  hits.replaceChildren(...topics.map(topicHit));
  paginate(document.getElementById("more-hits"), pages, FIRST_HITS, data.noun, (page) => hits.appendChild(pageHit(page)));
  document.querySelector("#results h1").textContent =
    pages.length ? `${counted(pages.length, data.noun)} found` : `No ${data.noun} found among ${data.pages.length.toLocaleString("en")}`;
}
