// The server draws every page. This script only fetches pages and patches them in, so that focus,
// scroll, selection and open sections survive an update.

const PAUSE = 1000;
// A page with a form marks the one part of it that may change.
const LIVE = document.querySelector("[data-live]") ? "[data-live]" : "main";

const root = document.documentElement;
const indicator = document.getElementById("connection");

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh)) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function patchChildren(old, fresh) {
  // Nodes are matched by id where they have one, so a new row pushes the others down.
  const kept = new Map([...old.children].map((child) => [child.id, child]));
  let here = old.firstChild;
  const dropUntil = (stop) => {
    while (here !== stop) {
      const next = here.nextSibling;
      here.remove();
      here = next;
    }
  };
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? kept.get(child.id) : here?.id ? null : here;
    if (match?.parentNode === old) {
      dropUntil(match);
      here = match.nextSibling;
      patch(match, child);
    } else {
      old.insertBefore(child, here);
    }
  }
  dropUntil(null);
}

// One request is out at a time, and it is always for the newest address.
let wanted = location.href;
let shown = wanted;
let loading = false;
let timer;
let addressTimer;

async function refresh() {
  if (loading) return;
  clearTimeout(timer);
  loading = true;
  const [url, began] = [wanted, performance.now()];
  try {
    const response = await fetch(url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const main = page.querySelector(LIVE);
    const held = url === shown && isHeld();
    if (main && !held) show(url, page.title, main);
    report(!main ? "offline" : held ? "held" : "live");
  } catch {
    report("offline");
  }
  loading = false;
  if (url !== wanted) refresh();
  // A page that is slow to draw is asked for less often.
  else timer = setTimeout(poll, Math.max(PAUSE, 4 * (performance.now() - began)));
}

function poll() {
  if (!document.hidden) refresh();
}

// A row that is about to be clicked must not move, so nothing does while one is pointed at.
const ROWS = ".tasks tbody, .row";
let pointed = null;

function isHeld() {
  return Boolean(pointed?.closest(ROWS) || document.querySelector(":focus-visible")?.closest(ROWS));
}

function show(url, title, main) {
  const [event, list] = [currentEvent(), document.querySelector(".events")];
  const top = list?.getBoundingClientRect().top;
  // A page that got shorter would scroll, and so would take the events from under the reader.
  if (list) document.body.style.minHeight = `${scrollY + innerHeight}px`;
  shown = url;
  document.title = title;
  patch(document.querySelector(LIVE), main);
  if (list?.isConnected && scrollY && top < innerHeight) {
    scrollBy(0, list.getBoundingClientRect().top - top);
  }
  if (currentEvent() !== event) revealEvent();
  const slider = document.getElementById("slider");
  if (slider && url === wanted) slider.value = slider.defaultValue;
}

function report(state) {
  if (indicator.dataset.state !== state) indicator.textContent = indicator.dataset.state = state;
}

function visit(url) {
  wanted = new URL(url, location.href).href;
  // Browsers limit how often the address may change, and a dragged slider would pass the limit.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", wanted), 150);
  refresh();
}

function currentEvent() {
  return document.querySelector(".events [aria-current]");
}

function revealEvent() {
  const row = currentEvent();
  const list = row?.closest(".events");
  if (!list) return;
  const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
}

function followSlider(slider) {
  visit(`${location.pathname}?at=${slider.value}`);
}

document.addEventListener("input", ({ target }) => target.id === "slider" && followSlider(target));

document.addEventListener("pointermove", (event) => {
  pointed = event.pointerType === "touch" ? null : event.target;
});
root.addEventListener("pointerleave", () => (pointed = null));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-step]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"));
});

document.addEventListener("keydown", (event) => {
  const slider = document.getElementById("slider");
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!slider || !step || event.target.matches("input")) return;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  slider.valueAsNumber += step;
  followSlider(slider);
});

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem("callboard-theme");
  else localStorage.setItem("callboard-theme", root.dataset.theme);
});

// Back and Forward change the address of a page that stays, or wake one that was put away.
function followAddress() {
  clearTimeout(addressTimer);
  wanted = location.href;
  refresh();
}

// From a task, the link to the list leads back to it as it was. A cause is not kept: it would hide
// most tasks from someone who has moved on.
function rememberList() {
  const [link, { section }] = [document.getElementById("list"), document.body.dataset];
  const lasts = section === "tasks" && !new URLSearchParams(location.search).has("cause");
  if (section) sessionStorage.setItem(link.pathname, lasts ? location.search : "");
  else link.search = sessionStorage.getItem(link.pathname) ?? "";
}

addEventListener("popstate", followAddress);
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const form of document.querySelectorAll("form:not(#act)")) form.reset();
  rememberList();
  followAddress();
});
document.addEventListener("visibilitychange", poll);
rememberList();
report("live");
revealEvent();
timer = setTimeout(poll, PAUSE);
