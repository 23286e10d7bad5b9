// Runs on every page. It refreshes the figures, and sorts, filters and pages the tables, all without loading the page anew.
// The gateway still builds each view, so a page means the same with this script and without it.

import { morph } from "./morph.js";

const typingMillis = 150;
const timeoutMillis = 15_000;

const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const silence = /** @type {HTMLElement} */ (document.getElementById("silence"));
const pauseButton = document.getElementById("pause");

let paused = new URLSearchParams(location.search).has("paused");
let loading = new AbortController();
let timer = 0;

/**
 * Gives each cell its column's title, which the style sheet shows where a narrow window turns rows into cards.
 * @param {ParentNode} root
 */
function labelCells(root) {
  for (const table of root.querySelectorAll("table")) {
    if (!table.matches(".table table, .stacks") || !table.tHead) continue;
    const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent?.trim() ?? "");
    table.classList.add("labelled");
    for (const row of table.tBodies[0]?.rows ?? []) {
      let column = 0;
      for (const cell of row.cells) {
        cell.dataset.label = titles[column];
        column += cell.colSpan;
      }
    }
  }
}

/** @param {string} text An empty one removes the warning. */
function warn(text) {
  if (silence.textContent !== text) silence.textContent = text;
  silence.className = text && "banner";
}

/**
 * @param {Document} fresh
 * @param {string} id
 * @param {boolean} gently
 */
function update(fresh, id, gently) {
  const [old, copy] = [document.getElementById(id), fresh.getElementById(id)];
  if (old && copy) morph(old, copy, gently);
}

/**
 * @param {Response} response
 * @param {Document} fresh
 * @param {boolean} gently
 */
function apply(response, fresh, gently) {
  const copy = fresh.getElementById("main");
  if (!copy) throw new Error(`status ${response.status}`);
  update(fresh, "outage", gently);
  const failed = "failed" in main.dataset;
  if (response.status >= 500 && !failed) {
    warn("This page cannot be brought up to date just now, so its figures are old.");
  } else if (failed !== "failed" in copy.dataset) {
    location.reload(); // It is another page now, with another title and other scripts.
  } else {
    warn("");
    labelCells(copy);
    update(fresh, "as-of", gently);
    morph(main, copy, gently);
  }
}

/**
 * Fetches the page at the present address, and shows it in place.
 * @param {boolean} asked Whether the visitor asked for this, and not the timer.
 */
async function load(asked) {
  clearTimeout(timer);
  loading.abort();
  const own = (loading = new AbortController());
  if (asked) main.ariaBusy = "true";
  try {
    // The origin leaves out a user and password that the address may have, which fetch would refuse.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.any([own.signal, AbortSignal.timeout(timeoutMillis)]) });
    if (response.status === 401) {
      warn("The login is no longer accepted, so the figures are old. Reload the page to log in.");
      main.ariaBusy = null;
      return;
    }
    apply(response, new DOMParser().parseFromString(await response.text(), "text/html"), !asked);
  } catch {
    if (own.signal.aborted) return;
    warn("The gateway does not answer, so the figures are old.");
  }
  main.ariaBusy = null;
  schedule();
}

function schedule() {
  if (main.ariaBusy) return; // The load that is on its way will call this again.
  clearTimeout(timer);
  if (main.dataset.refresh && !paused && !document.hidden) timer = setTimeout(load, Number(main.dataset.refresh), false);
}

/**
 * @param {string} search The query of the view to show.
 * @param {number} delay
 */
function show(search, delay) {
  clearTimeout(timer);
  loading.abort();
  main.ariaBusy = "true";
  history.replaceState(null, "", location.origin + location.pathname + search);
  timer = setTimeout(load, delay, true);
}

/** @param {Event} event */
function filter(event) {
  const form = event.target instanceof Element && event.target.closest(".table form");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const query = new URLSearchParams();
  for (const input of form.querySelectorAll("input")) {
    if (input.value || input.type === "hidden") query.set(input.name, input.value);
  }
  show(query.size ? `?${query}` : "", event.type === "input" ? typingMillis : 0);
}

main.addEventListener("input", filter);
main.addEventListener("submit", filter);

main.addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest(".table thead a[href], .table .pager a[href]");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  show(link.search, 0);
});

document.addEventListener("keydown", (event) => {
  const field = main.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !(field instanceof HTMLElement)) return;
  if (document.activeElement?.matches("input, select, textarea")) return;
  event.preventDefault();
  field.focus();
});

pauseButton?.addEventListener("click", () => {
  paused = !paused;
  pauseButton.textContent = paused ? "Resume" : "Pause";
  if (paused && !main.ariaBusy) loading.abort();
  schedule();
});

document.addEventListener("visibilitychange", schedule);

pauseButton?.removeAttribute("hidden");
document.documentElement.classList.add("scripted");
labelCells(main);
schedule();
