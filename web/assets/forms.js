// The few forms that do more than call one route.

import { api, attempt, find, make, Refusal, toast } from "./api.js";
import { load } from "./live.js";

const CONFLICT = 409;

/**
 * @param {HTMLElement} form
 * @param {() => Promise<void>} work
 */
function onSubmit(form, work) {
  form.onsubmit = (submit) => {
    submit.preventDefault();
    attempt(form, work);
  };
}

/** @param {HTMLElement} form */
export function signIn(form) {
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
  form.classList.add("needed");
  takeLink();
  window.onhashchange = takeLink;
  onSubmit(form, async () => {
    const signedIn = await api("POST /link", { code: link.value.trim().split(".").pop(), name: name.value });
    localStorage.setItem("token", signedIn.token);
    localStorage.setItem("pass", signedIn.file_pass);
    location.replace("/");
  });
}

/** @param {HTMLElement} button */
export function makeLink(button) {
  const show = async () => {
    /** @type {{ url: string, svg: string }} */
    const { url, svg } = await api("POST /api/links");
    const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    const address = make("input", { value: url, readOnly: true, ariaLabel: "Sign-in link" });
    find("#new-link", HTMLElement).replaceChildren(picture, address);
    address.select();
  };
  button.onclick = () => attempt(button, show);
}

/** Fills in the chosen provider's defaults. @param {HTMLElement} form */
export function model(form) {
  const provider = find("select", HTMLSelectElement, form);
  const field = (/** @type {string} */ name) => find(`[name=${name}]`, HTMLInputElement, form);
  const fill = () => {
    const { model = "", url } = provider.selectedOptions[0].dataset;
    field("name").value = model;
    field("base_url").value = url ?? "";
    field("base_url").required = url !== undefined;
    field("api_key").placeholder = url === undefined ? "" : "Only if the server asks for one";
    if (!provider.value) field("api_key").placeholder = "Empty keeps the present one";
    find("label:has([name=base_url])", HTMLElement, form).hidden = url === undefined;
  };
  provider.onchange = fill;
  fill();
}

/** Saves only over the text that was read. Otherwise it shows both, and loses neither. @param {HTMLElement} form */
export function editor(form) {
  const read = find("[name=read]", HTMLInputElement, form);
  const text = find("textarea", HTMLTextAreaElement, form);
  const theirs = find("#theirs", HTMLElement);
  let saved = text.value;
  window.onbeforeunload = (leave) => {
    if (text.value !== saved) leave.preventDefault();
  };
  onSubmit(form, async () => {
    const mine = text.value;
    try {
      await api(form.dataset.save ?? "", { read: read.value, text: mine });
      read.value = saved = mine;
      theirs.hidden = true;
      toast("Saved.");
    } catch (error) {
      if (!(error instanceof Refusal && error.cause === CONFLICT)) throw error;
      read.value = find("[name=read]", HTMLInputElement, await load(location.href)).value;
      find("pre", HTMLElement, theirs).textContent = read.value;
      theirs.hidden = false;
    }
  });
}
