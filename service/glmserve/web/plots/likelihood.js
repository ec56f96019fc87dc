// The likelihood over one parameter or two, beside the candidate model at a point of the user's choosing.

import { compute } from "../api.js";
import { element, hint } from "../dom.js";
import { figure } from "../format.js";
import { warning } from "../summary.js";
import { setUpCandidate } from "./candidate.js";
import { CANDIDATE, COLOURS, INK, axis, dots, draw, faded, frame, label, line, pair, rule } from "./chart.js";
import { plotted } from "./scene.js";

const LEVELS = [0.5, 0.95, 0.99];
const MOST_PARAMETERS = 1000;

/** The names that an axis can take. */
export function parametersOf(fit) {
  const names = fit.coefficients.filter((row) => row.state !== "aliased").map((row) => row.name);
  const own = ["sigma", "theta", "power"].filter((name) => fit[name] !== null);
  return [...names.slice(0, MOST_PARAMETERS), ...own.map((name) => (names.includes(name) ? `family.${name}` : name))];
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
    return { name: "objective", title: "penalised objective", sign: -1, of: (each) => each.regularisation.objective };
  }
  if (fit.log_likelihood === null) return { name: "deviance", title: "deviance", sign: -1, of: (each) => each.deviance };
  return { name: "log_likelihood", title: "log-likelihood", sign: 1, of: (each) => each.log_likelihood };
}

/** A thin ridge needs a fine grid, which only small problems can afford. */
function pointsFor({ source, fit, axes }) {
  const cost = source.dataset.n_rows * fit.coefficients.length * (fit.regularisation || fit.theta || fit.power ? 30 : 1);
  if (axes.length === 1) return cost < 1e6 ? 61 : 25;
  return cost < 1e4 ? 101 : cost < 5e5 ? 41 : 21;
}

export async function showLikelihood(panel, study, task) {
  const { source, axes } = study;
  if (axes.includes("")) return panel.append(hint("This model has too few parameters for this plot."));
  const model = settled(study);
  // Without the terms that were dropped, a chosen model may have more rows. Nor do its confidence regions hold.
  const wasChosen = study.fit.regularisation?.kind === "subset";
  const fit = wasChosen ? await compute("fit", { data: source.data, model, ...plotted(source) }, task) : study.fit;
  const measure = measureOf(model, fit);
  const points = pointsFor(study);
  const spec = { model, axes: axes.map((parameter) => ({ parameter, points })) };
  if (wasChosen || axes.length === 2) spec.levels = wasChosen ? [] : LEVELS;
  if (measure.sign < 0) spec.include = [measure.name];
  const reply = await compute("surface", { data: source.data, ...spec }, task);

  const plot = frame(`The ${measure.title} over ${axes.join(" and ")}`);
  const grids = reply.axes.map(({ values }) => values);
  const sliders = grids.map(({ length }) => element("input", { type: "range", max: length - 1, value: Math.round(length * 0.7) }));
  const captions = sliders.map(() => element("span"));
  const controls = sliders.map((slider, place) => element("label", {}, captions[place], slider));
  const side = element("div", { className: "column" });
  const news = reply.warnings.filter(({ code }) => !fit.warnings.some((known) => known.code === code));
  panel.append(...news.map(warning), pair(element("div", { className: "column" }, plot.whole, ...controls), side));

  const best = axes.map((name) => reply.maximum.parameters[name] ?? null);
  const { traces, layout, sentences } = (axes.length === 1 ? profile : surface)(reply, measure, best, measure.of(fit));
  const chosen = () => sliders.map((slider, place) => grids[place][slider.value]);
  const mark = () => {
    const point = chosen();
    for (const [place, caption] of captions.entries()) {
      caption.textContent = `Candidate ${axes[place]} = ${figure(point[place], 5)}`;
      sliders[place].ariaValueText = figure(point[place], 5);
    }
    const height = point[1] ?? reply[measure.name][sliders[0].value];
    const marker = dots([point[0]], [height], { color: CANDIDATE, size: 12, line: { color: "#fff", width: 2 } }, { hoverinfo: "skip" });
    return draw(plot, [...traces, marker], layout, [...sentences, "Click the plot, or move a slider, to try a candidate."]);
  };
  await mark();
  const showCandidate = await setUpCandidate(side, { ...study, fit }, model, measure, task);
  const choose = () => showCandidate(Object.fromEntries(chosen().map((value, place) => [axes[place], value])));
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

const peak = (x, y) => dots([x], [y], { color: INK, symbol: "cross", size: 11 }, { hoverinfo: "skip" });

function profile(reply, measure, [best], top) {
  const [{ parameter, values }] = reply.axes;
  const [interval] = reply.contours;
  const shapes = [];
  const sentences = [`The best ${measure.title} for each value, with the other parameters refitted.`];
  if (interval) {
    const [x0, x1] = [interval.lower ?? values[0], interval.upper ?? values.at(-1)];
    shapes.push({ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, layer: "below", line: { width: 0 }, fillcolor: faded(COLOURS[0], 0.1) });
    if (interval.log_likelihood !== null && measure.sign > 0) shapes.push(rule("y", interval.log_likelihood));
    const [lower, upper] = [interval.lower, interval.upper].map((end) => (end === null ? "no limit" : figure(end)));
    sentences.push(`The shaded values are the 95% interval, ${lower} to ${upper}.`);
  }
  const curve = line(values, reply[measure.name], { color: COLOURS[0], width: 2.5 }, { hoverinfo: "x+y" });
  const layout = { xaxis: axis(parameter), yaxis: axis(measure.title), shapes, hovermode: "x", hoverdistance: -1 };
  return { traces: [curve, peak(best, top)], layout, sentences };
}

function surface(reply, measure, best) {
  const [{ values: x }, { values: y }] = reply.axes;
  const z = y.map((_, column) => reply[measure.name].map((row) => row[column]));
  const contours = reply.contours.filter((contour) => contour.log_likelihood !== null && measure.sign > 0);
  // Colours follow the rank of a value, so that steep corners do not flatten the summit.
  const sorted = z.flat().filter(Number.isFinite).sort((one, other) => measure.sign * (one - other));
  const ranks = new Map(sorted.map((value, place) => [value, (place / sorted.length) ** 2]));
  const shading = {
    type: "heatmap",
    x,
    y,
    z: z.map((row) => row.map((value) => ranks.get(value) ?? null)),
    zsmooth: "best",
    colorscale: [[0, "#f7fafd"], [1, "#6ba3e0"]],
    showscale: false,
    hoverongaps: false,
    text: z.map((row) => row.map((value) => `${label(measure.title)} ${figure(value, 6)}`)),
    hoverinfo: "x+y+text",
  };
  const ring = (value, style, more = {}) => ({
    type: "contour",
    x,
    y,
    z,
    autocontour: false,
    contours: { start: value, end: value, size: 1, coloring: "none" },
    line: { color: "#123c6e", ...style },
    showscale: false,
    hoverinfo: "skip",
    ...more,
  });
  const rings = contours.length
    ? contours.map(({ level, log_likelihood: value }, place) =>
        ring(value, { width: place === 1 ? 2 : 1, dash: ["dot", "solid", "dash"][place] }, { name: `${100 * level}%`, showlegend: true }),
      )
    : [0.5, 0.75, 0.9, 0.98].map((share) => ring(sorted[Math.floor(share * sorted.length)], { width: 0.6 }));
  const [xaxis, yaxis] = reply.axes.map(({ parameter, values }) => axis(parameter, { range: [values[0], values.at(-1)] }));
  const sentences = [
    `The ${measure.title}, darker where it is better.`,
    best.includes(null) ? "It has no summit: it keeps improving towards infinity." : "The cross is the fit.",
    contours.length ? "The rings are joint confidence regions." : "The rings only show its shape.",
  ];
  return { traces: [shading, ...rings, peak(...best)], layout: { xaxis, yaxis }, sentences };
}
