"use strict";
// Fetch the page again and again, and change only the nodes that differ. The reader's place, open
// tables, focus and selected text then stay as they are.
const byId = (id) => document.getElementById(id);
const period = 1000 * Number(document.body.dataset.refresh);
const PATIENCE = 60000;
let updated = new Date(), isPaused = false, timer, request;

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const choice = fresh.value, children = [...fresh.childNodes];
  const ids = new Set(children.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  children.forEach((child, place) => {
    // A node with an id keeps its twin, also when others come and go before it.
    const twin = child.id && byId(child.id);
    if (twin?.parentNode === old) {
      while (old.childNodes[place] !== twin) old.childNodes[place].remove();
    }
    const here = old.childNodes[place];
    if (!here || (here.id && here.id !== child.id)) old.insertBefore(child, here ?? null);
    else patch(here, child);
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
  if (old.nodeName === "SELECT") old.value = choice;
}

function show(page) {
  // A new chart may come between two blocks on the screen. The one in use then stays in its place.
  const inUse = (block) => Number(block.contains(document.activeElement));
  const seen = [...document.querySelectorAll(".box[id]")]
    .map((block) => ({ block, box: block.getBoundingClientRect() }))
    .filter(({ box }) => scrollY > 0 && box.bottom > 60 && box.top < innerHeight)
    .sort((a, b) => inUse(b.block) - inUse(a.block));
  for (const id of ["facts", "main"]) patch(byId(id), page.getElementById(id));
  const anchor = seen.find(({ block }) => block.isConnected);
  if (anchor) scrollBy(0, anchor.block.getBoundingClientRect().top - anchor.box.top);
  document.title = page.title;
}

function say(trouble) {
  const time = updated.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  const warning = trouble ? `This page is out of date: ${trouble}. It shows the state of ${time}.` : "";
  if (byId("stale").textContent !== warning) byId("stale").textContent = warning;
  byId("stale").hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  const state = trouble ? "Out of date" : isPaused ? "Paused" : "Live";
  byId("pulse").textContent = `${state}, updated at ${updated.toLocaleTimeString()}`;
  if (trouble && !document.title.startsWith("Out of date")) document.title = `Out of date · ${document.title}`;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController()), started = Date.now();
  const slow = setTimeout(() => say("the monitor is slow to answer"), Math.max(2 * period, 10000));
  const limit = setTimeout(() => own.abort(), PATIENCE);
  try {
    // fetch refuses an address with a user name in it, which location.href may have.
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: own.signal });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.ok && page.body.dataset.refresh) {
      show(page);
      updated = new Date();
      say("");
    } else say(`the monitor answers with status ${reply.status} and no page`);
  } catch {
    if (own === request) say("the monitor does not answer");
  }
  clearTimeout(slow);
  clearTimeout(limit);
  // A page that is slow to make is asked for less often, so that it cannot crowd out the counting.
  if (own === request) later(Math.max(period, Math.min(3 * (Date.now() - started), PATIENCE)));
}

function later(wait) {
  timer = setTimeout(() => isPaused || document.hidden || refresh(), wait);
}

function choose(query) {
  history.pushState(null, "", location.pathname + query);
  refresh();
}

document.addEventListener("change", ({ target }) => {
  const chosen = [...new FormData(target.form)].filter(([, value]) => value);
  choose(chosen.length ? `?${new URLSearchParams(chosen)}` : "");
});
document.addEventListener("visibilitychange", () => isPaused || document.hidden || refresh());
addEventListener("popstate", () => refresh());
byId("pause").addEventListener("click", ({ target }) => {
  isPaused = !isPaused;
  target.textContent = isPaused ? "Resume" : "Pause";
  if (isPaused) say("");
  else refresh();
});
byId("pause").hidden = false;
say("");
later(period);
