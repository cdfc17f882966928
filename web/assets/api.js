// Calls to the Host, and the few helpers that every script needs.

/** The Host said no, with the status in `cause`. Anything else that is thrown means that it was not reached. */
export class Refusal extends Error {}

/** What a proxy answers for a Host that is down, and what the Host answers while it cannot write. */
const PASSING = [502, 503, 504];

/**
 * Fetches with this device's token. Unlike a cookie, its storage is not shared with other ports.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export function request(url, options) {
  const headers = new Headers(options?.headers);
  headers.set("authorization", `Bearer ${localStorage.getItem("token") ?? ""}`);
  return fetch(url, { ...options, headers });
}

/**
 * @param {string} route Such as `POST /api/links`.
 * @param {Blob | object} [body]
 * @returns {Promise<any>}
 */
export async function api(route, body) {
  const [method, path] = route.split(" ");
  const response = await request(path, {
    method,
    headers: body instanceof Blob ? {} : { "content-type": "application/json" },
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  if (response.ok) return response.json();
  if (PASSING.includes(response.status)) throw new Error(response.statusText);
  const text = await response.text();
  throw new Refusal(text.startsWith("{") ? JSON.parse(text).error : text, { cause: response.status });
}

/** @param {unknown} error */
export function explain(error) {
  const why = error instanceof Refusal ? error.message : "Nightjar cannot be reached just now.";
  return why.charAt(0).toUpperCase() + why.slice(1);
}

/**
 * Runs `work` once at a time for a button or form, and shows why it failed.
 * @param {HTMLElement} control
 * @param {() => Promise<void>} work
 */
export async function attempt(control, work) {
  if (control.ariaBusy) return;
  const output = control.querySelector("output");
  control.ariaBusy = "true";
  output?.replaceChildren();
  try {
    await work();
  } catch (error) {
    if (output) output.value = explain(error);
    else toast(explain(error));
  }
  control.ariaBusy = null;
}

/** @typedef {{ sha256: string, name: string, size: number }} Attachment */
/** @typedef {{ key: string, text: string, attachments: Attachment[] }} Unsent */

/**
 * Stores a message, for the conversation's page to send.
 * @param {string} text
 * @param {Attachment[]} attachments
 * @returns {Unsent}
 */
export function keep(text, attachments) {
  const key = `${Date.now()}-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
  localStorage.setItem(`unsent-${key}`, JSON.stringify({ key, text, attachments }));
  return { key, text, attachments };
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const shown = find("#toast", HTMLElement);
  shown.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => shown.replaceChildren(), 6000);
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${selector}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * Makes `work` run one at a time. Calls made meanwhile are served by one more run.
 * @param {() => Promise<void>} work
 */
export function oneAtATime(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}
