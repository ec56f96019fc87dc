// The data as the plots see it: one input along the axis, one for colour, and the others held at typical values.

import { cut, figure } from "../format.js";
import { namesIn, namesInTerms, responseOf } from "../formula.js";
import { COLOURS, axis, label } from "./chart.js";

const CURVE_POINTS = 120;
const MOST_LEVELS = 30;
const MODEL_NUMBERS = 1_000_000;

/** What a fit must include in order to be drawn. A catalogue dataset gives no values per row. */
export function plotted({ dataset, nSampled }) {
  const perRow = dataset.origin === "stored" ? ["fitted", "residuals"] : [];
  return { include: ["fitted_model", ...perRow], sample: nSampled, fitted_model_limit: MODEL_NUMBERS };
}

export const spread = (low, high, count) =>
  Array.from({ length: count }, (_, place) => low + ((high - low) * place) / (count - 1));

export const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];

const ascending = (values) => values.toSorted((one, other) => (one < other ? -1 : one > other ? 1 : 0));

function commonest(values, count) {
  const groups = [...Map.groupBy(values, (value) => value)];
  return groups
    .sort((one, other) => other[1].length - one[1].length)
    .slice(0, count)
    .map(([value]) => value);
}

/** The places in the sample of the rows that the fit used. */
function usedRows({ source, fit }) {
  const places = [...Array(source.nSampled).keys()];
  return fit.fitted ? places.filter((row) => fit.fitted[row] !== null) : places;
}

/** The columns in the model's terms, those that make a curve first. */
export function inputsOf(study) {
  const { source, fit } = study;
  const factors = new Set(Object.keys(fit.fitted_model?.encoding.levels ?? {}).flatMap(namesIn));
  const rows = usedRows(study);
  const inputs = namesInTerms(fit, [...source.rows.keys()])
    .filter((name) => source.rows.has(name))
    .map((name) => {
      const distinct = new Set(
        rows.map((row) => source.rows.get(name)[row]).filter((value) => value !== null),
      );
      const isFactor =
        factors.has(name) || distinct.size <= 2 || [...distinct].some((value) => typeof value !== "number");
      return { name, isFactor, isGrouping: isFactor && distinct.size <= COLOURS.length };
    });
  return inputs.sort((one, other) => one.isFactor - other.isFactor);
}

export function sceneOf(study, along, by) {
  const { source, fit } = study;
  const { model } = fit;
  const inputs = inputsOf(study);
  const rows = usedRows(study);
  const valuesOf = (name) => rows.map((row) => source.rows.get(name)[row]).filter((value) => value !== null);
  const isFactor = (name) => inputs.some((input) => input.name === name && input.isFactor);
  const typical = (name, values = valuesOf(name)) =>
    (isFactor(name) ? commonest(values, 1)[0] : quantile(ascending(values), 0.5)) ?? null;

  const roles = [model.exposure, model.offset, model.weights, model.trials];
  const needed = new Set([...inputs.map(({ name }) => name), ...roles, ...namesIn(model.formula)]);
  const held = new Map(
    [...needed].filter((name) => source.rows.has(name)).map((name) => [name, typical(name)]),
  );

  const levels = isFactor(along) ? ascending(commonest(valuesOf(along), MOST_LEVELS)) : null;
  const valueAt = (row) => (along ? source.rows.get(along)[row] : row + 1);
  const groups = (by ? ascending([...new Set(valuesOf(by))]) : [null]).map((level, place, all) => {
    const own = rows.filter(
      (row) =>
        (!by || source.rows.get(by)[row] === level) &&
        valueAt(row) !== null &&
        (!levels || levels.includes(valueAt(row))),
    );
    const values = ascending(own.map(valueAt));
    const width = 0.8 / all.length;
    const position = (value) =>
      levels ? levels.indexOf(value) + width * (place - (all.length - 1) / 2) : value;
    const jitter = (row) => (levels ? -width * (0.08 + 0.3 * ((row * 0.618034) % 1)) : 0);
    const grid = !own.length
      ? []
      : levels
        ? [...new Set(values)]
        : spread(values[0], values.at(-1), CURVE_POINTS);
    const x = own.map((row) => position(valueAt(row)) + jitter(row));
    return { level, colour: COLOURS[place], rows: own, x, values, grid, position, width };
  });

  /** Columns for /predict and /simulate, from [group, value along the axis] pairs. */
  const newRows = (points) => {
    const cell = (name, [group, value]) =>
      name === along ? value : name === by ? group.level : held.get(name);
    return Object.fromEntries(
      [...held.keys()].map((name) => [name, points.map((point) => cell(name, point))]),
    );
  };

  const isShare = ["binomial", "quasi_binomial"].includes(model.family);
  const response = responseOf(model.formula).replace(/^`([^`]*)`$/, "$1");
  const hasTrials = model.trials !== null || response.startsWith("cbind(");
  const outcome = hasTrials ? "success" : model.event === null ? response : `${response} = ${model.event}`;
  const ticks = levels && {
    tickvals: [...levels.keys()],
    ticktext: levels.map((level) => label(level, 16)),
    showgrid: false,
  };
  const drawn = [along, by, ...namesIn(responseOf(model.formula))];
  const others = [...held.keys()].filter((name) => !drawn.includes(name));
  const shown = (value) => (typeof value === "number" ? figure(value) : cut(String(value), 30));
  const holding = others.slice(0, 5).map((name) => `${cut(name, 30)} = ${shown(held.get(name))}`);
  return {
    groups: groups.filter((group) => group.rows.length),
    levels,
    isShare,
    hasOuterBand: !model.family.startsWith("quasi") && !isShare && !levels && !by,
    newRows,
    observed: (row) => fit.fitted[row] + fit.residuals.response[row],
    layout: {
      xaxis: axis(along || "row", ticks ?? {}),
      yaxis: axis(isShare ? `probability of ${outcome}` : response),
    },
    remarks: [
      others.length > 0 &&
        `Drawn for ${holding.join(", ")}${others.length > 5 ? " and other typical values" : ""}; each row has its own.`,
      levels &&
        new Set(valuesOf(along)).size > MOST_LEVELS &&
        `Only the ${MOST_LEVELS} commonest levels are shown.`,
      sampleRemark(source),
    ],
  };
}

export function sampleRemark({ dataset, nSampled }) {
  const [some, all] = [nSampled, dataset.n_rows].map((count) => count.toLocaleString("en"));
  if (dataset.origin !== "stored")
    return "A catalogue dataset gives no values per row, so its rows are not drawn.";
  return nSampled < dataset.n_rows && `The plot shows ${some} evenly spread rows; the fit uses all ${all}.`;
}
