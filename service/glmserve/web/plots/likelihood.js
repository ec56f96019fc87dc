// The likelihood over one parameter or two, beside the candidate model at a point of the user's choosing.

import { compute } from "../api.js";
import { element, hint } from "../dom.js";
import { figure } from "../format.js";
import { warning } from "../summary.js";
import { setUpCandidate } from "./candidate.js";
import { CANDIDATE, dots, draw, frame, pair } from "./chart.js";
import { profile, surface } from "./landscapes.js";
import { plotted } from "./scene.js";

const LEVELS = [0.5, 0.95, 0.99];
const MOST_PARAMETERS = 1000;

/** The names that an axis can take. */
export function parametersOf(fit) {
  const names = fit.coefficients.filter((row) => row.state !== "aliased").map((row) => row.name);
  const own = ["sigma", "theta", "power"].filter((name) => fit[name] !== null);
  return [
    ...names.slice(0, MOST_PARAMETERS),
    ...own.map((name) => (names.includes(name) ? `family.${name}` : name)),
  ];
}

/** The model with its strength or its terms as they were chosen, so that they are not chosen again at each point. */
function settled({ spec, fit }) {
  const { regularisation, ...model } = spec.model;
  if (!regularisation) return model;
  if (regularisation.kind === "subset") return { ...model, formula: fit.model.formula };
  const { strength } = fit.regularisation;
  return { ...model, regularisation: strength === null ? regularisation : { ...regularisation, strength } };
}

/** What to draw, and how to read it from a fit. `sign` makes higher better. */
function measureOf(model, fit) {
  if (model.regularisation) {
    return {
      name: "objective",
      title: "penalised objective",
      sign: -1,
      of: (each) => each.regularisation.objective,
    };
  }
  if (fit.log_likelihood === null)
    return { name: "deviance", title: "deviance", sign: -1, of: (each) => each.deviance };
  return { name: "log_likelihood", title: "log-likelihood", sign: 1, of: (each) => each.log_likelihood };
}

/** A thin ridge needs a fine grid, which only small problems can afford. */
function pointsFor({ source, fit, axes }) {
  const cost =
    source.dataset.n_rows * fit.coefficients.length * (fit.regularisation || fit.theta || fit.power ? 30 : 1);
  if (axes.length === 1) return cost < 1e6 ? 61 : 25;
  return cost < 1e4 ? 101 : cost < 5e5 ? 41 : 21;
}

export async function showLikelihood(panel, study, task) {
  const { source, axes } = study;
  if (axes.includes("")) return panel.append(hint("This model has too few parameters for this plot."));
  const model = settled(study);
  // Without the terms that were dropped, a chosen model may have more rows. Nor do its confidence regions hold.
  const wasChosen = study.fit.regularisation?.kind === "subset";
  const fit = wasChosen
    ? await compute("fit", { data: source.data, model, ...plotted(source) }, task)
    : study.fit;
  const measure = measureOf(model, fit);
  const points = pointsFor(study);
  const spec = { model, axes: axes.map((parameter) => ({ parameter, points })) };
  if (wasChosen || axes.length === 2) spec.levels = wasChosen ? [] : LEVELS;
  if (measure.sign < 0) spec.include = [measure.name];
  const reply = await compute("surface", { data: source.data, ...spec }, task);

  const plot = frame(`The ${measure.title} over ${axes.join(" and ")}`);
  const grids = reply.axes.map(({ values }) => values);
  const sliders = grids.map(({ length }) =>
    element("input", { type: "range", max: length - 1, value: Math.round(length * 0.7) }),
  );
  const captions = sliders.map(() => element("span"));
  const controls = sliders.map((slider, place) => element("label", {}, captions[place], slider));
  const side = element("div", { className: "column" });
  const news = reply.warnings.filter(({ code }) => !fit.warnings.some((known) => known.code === code));
  panel.append(
    ...news.map(warning),
    pair(element("div", { className: "column" }, plot.whole, ...controls), side),
  );

  const best = axes.map((name) => reply.maximum.parameters[name] ?? null);
  const { traces, layout, sentences } = (axes.length === 1 ? profile : surface)(
    reply,
    measure,
    best,
    measure.of(fit),
  );
  const chosen = () => sliders.map((slider, place) => grids[place][slider.value]);
  const mark = () => {
    const point = chosen();
    for (const [place, caption] of captions.entries()) {
      caption.textContent = `Candidate ${axes[place]} = ${figure(point[place], 5)}`;
      sliders[place].ariaValueText = figure(point[place], 5);
    }
    const height = point[1] ?? reply[measure.name][sliders[0].value];
    const marker = dots(
      [point[0]],
      [height],
      { color: CANDIDATE, size: 12, line: { color: "#fff", width: 2 } },
      { hoverinfo: "skip" },
    );
    return draw(plot, [...traces, marker], layout, [
      ...sentences,
      "Click the plot, or move a slider, to try a candidate.",
    ]);
  };
  await mark();
  const showCandidate = await setUpCandidate(side, { ...study, fit }, model, measure, task);
  const choose = () =>
    showCandidate(Object.fromEntries(chosen().map((value, place) => [axes[place], value])));
  for (const slider of sliders) Object.assign(slider, { oninput: mark, onchange: choose });
  plot.chart.on("plotly_click", ({ points: [{ x, y }] }) => {
    for (const [place, slider] of sliders.entries()) slider.value = nearest(grids[place], [x, y][place]);
    mark();
    choose();
  });
  choose();
  return { operation: "surface", spec, reply };
}

function nearest(values, target) {
  const distances = values.map((value) => Math.abs(value - target));
  return distances.indexOf(Math.min(...distances));
}
