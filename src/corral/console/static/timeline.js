// Keeps a timeline up to date. The stream says only that something has happened; the server draws the steps.

import { load, localise, remember, replace, replaceLiveParts, toast } from "./page.js";
import { follow } from "./stream.js";

const PAUSE_MS = 250;
const MOST_STEPS = 400;

const [timeline, steps, earlier, later, preview, offline] = ["timeline", "steps", "earlier", "later", "preview", "offline"].map(
  (id) => document.getElementById(id),
);
const page = document.scrollingElement;
const atTheBottom = () => page.scrollHeight - page.scrollTop - innerHeight < 120;
const toTheBottom = () => page.scrollTo(0, page.scrollHeight);
const numberOf = (step) => Number(step?.dataset.step ?? 0);

function fetchSteps(query) {
  const url = new URL(timeline.dataset.source, location);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return load(url);
}

function merge(fresh) {
  for (const step of [...fresh.children]) {
    const old = document.getElementById(step.id);
    const next = [...steps.children].find((each) => numberOf(each) > numberOf(step));
    if (old) replace(old, step);
    else steps.insertBefore(localise(remember(step)), next ?? null);
  }
}

function setEdge(name, value) {
  steps.dataset[name] = value;
  (name === "earlier" ? earlier : later).hidden = value === "";
}

async function showEarlier() {
  const fresh = (await fetchSteps({ last: steps.dataset.earlier })).getElementById("steps");
  const fromTheEnd = page.scrollHeight - page.scrollTop;
  merge(fresh);
  setEdge("earlier", fresh.dataset.earlier);
  page.scrollTop = page.scrollHeight - fromTheEnd;
}

async function showLater() {
  const fresh = (await fetchSteps({ first: numberOf(steps.lastElementChild) })).getElementById("steps");
  merge(fresh);
  setEdge("later", fresh.dataset.later);
}

/** The last step can still grow, and so can an earlier one whose call has no result yet. */
async function update() {
  if (steps.dataset.later) return replaceLiveParts(await fetchSteps({ first: numberOf(steps.lastElementChild) }));
  let first = numberOf(steps.querySelector("[data-open-calls]") ?? steps.lastElementChild);
  if (rewound) [first, rewound] = [numberOf(steps.firstElementChild), false];
  while (first !== "") {
    const fragment = await fetchSteps({ first });
    const [fresh, following] = [fragment.getElementById("steps"), atTheBottom()];
    first = fresh.dataset.later;
    merge(fresh);
    replaceLiveParts(fragment);
    if (document.getElementById(preview.dataset.event)) showPreview("");
    if (following) {
      forgetOldSteps();
      toTheBottom();
    }
  }
}

/** A page that watches a run for hours must not grow with it. */
function forgetOldSteps() {
  while (steps.children.length > MOST_STEPS) {
    setEdge("earlier", numberOf(steps.firstElementChild));
    steps.firstElementChild.remove();
  }
}

function showPreview(text) {
  const following = atTheBottom();
  preview.textContent = text;
  preview.hidden = !text || Boolean(steps.dataset.later);
  if (following && !preview.hidden) toTheBottom();
}

let [stale, updating, rewound] = [false, false, false];

async function refresh() {
  stale = true;
  if (updating) return;
  updating = true;
  while (stale) {
    stale = false;
    await update().then(
      () => warn(""),
      (error) => {
        warn(error.message);
        stale ||= error.status === 429 || error.status === 503;
      },
    );
    await new Promise((resolve) => setTimeout(resolve, offline.hidden ? PAUSE_MS : 10 * PAUSE_MS));
  }
  updating = false;
}

function warn(message) {
  offline.textContent = message;
  offline.hidden = !message;
}

function heard(name, data) {
  if (name === "event_start") {
    preview.dataset.event = JSON.parse(data).event.id;
    showPreview("");
  } else if (name === "event_delta") {
    showPreview(preview.textContent + JSON.parse(data).delta.content.text);
  } else {
    if (name === "span.model_request_end" && JSON.parse(data).is_error) showPreview("");
    rewound ||= name === "corral.rewound";
    refresh();
  }
}

function opened() {
  // Anything may have happened while nobody was listening.
  rewound ||= "event" in preview.dataset;
  preview.dataset.event = "";
  showPreview("");
  refresh();
}

earlier.addEventListener("click", () => showEarlier().catch((error) => toast(error.message)));
later.querySelector("button").addEventListener("click", () => showLater().catch((error) => toast(error.message)));
setEdge("later", steps.dataset.later);

const sought = document.getElementById(timeline.dataset.target);
if (sought) {
  sought.classList.add("sought");
  if (sought.localName === "details") sought.open = true;
  sought.scrollIntoView({ block: sought.matches(".step") ? "start" : "center" });
} else if (!timeline.dataset.target) toTheBottom();

if (timeline.dataset.stream) {
  follow(timeline.dataset.stream, { opened, heard, lost: warn });
  document.addEventListener("posted", refresh);
}
