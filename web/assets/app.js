// Every page. A button or form with `data-api` calls that route, with `data-body` and its fields as JSON.

import { api, explain, find, make, toast } from "./api.js";
import { follow, load, localise, patch } from "./live.js";

let refresh = async () => {};

/**
 * Runs `work` once at a time for a button or form, and shows why it failed.
 * @param {HTMLElement} control
 * @param {() => Promise<void>} work
 */
async function attempt(control, work) {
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

/** @param {HTMLElement} control */
async function call(control) {
  const { api: route = "", body = "{}", confirm: question, then } = control.dataset;
  if (question && !confirm(question)) return;
  const fields = control instanceof HTMLFormElement ? Object.fromEntries(new FormData(control)) : {};
  const answer = await api(route, { ...JSON.parse(body), ...fields });
  if (answer?.too_late) toast(`That card was already ${answer.too_late}.`);
  if (then) location.assign(then);
  else await refresh();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button[data-api]");
  if (button instanceof HTMLElement) attempt(button, () => call(button));
});

document.addEventListener("submit", (submit) => {
  const form = submit.target;
  if (!(form instanceof HTMLFormElement && form.dataset.api)) return;
  submit.preventDefault();
  attempt(form, () => call(form));
});

/** @param {HTMLElement} button */
function offerLink(button) {
  const show = async () => {
    const { url, svg } = await api("POST /api/links");
    const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    const address = make("input", { value: url, readOnly: true, ariaLabel: "Sign-in link" });
    find("#new-link", HTMLElement).replaceChildren(picture, address);
    address.select();
  };
  button.onclick = () => attempt(button, show);
}

/** @param {HTMLFormElement} form */
function signIn(form) {
  const link = find("[name=link]", HTMLInputElement, form);
  const name = find("[name=name]", HTMLInputElement, form);
  const first = (/** @type {string[]} */ names) => names.find((part) => navigator.userAgent.includes(part));
  const system = first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"]);
  name.value = [first(["Firefox", "Chrome", "Safari"]) ?? "Browser", system].filter(Boolean).join(" on ");
  const takeLink = () => {
    if (location.pathname !== "/link" || !location.hash) return;
    link.value = location.href;
    find("#no-link", HTMLElement).hidden = true;
    find("button", HTMLElement, form).focus();
  };
  takeLink();
  window.onhashchange = takeLink;
  form.onsubmit = (submit) => {
    submit.preventDefault();
    attempt(form, async () => {
      await api("POST /link", { code: link.value.trim().split(".").pop(), name: name.value });
      location.replace("/");
    });
  };
}

const signInForm = document.getElementById("sign-in");
const linkButton = document.getElementById("make-link");
if (signInForm instanceof HTMLFormElement) signIn(signInForm);
if (linkButton) offerLink(linkButton);
if (document.getElementById("composer")) {
  ({ refresh } = await import("./chat.js"));
} else if (document.body.classList.contains("framed")) {
  refresh = follow(async () => patch(await load(location.href)));
  localise(document);
}
