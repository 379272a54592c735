// Each view and section has an address, so that links, Back and a reload keep the place.
// MLflow's frame refuses to follow a link to a fragment, so the script goes there itself.
const search = document.getElementById("search");
const TITLE = document.title;
const SEARCH = "#search=";

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Shows what the address names, and returns that element.
function show(hash) {
  const isSearch = hash.startsWith(SEARCH);
  const query = isSearch ? decoded(hash.slice(SEARCH.length)) : "";
  const named = document.getElementById(isSearch ? "results" : hash.slice(1));
  const place = named?.closest(".view") ? named : document.getElementById("overview");
  for (const view of all(".view")) view.hidden = view !== place.closest(".view");
  document.title = place.matches("article") ? `${place.querySelector("h1").textContent} · ${TITLE}` : TITLE;
  if (search.value !== query) search.value = query;
  if (isSearch && search.dataset.shown !== query) showHits((search.dataset.shown = query));
  return place;
}

function arriveAt(place) {
  if (place.matches(".view")) scrollTo(0, 0);
  else place.scrollIntoView();
  place.querySelector("[tabindex='-1']")?.focus({ preventScroll: true });
}

// Remembers the scroll and the focus of the place that is left, for Back.
function leaveFor(hash, replaces = false) {
  const address = (fragment) => location.href.split("#")[0] + fragment;
  try {
    if (replaces) return history.replaceState(null, "", address(hash));
    history.replaceState({ top: scrollY, link: all("a").indexOf(document.activeElement) }, "", address(location.hash));
    history.pushState(null, "", address(hash));
  } catch {
    // A frame may refuse, and a browser may limit the rate. The view changes all the same.
  }
}

// The second click of two would land on whatever has come to lie there.
let hasJumped = false;
function dropSecondClick(event) {
  hasJumped &&= event.detail > 1;
  if (!hasJumped) return;
  event.preventDefault();
  event.stopPropagation();
}
for (const type of ["mousedown", "click"]) addEventListener(type, dropSecondClick, { capture: true });

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  hasJumped = true;
  const hash = link.getAttribute("href");
  if (hash !== location.hash) leaveFor(hash);
  arriveAt(show(hash));
});

addEventListener("popstate", ({ state }) => {
  const place = show(location.hash);
  if (!state) return arriveAt(place);
  scrollTo(0, state.top);
  all("a")[state.link]?.focus({ preventScroll: true });
});

search.oninput = () => {
  const hash = search.value ? SEARCH + encodeURIComponent(search.value.toWellFormed?.() ?? search.value) : "#overview";
  leaveFor(hash, !document.getElementById("results").hidden);
  show(hash);
  scrollTo(0, 0);
};
search.onkeydown = ({ key }) => {
  const first = document.getElementById("results").hidden ? null : document.querySelector("#hits a");
  if (key === "Enter") first?.click();
};

history.scrollRestoration = "manual";
addEventListener("pagehide", () => history.replaceState({ top: scrollY }, ""));
const firstPlace = show(location.hash);
// Charts take up their height as they are drawn, which is before the second frame.
requestAnimationFrame(() =>
  requestAnimationFrame(() => (history.state ? scrollTo(0, history.state.top) : location.hash && arriveAt(firstPlace))),
);
