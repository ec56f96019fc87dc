// A fit in numbers and plain words.

import { byId, element } from "./dom.js";
import { counted, figure, spaced } from "./format.js";

const MOST_ROWS = 1000;
const STATUSES = {
  converged: "Converged: a maximum was found",
  boundary: "The maximum is on the edge of what is allowed",
  separated: "Separated: some coefficients are infinite",
  not_converged: "Not converged: do not rely on these numbers",
};
const STATES = {
  aliased: "aliased",
  diverges_up: "+∞",
  diverges_down: "−∞",
  undetermined: "undetermined",
};
const RATIOS = { diverges_up: "∞", diverges_down: "0" };
const FIGURES = [
  ["sigma", "Sigma", "The spread of the response about its mean, at maximum likelihood"],
  ["theta", "Theta", "The smaller it is, the more the counts vary beyond Poisson's"],
  ["power", "Power", "The variance grows as the mean to this power"],
  ["log_likelihood", "Log-likelihood", "How probable the model makes these data; higher is better"],
  ["aic", "AIC", "The fit, less a charge per parameter; lower is better"],
  ["bic", "BIC", "As AIC, with a heavier charge"],
  ["deviance", "Deviance", "The misfit; for a linear model, the sum of squared errors"],
];
const READINGS = {
  identity: "A coefficient is the change in the mean for one unit more of its term, the others held.",
  logit: "One unit more of a term multiplies the odds by its ratio, the others held.",
  log: "One unit more of a term multiplies the mean by its ratio, the others held.",
};

export function showSummary(fit, useFirth) {
  const { model, regularisation: penalty } = fit;
  byId("fitted-formula").textContent = model.formula;
  Object.assign(byId("status"), { textContent: STATUSES[fit.status], className: fit.status });
  byId("fitted-model").textContent = [
    `${spaced(model.family)} family`,
    `${spaced(model.link)} link`,
    model.event !== null && `modelling “${model.event}”`,
    penalty &&
      spaced(penalty.kind) + (penalty.strength === null ? "" : ` at strength ${figure(penalty.strength)}`),
    counted(fit.n_observations, "observation"),
  ]
    .filter(Boolean)
    .join(" · ");
  const isCurable = fit.status === "separated" && ["binomial", "poisson"].includes(model.family);
  const cure = element("button", { className: "link", onclick: useFirth }, "Fit again with Firth's penalty");
  byId("warnings").replaceChildren(...fit.warnings.map(warning), ...(isCurable ? [cure] : []));
  showFigures(fit);
  showTable(fit);
}

export const warning = ({ message }) => element("p", { className: "note" }, message);

function showFigures(fit) {
  const shown = FIGURES.filter(([name]) => fit[name] !== null).map(([name, label, title]) => [
    label,
    figure(fit[name], ["sigma", "theta", "power"].includes(name) ? 4 : 6),
    title,
  ]);
  if (fit.model.family.startsWith("quasi")) {
    shown.unshift(["Dispersion", figure(fit.dispersion), "The variance as a multiple of the plain family's"]);
  }
  if (fit.deviance_explained !== null) {
    const share = `${figure(Math.round(1000 * fit.deviance_explained) / 10)}%`;
    shown.push([
      "Explained",
      share,
      "The share of the deviance that the terms remove; for a linear model, R²",
    ]);
  }
  byId("figures").replaceChildren(
    ...shown.map(([label, value, title]) =>
      element("div", { title }, element("dt", {}, label), element("dd", {}, value)),
    ),
  );
}

/** Enough to tell the ends of a tight interval apart. */
function digitsFor({ estimate, std_error: error }) {
  const needed = estimate && error ? Math.ceil(Math.log10(Math.abs(estimate) / error)) + 1 : 0;
  return Math.min(Math.max(needed, 4), 10);
}

function interval(row) {
  if (row.lower === null && row.upper === null) return "–";
  const end = (value, state) =>
    value === null && row.state === state ? STATES[state] : figure(value, digitsFor(row));
  return `${end(row.lower, "diverges_down")} to ${end(row.upper, "diverges_up")}`;
}

function showTable({ coefficients, model, inference, regularisation }) {
  const hasErrors = coefficients.some((row) => [row.std_error, row.lower, row.upper].some(Number.isFinite));
  const ratio = (row) =>
    row.name === "(Intercept)" ? "–" : (RATIOS[row.state] ?? figure(Math.exp(row.estimate ?? NaN)));
  const columns = [
    ["Estimate", (row) => STATES[row.state] ?? figure(row.estimate, digitsFor(row))],
    hasErrors && [`95% ${inference.intervals === "profile" ? "profile " : ""}interval`, interval],
    hasErrors && ["Std. error", (row) => figure(row.std_error)],
    hasErrors && [
      "p-value",
      (row) => (row.p_value !== null && row.p_value < 1e-4 ? "< 0.0001" : figure(row.p_value, 2)),
    ],
    ["logit", "log"].includes(model.link) && [model.link === "logit" ? "Odds ratio" : "Ratio", ratio],
  ].filter(Boolean);
  const header = ["Coefficient", ...columns.map(([title]) => title)].map((title) =>
    element("th", { scope: "col" }, title),
  );
  const rows = coefficients.slice(0, MOST_ROWS).map((row) => {
    const name = element("th", { scope: "row", title: row.name }, row.name);
    return element("tr", {}, name, ...columns.map(([, cell]) => element("td", {}, cell(row))));
  });
  byId("coefficients").replaceChildren(
    element("thead", {}, element("tr", {}, ...header)),
    element("tbody", {}, ...rows),
  );
  byId("coefficients").classList.toggle("short", !hasErrors);
  byId("reading").textContent = [
    coefficients.length > MOST_ROWS &&
      `These are the first ${counted(MOST_ROWS, "coefficient")}; the CSV has all.`,
    READINGS[model.link] ?? `Coefficients act on the ${spaced(model.link)} of the mean.`,
    !hasErrors &&
      regularisation &&
      "The usual errors and intervals do not hold after shrinkage or selection.",
  ]
    .filter(Boolean)
    .join(" ");
}
