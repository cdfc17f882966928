// Keeps a page up to date. An event only says "look again": the page is fetched, and what differs is replaced.

import { find, oneAtATime, Refusal, request } from "./api.js";

const PAUSE_MS = 120;
const RETRY_MS = 1000;
const KEEP_ALIVE = ":\n\n";

/** What the Host sent for an element, before times were rewritten or the owner opened anything. */
const sources = /** @type {WeakMap<Element, string>} */ (new WeakMap());

/** @param {Element} element */
export function adopt(element) {
  sources.set(element, element.outerHTML);
  localise(element);
  return element;
}

/** @param {Date} date */
export function day(date) {
  const midnight = (/** @type {Date} */ time) => new Date(time).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(date) - midnight(new Date())) / 864e5);
  if (Math.abs(days) <= 1) return new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(days, "day");
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", year });
}

/** @param {ParentNode} root */
export function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const clock = date.toLocaleTimeString([], { timeStyle: "short" });
    time.textContent = time.closest("#lines") ? clock : `${day(date)}, ${clock}`;
    time.title = date.toLocaleString();
  }
}

/**
 * Returns the element that now stands in the place of `old`.
 * @param {Element} old
 * @param {Element} fresh
 */
export function renew(old, fresh) {
  if (sources.get(old) === fresh.outerHTML) return old;
  adopt(fresh);
  const focused = old.contains(document.activeElement) && document.activeElement;
  for (const details of old.querySelectorAll("details")) {
    if (details.id) fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  // What the owner has typed stays, as long as there is a form for it.
  const [typed, blank] = [old, fresh].map((element) => element.querySelectorAll("form"));
  if (typed.length === blank.length) typed.forEach((form, index) => blank[index].replaceWith(form));
  old.replaceWith(fresh);
  if (focused instanceof HTMLElement && fresh instanceof HTMLElement) {
    fresh.tabIndex = -1;
    (focused.isConnected ? focused : fresh).focus({ preventScroll: true });
  }
  return fresh;
}

/** @param {Response} response */
async function parse(response) {
  const text = await response.text();
  // A refusal in plain text may quote the address, which anybody can have written.
  if (!response.headers.get("content-type")?.startsWith("text/html")) throw new Refusal(text);
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const name of ["src", "href"]) {
    for (const file of page.querySelectorAll(`[${name}^="/api/files/"]`)) {
      file.setAttribute(name, `${file.getAttribute(name)}?pass=${localStorage.getItem("pass")}`);
    }
  }
  return page;
}

/** Puts the page at this address in the place of the sign-in page, if this device is signed in. */
export async function enter() {
  const response = await request(location.href);
  if (response.status === 401) return;
  const page = await parse(response);
  if (response.redirected) history.replaceState(null, "", response.url);
  document.title = page.title;
  document.body = page.body;
  // The line that it names was not there when the browser looked for it.
  if (location.hash) location.replace(location.hash);
}

/** @param {string} url */
export async function load(url) {
  const response = await request(url);
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return parse(response);
}

/**
 * Brings the children of every `data-live` element into line with `page`.
 * @param {Document} page
 */
export function patch(page) {
  for (const region of document.querySelectorAll("[data-live]")) {
    const wanted = page.getElementById(region.id)?.children;
    if (!wanted) continue;
    const standing = new Map([...region.children].map((child, index) => [child.id || index, child]));
    const children = [...wanted].map((fresh, index) => {
      const old = standing.get(fresh.id || index);
      return old ? renew(old, fresh) : adopt(fresh);
    });
    for (const child of Array.from(region.children)) if (!children.includes(child)) child.remove();
    children.forEach((child, index) => {
      if (region.children[index] !== child) region.insertBefore(child, region.children[index] ?? null);
    });
  }
}

/**
 * Calls `hear` for events until their stream ends. An `EventSource` could not send the token.
 * @param {() => unknown} hear
 * @param {AbortSignal} signal
 */
async function listen(hear, signal) {
  // Past every line, since the page keeps its own place.
  const { ok, body } = await request(`/api/events?after=${Number.MAX_SAFE_INTEGER}`, { signal });
  if (!ok || !body) return;
  const pieces = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await pieces.read(); !piece.done; piece = await pieces.read()) {
    if (piece.value !== KEEP_ALIVE) hear();
  }
}

/**
 * Calls `look` whenever something may have changed, and returns a function that calls it too.
 * @param {() => Promise<void>} look
 */
export function follow(look) {
  for (const child of document.querySelectorAll("[data-live] > *")) adopt(child);
  const offline = find("#offline", HTMLElement);
  let stream = new AbortController();
  let retry = 0;

  const refresh = oneAtATime(async () => {
    try {
      await look();
      offline.textContent = "";
    } catch {
      offline.textContent = "Reconnecting…";
      reconnect();
    }
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  });

  function reconnect() {
    stream.abort();
    clearTimeout(retry);
    retry = setTimeout(connect, RETRY_MS);
  }

  async function connect() {
    stream.abort();
    // A browser allows six connections to one Host, and hidden tabs would use them up.
    if (document.hidden) return;
    const { signal } = (stream = new AbortController());
    await listen(refresh, signal).catch(() => {});
    if (signal.aborted) return;
    reconnect();
    refresh();
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return refresh;
}
