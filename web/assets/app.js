// Every page. A button or form with `data-api` calls that route, with `data-body` and its fields as JSON.

import { api, attempt, explain, keep, toast } from "./api.js";
import { editor, makeLink, model, signIn } from "./forms.js";
import { enter, follow, load, localise, patch } from "./live.js";

const POLL_MS = 2000;

let refresh = async () => {};

/** @param {HTMLElement} control */
async function call(control) {
  const { api: route = "", body = "{}", confirm: question, then } = control.dataset;
  if (question && !confirm(question)) return;
  const fields = control instanceof HTMLFormElement ? Object.fromEntries(new FormData(control)) : {};
  const answer = await api(route, { ...JSON.parse(body), ...fields });
  if (answer?.too_late) toast(`That card was already ${answer.too_late}.`);
  if (control instanceof HTMLFormElement && !then) {
    control.reset();
    control.closest("details")?.removeAttribute("open");
  }
  if (then) location.assign(then);
  else await refresh();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button[data-api]");
  if (button instanceof HTMLElement) attempt(button, () => call(button));
  // What only the Bot can begin, such as a card for signing in, is asked for in the conversation.
  if (target instanceof HTMLElement && target.dataset.say) {
    keep(target.dataset.say, []);
    location.assign("/");
  }
});

document.addEventListener("submit", (submit) => {
  const form = submit.target;
  if (!(form instanceof HTMLFormElement && form.dataset.api)) return;
  submit.preventDefault();
  attempt(form, () => call(form));
});

if (location.pathname !== "/link") await enter().catch((error) => (document.body.textContent = explain(error)));
for (const [id, enhance] of Object.entries({ "sign-in": signIn, "make-link": makeLink, model, editor })) {
  const element = document.getElementById(id);
  if (element) enhance(element);
}
if (document.getElementById("composer")) {
  ({ refresh } = await import("./chat.js"));
} else if (document.body.classList.contains("framed")) {
  refresh = follow(async () => patch(await load(location.href)));
  localise(document);
  // A connection's health is not stored, so no event tells of it.
  if (document.querySelector("[data-poll]")) setInterval(() => document.hidden || refresh(), POLL_MS);
}
