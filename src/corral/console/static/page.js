// Fetching pieces of pages, and putting them in place. All HTML comes from the server, which has escaped it.

export const BY_SCRIPT = { "x-corral-script": "1" };

const CLOCKS = {
  time: new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
};
const sources = new WeakMap();

/** Like `fetch`, but a refusal is an error with the server's own words. */
export async function request(url, options = {}) {
  const response = await fetch(url, { headers: BY_SCRIPT, ...options }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const message = body.message ?? body.error?.message ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function load(url) {
  const template = document.createElement("template");
  template.innerHTML = await (await request(url)).text();
  return template.content;
}

export function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    if (time.dataset.form) time.textContent = CLOCKS[time.dataset.form].format(date);
  }
  return root;
}

/** Notes what the server sent for an element, before a reader opens or types anything in it. */
export function remember(element) {
  sources.set(element, element.outerHTML);
  return element;
}

/** Replaces an element if the server has changed it, and keeps what the reader had opened, typed and focused. */
export function replace(old, fresh) {
  if (sources.get(old) === fresh.outerHTML || old.querySelector(".menu[open]")) return;
  localise(remember(fresh));
  for (const kept of old.querySelectorAll("details[id], input[id], textarea[id]")) {
    const twin = fresh.querySelector(`#${CSS.escape(kept.id)}`);
    if (twin && kept.localName === "details") twin.open = kept.open || (twin.open && twin.className !== kept.className);
    else if (twin) twin.value = kept.value;
  }
  const focused = old.contains(document.activeElement) && document.activeElement;
  old.replaceWith(fresh);
  if (!focused) return;
  const link = [...fresh.querySelectorAll("a[href]")].find((each) => each.href === focused.href);
  (document.getElementById(focused.id) ?? link ?? fresh).focus({ preventScroll: true });
}

export function replaceLiveParts(fragment) {
  for (const fresh of fragment.querySelectorAll("[data-live]")) {
    const old = document.getElementById(fresh.id);
    if (old) replace(old, fresh);
  }
}

export function problem(message) {
  const element = Object.assign(document.createElement("p"), { className: "callout bad", role: "alert" });
  element.textContent = message;
  return element;
}

export function toast(message) {
  const element = Object.assign(document.createElement("div"), { className: "toast bad", role: "alert" });
  element.append(Object.assign(document.createElement("p"), { textContent: message }));
  document.body.append(element);
  setTimeout(() => element.remove(), 8000);
}

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}
