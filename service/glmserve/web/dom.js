// Elements are built from properties and text nodes. Nothing on the page is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

export const hint = (text) => element("p", { className: "hint" }, text);

/** Choices are values or [value, label]. The first of the `wanted` values that is among them is selected. */
export function offer(select, choices, ...wanted) {
  const options = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  const found = wanted.find((value) => options.some((option) => option[0] === value));
  if (found !== undefined) select.value = found;
}

export function reveal(control, shown) {
  control.closest("label").hidden = !shown;
  control.disabled = !shown;
}
