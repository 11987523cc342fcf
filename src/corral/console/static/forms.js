// Forms are posted from here, so that a refusal shows beside what was typed and loses none of it.

import { on, problem, request, toast } from "./page.js";

on("submit", "form[method=post]:not([data-plain])", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = new FormData(form, event.submitter);
  const busy = [form, event.submitter].filter(Boolean);
  for (const element of busy) element.ariaBusy = "true";
  form.querySelector("[role=alert]")?.remove();
  try {
    const { location: next } = await (await request(form.getAttribute("action"), { method: "POST", body })).json();
    if (next) return location.assign(next);
    // What was typed while the form was on its way is the start of the next message.
    for (const box of form.querySelectorAll("textarea")) box.value = box.value.replace(body.get(box.name), "");
    document.dispatchEvent(new Event("posted"));
  } catch (error) {
    refuse(form, error.message);
  } finally {
    for (const element of busy) element.ariaBusy = null;
  }
});

function refuse(form, message) {
  if (!form.matches(".stack, .composer, .decision")) return toast(message);
  const alert = problem(message);
  form.insertBefore(alert, form.querySelector(":scope > .buttons"));
  alert.scrollIntoView({ block: "nearest" });
}

on("keydown", "textarea", (box, event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  box.form.requestSubmit(box.form.querySelector("button.primary"));
});

on("change", "[data-submits]", (control) => control.form.requestSubmit());

/** Shows the fields that apply, and keeps the others from being required. */
function reveal() {
  for (const field of document.querySelectorAll("[data-when]")) {
    const { elements } = field.closest("form");
    const conditions = Object.entries(JSON.parse(field.dataset.when));
    field.hidden = !conditions.every(([name, allowed]) => allowed.includes(elements[name].value));
    for (const control of field.querySelectorAll("[required], [data-required]")) {
      control.dataset.required = "";
      control.required = !field.hidden;
    }
  }
}

on("change", "select", reveal);
reveal();
