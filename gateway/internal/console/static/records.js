// Follows a topic. The gateway streams a line of JSON twice a second, with the rows that its templates have made of new records.

const maxRows = 200;

/** @typedef {{rows: string, skipped: number, behind: number, trouble: string}} Dispatch */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number} n */
const count = (n) => n.toLocaleString("en");

/** @param {string} text */
function say(text) {
  if (byId("live-state").textContent !== text) byId("live-state").textContent = text;
}

/** @param {string} html */
function addRows(html) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  if (!fresh.content.firstElementChild) return;
  const card = byId("live-rows");
  if (!card.firstChild) card.append(/** @type {HTMLTemplateElement} */ (byId("live-table")).content.cloneNode(true));
  const body = /** @type {HTMLTableSectionElement} */ (card.querySelector("tbody"));
  body.prepend(fresh.content);
  for (const row of [...body.rows].slice(maxRows)) {
    if (!row.contains(document.activeElement)) row.remove();
  }
}

/**
 * @param {ReadableStream} stream
 * @returns {AsyncGenerator<Dispatch>}
 */
async function* dispatchesOf(stream) {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/**
 * Shows new records until the stream ends, and returns why it did.
 * @param {string} address
 * @param {AbortSignal} signal
 */
async function follow(address, signal) {
  // The origin leaves out a user and password that the address may have, which fetch would refuse.
  const response = await fetch(new URL(address, location.origin + location.pathname), { signal });
  if (!response.ok || !response.body) return response.text();
  const since = new Date(response.headers.get("Date") ?? Date.now()).toISOString().slice(11, 19);
  let [skipped, trouble] = [0, ""];
  for await (const news of dispatchesOf(response.body)) {
    addRows(news.rows);
    skipped += news.skipped;
    trouble = news.trouble;
    const state = [`Following since ${since} UTC, newest first.`, trouble];
    if (news.behind) state.push(`Offsets still to read: ${count(news.behind)}.`);
    if (skipped) state.push(`${count(skipped)} offsets were skipped, because records came faster than they can be shown.`);
    say(state.join(" ").trim());
  }
  return trouble || "It has reached its time limit.";
}

/** @type {AbortController | undefined} */
let following;

/** @param {HTMLElement} button */
async function toggle(button) {
  if (following) return following.abort();
  const { signal } = (following = new AbortController());
  button.textContent = "Stop";
  byId("live").hidden = false;
  byId("live-rows").replaceChildren(); // Rows from before a pause would hide that some are missing in between.
  say("Connecting.");
  const why = await follow(button.dataset.address ?? "", signal).catch(() => (signal.aborted ? "" : "The gateway does not answer."));
  say(`Following has stopped. ${why}`.trim());
  button.textContent = "Follow";
  following = undefined;
}

const followButton = document.getElementById("follow");
followButton?.addEventListener("click", () => toggle(followButton));
followButton?.removeAttribute("hidden");
addEventListener("pagehide", () => following?.abort());
