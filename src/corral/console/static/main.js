// What every page does: dialogs, menus, the theme, and the parts that load late or keep themselves fresh.

import "./forms.js";
import "./keys.js";
import { load, localise, on, problem, remember, replaceLiveParts } from "./page.js";

const POLL_MS = 4000;
const SHORT_NOTICE = 80;

on("click", "[data-open]", (button) => {
  const dialog = document.getElementById(button.dataset.open);
  for (const slot of dialog.querySelectorAll("[data-slot]")) {
    slot[slot.localName === "input" ? "value" : "textContent"] = button.dataset[slot.dataset.slot] ?? "";
  }
  dialog.querySelector("[role=alert]")?.remove();
  dialog.showModal();
});
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-dismiss]", (button) => button.parentElement.remove());
on("click", "[data-back]", () => history.back());

on("click", "body", (_, event) => {
  const menu = event.target.closest(".menu > summary")?.parentElement;
  for (const other of document.querySelectorAll(".menu[open]")) if (other !== menu) other.open = false;
  menu?.classList.toggle("upward", menu.getBoundingClientRect().top > innerHeight * 0.55);
});

on("click", "[data-copy]", async (button) => {
  // Browsers offer the clipboard only on HTTPS and localhost.
  if (!navigator.clipboard) return getSelection().selectAllChildren(button.previousElementSibling ?? button);
  await navigator.clipboard.writeText(button.dataset.copy);
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
});

on("click", "[data-switch-theme]", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  document.cookie = `corral_theme=${dataset.theme}; path=/console; max-age=31536000; samesite=lax`;
});

on("pointerover", "[data-says]", (bar) => {
  bar.closest("section").querySelector("[data-readout]").textContent = bar.dataset.says;
});

for (const part of document.querySelectorAll("[data-load]")) {
  load(part.dataset.load).then(
    (fragment) => part.replaceChildren(localise(fragment)),
    (error) => part.replaceChildren(problem(error.message)),
  );
}

async function poll() {
  // A failure leaves the page as it is, until the next try.
  if (!document.hidden) await load(location.href).then(replaceLiveParts, () => {});
  if (document.querySelector("[data-poll]")) setTimeout(poll, POLL_MS);
}
if (document.querySelector("[data-poll]")) setTimeout(poll, POLL_MS);

const notice = document.querySelector(".toast");
if (notice?.textContent.length < SHORT_NOTICE) setTimeout(() => notice.remove(), 5000);

document.querySelectorAll("[data-live], li[data-step]").forEach(remember);
localise(document);
