// The conversation: lines, scrolling, and a composer that keeps each message until the Host has it.

import { api, explain, find, keep, make, oneAtATime, Refusal, toast } from "./api.js";
import { adopt, day, follow, load, patch, renew } from "./live.js";

/** @import { Attachment, Unsent } from "./api.js" */

const scroller = find("#scroller", HTMLElement);
const lines = find("#lines", HTMLElement);
const composer = find("#composer", HTMLFormElement);
const text = find("#text", HTMLTextAreaElement);
const picker = find("#files", HTMLInputElement);
const isDetached = scroller.classList.contains("detached");

/** Each chip in the composer, and its upload. */
const uploads = /** @type {Map<Element, Promise<Attachment>>} */ (new Map());

const position = (/** @type {Element} */ line) => Number(line.id.slice("line-".length));

/** A line is known by its position, so however often it is fetched, it stands once. @param {Document} page */
function merge(page) {
  for (const fresh of Array.from(find("#lines", HTMLElement, page).children)) {
    const old = document.getElementById(fresh.id);
    if (old) renew(old, fresh);
    else lines.insertBefore(adopt(fresh), [...lines.children].find((line) => position(line) > position(fresh)) ?? null);
    document.getElementById(`unsent-${fresh.getAttribute("data-key")}`)?.remove();
  }
  markDays();
}

function markDays() {
  let previous = "";
  for (const line of lines.children) {
    const own = day(new Date(find("time", HTMLTimeElement, line).dateTime));
    if (own === previous) line.removeAttribute("data-day");
    else line.setAttribute("data-day", own);
    previous = own;
  }
}

async function look() {
  await deliver();
  let page;
  do {
    const also = [...lines.querySelectorAll("[data-unsettled]")].map(position).reverse();
    const last = lines.lastElementChild ? position(lines.lastElementChild) : 0;
    const after = document.getElementById("later") ? Number.MAX_SAFE_INTEGER : last;
    page = await load(`/?after=${after}&also=${also}`);
    merge(page);
    patch(page);
  } while (page.getElementById("later"));
}

/** Loads what a link leads to as soon as it comes near. @param {"earlier" | "later"} id */
function loadOnSight(id) {
  const link = document.getElementById(id);
  if (!(link instanceof HTMLAnchorElement)) return;
  const extend = async () => {
    observer.unobserve(link);
    const page = await load(link.href);
    const anchor = lines.firstElementChild;
    const top = () => anchor?.lastElementChild?.getBoundingClientRect().top ?? 0;
    const before = top();
    // A screen reader should announce new lines, not history.
    lines.ariaLive = "off";
    merge(page);
    const next = page.getElementById(id)?.getAttribute("href");
    if (next) link.href = next;
    else link.remove();
    scroller.scrollTop += top() - before;
    observer.observe(link);
    setTimeout(() => (lines.ariaLive = "polite"), 500);
  };
  const observer = new IntersectionObserver(([seen]) => seen.isIntersecting && extend().catch(() => {}), {
    root: scroller,
    rootMargin: "400px",
  });
  observer.observe(link);
  link.onclick = (click) => {
    click.preventDefault();
    extend().catch((error) => toast(explain(error)));
  };
}

/** One stored item each, oldest first, so that two tabs cannot overwrite each other's. @returns {Unsent[]} */
function unsent() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith("unsent-"));
  return keys.sort().flatMap((key) => JSON.parse(localStorage.getItem(key) ?? "[]"));
}

/** @param {Unsent} message */
function showUnsent({ key, text, attachments }) {
  if (lines.querySelector(`[data-key="${key}"]`)) return;
  const words = make("div", { className: "text" }, text || attachments.map((file) => file.name).join(", "));
  const line = make("article", { id: `unsent-${key}`, className: "line owner" }, words, make("footer", {}, "Sending…"));
  find("#unsent", HTMLElement).append(line);
}

const deliver = oneAtATime(async () => {
  for (const message of unsent()) {
    try {
      await api("POST /api/messages", message);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      toast(explain(error));
      document.getElementById(`unsent-${message.key}`)?.remove();
      write([message.text, text.value].join("\n").trim());
    }
    localStorage.removeItem(`unsent-${message.key}`);
  }
});

/** @param {string} draft */
function write(draft) {
  text.value = draft;
  grow();
}

function grow() {
  localStorage.setItem("draft", text.value);
  text.style.height = "auto";
  text.style.height = `${text.scrollHeight}px`;
}

/** @param {Element} chip */
function detach(chip) {
  uploads.delete(chip);
  chip.remove();
}

/**
 * The Host would hang up on too much, which a browser reports as if it were unreachable.
 * @param {Blob} content
 * @param {HTMLElement} field
 * @param {string} what
 */
function fits(content, field, what) {
  const largest = Number(field.dataset.largest);
  if (content.size > largest) toast(`${what} is larger than the limit of ${largest.toLocaleString()} bytes.`);
  return content.size <= largest;
}

/** @param {Iterable<File>} files */
function attach(files) {
  for (const file of files) {
    if (!fits(file, picker, file.name)) continue;
    const chip = make("button", { type: "button", className: "chip", ariaLabel: `Remove ${file.name}` }, file.name);
    const upload = api(`POST /api/files?name=${encodeURIComponent(file.name)}`, file);
    upload.then(
      () => chip.classList.add("ready"),
      (error) => {
        detach(chip);
        toast(`${file.name}: ${explain(error)}`);
      },
    );
    uploads.set(chip, upload);
    chip.onclick = () => detach(chip);
    find("#attached", HTMLElement).append(chip);
  }
}

const send = oneAtATime(async () => {
  const chips = [...uploads.keys()];
  const attachments = await Promise.all(uploads.values());
  if (!text.value.trim() && !attachments.length) return;
  if (!fits(new Blob([text.value]), text, "This message")) return;
  const message = keep(text.value.trim(), attachments);
  write("");
  chips.forEach(detach);
  if (isDetached) return location.assign("/");
  showUnsent(message);
  scroller.scrollTop = 0;
  refresh();
});

composer.onsubmit = (/** @type {Event} */ submit) => {
  submit.preventDefault();
  // A failed upload has said so itself, and the text stays.
  send().catch(() => {});
};
text.oninput = grow;
text.onkeydown = (/** @type {KeyboardEvent} */ key) => {
  // On a touch screen, Enter is the only way to a new line.
  if (key.key !== "Enter" || key.shiftKey || key.isComposing || matchMedia("(pointer: coarse)").matches) return;
  key.preventDefault();
  composer.requestSubmit();
};
text.onpaste = (/** @type {ClipboardEvent} */ paste) => {
  // A spreadsheet copies its cells as a picture too.
  if (!paste.clipboardData?.getData("text/plain")) attach(paste.clipboardData?.files ?? []);
};
picker.onchange = () => {
  attach(picker.files ?? []);
  picker.value = "";
};
document.ondragover = (drag) => drag.preventDefault();
document.ondrop = (drop) => {
  if (!drop.dataTransfer?.files.length) return;
  drop.preventDefault();
  attach(drop.dataTransfer.files);
};
for (const idea of document.querySelectorAll(".welcome button")) {
  idea.addEventListener("click", () => {
    write(idea.textContent ?? "");
    text.focus();
  });
}

for (const line of lines.children) adopt(line);
markDays();
unsent().forEach(showUnsent);
write(localStorage.getItem("draft") ?? "");
loadOnSight("earlier");
loadOnSight("later");
if (!matchMedia("(pointer: coarse)").matches && !isDetached) text.focus();

export const refresh = follow(look);
