// The form that describes a model, and the request that it stands for.

import { get } from "./api.js";
import { byId, offer, reveal } from "./dom.js";
import { spaced } from "./format.js";
import { inFormula, namesIn, responseOf } from "./formula.js";

const ROLES = ["weights", "frequencies", "exposure", "offset", "trials"];
export const SHRINKAGES = ["ridge", "lasso", "elastic_net"];
const SUITS = {
  gaussian: "For measurements with the same spread everywhere.",
  binomial: "For yes or no, or successes out of trials.",
  poisson: "For counts whose variance equals their mean.",
  gamma: "For positive amounts whose spread grows with their mean.",
  inverse_gaussian: "For positive amounts with a long right tail.",
  negative_binomial: "For counts that vary more than Poisson counts do.",
  tweedie: "For positive amounts mixed with exact zeros.",
  quasi_binomial: "For proportions that vary more than binomial ones do.",
  quasi_poisson: "For counts whose variance is a multiple of their mean.",
};

export const form = byId("model");
const fields = form.elements;
let columns = [];

/** The families and links are those of the service's own description. */
export async function setUpModel(onChange) {
  form.onsubmit = (event) => {
    event.preventDefault();
    onChange();
  };
  form.onchange = ({ target }) => {
    showWhatApplies();
    if (target.tagName === "SELECT") form.requestSubmit();
  };
  fields.formula.oninput = showWhatApplies;
  fields.formula.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  showWhatApplies();
  const { schemas } = (await get("openapi.json")).components;
  const { family, link } = Object.values(schemas).find((schema) => schema.title === "Model").properties;
  const labelled = (names) => names.map((name) => [name, spaced(name)]);
  offer(fields.family, labelled(family.enum));
  offer(fields.link, [["", "default"], ...labelled(link.anyOf[0].enum)]);
}

export function startFrom(model, newColumns) {
  columns = newColumns;
  form.reset();
  const numbers = columns.filter((column) => column.type === "number").map((column) => column.name);
  for (const role of ROLES) offer(fields[role], [["", "none"], ...numbers]);
  fields.formula.value = model.formula;
  fields.family.value = model.family ?? "gaussian";
  showWhatApplies();
  if (model.event) fields.event.value = model.event;
}

export function addTerm(name) {
  const formula = fields.formula.value.trim().replace(/~\s*1$/, "~");
  const joint = !formula || /[~+*:(-]$/.test(formula) ? "" : " +";
  fields.formula.value = `${formula}${joint} ${inFormula(name)}${formula ? "" : " ~"}`.trim();
  fields.formula.focus();
  showWhatApplies();
}

export function useFirth() {
  fields.kind.value = "firth";
  showWhatApplies();
  form.requestSubmit();
}

/** Fields left empty are left out, so that a copied request is short. */
export function readSpec() {
  const given = (names) =>
    Object.fromEntries(
      names
        .map((name) => fields[name])
        .filter((field) => !field.disabled && field.value !== "")
        .map((field) => [field.name, field.type === "number" ? field.valueAsNumber : field.value]),
    );
  const spec = {
    model: { formula: fields.formula.value.trim(), ...given(["family", "link", "event", ...ROLES]) },
  };
  if (fields.kind.value) {
    const penalty = given(["kind", "strength", "l1_ratio", "criterion"]);
    if (SHRINKAGES.includes(penalty.kind)) penalty.strength ??= "cv";
    spec.model.regularisation = penalty;
  }
  const inference = ["intervals", "covariance"].filter((name) => fields[name].selectedIndex > 0);
  return inference.length ? { ...spec, inference: given(inference) } : spec;
}

function showWhatApplies() {
  const { family, kind, event } = fields;
  const isBinomial = family.value.endsWith("binomial") && family.value !== "negative_binomial";
  const names = namesIn(responseOf(fields.formula.value));
  const response = names.length === 1 ? columns.find((column) => column.name === names[0]) : undefined;
  const isCoded = response?.type === "number" && response.min === 1 && response.max === 2;
  const levels = isCoded ? ["1", "2"] : response?.n_levels <= 2 ? response.levels : null;
  offer(event, levels ?? [], event.value, levels?.at(-1));
  reveal(event, isBinomial && levels && !fields.trials.value);
  reveal(fields.trials, isBinomial);
  reveal(fields.strength, SHRINKAGES.includes(kind.value));
  reveal(fields.l1_ratio, kind.value === "elastic_net");
  reveal(fields.criterion, kind.value === "subset");
  byId("family-hint").textContent = SUITS[family.value] ?? "";
}
