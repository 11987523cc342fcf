// Keyboard shortcuts. An element with `data-key` is focused or followed when that key is pressed.

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return leave(event.target);
  const typing = event.target.matches("input, textarea, select") || document.querySelector("dialog[open]");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (target) target.matches("a, button") ? target.click() : target.focus();
  else if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});

function leave(element) {
  const menu = document.querySelector(".menu[open]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (element.matches("[data-key]")) element.blur();
}

function move(direction) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  const inSight = rows.filter((row) => row.getBoundingClientRect().top > 0 && row.getBoundingClientRect().top < innerHeight);
  (current < 0 ? inSight.at(direction > 0 ? 0 : -1) : rows[current + direction])?.focus();
}
