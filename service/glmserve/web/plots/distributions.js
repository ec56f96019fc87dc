// The response's distribution at a few places along the curve, drawn sideways from the service's draws.

import { compute } from "../api.js";
import { faded, line } from "./chart.js";
import { quantile, spread } from "./scene.js";

const DRAWS = 160_000;
const BINS = 48;
const MOST_BARS = 60;
const MOST_SHAPES = 12;

export async function distributions(scene, fit, curves, task) {
  const { points, width } = placesIn(scene, curves);
  if (!points.length) return [];
  const data = scene.newRows(points);
  const replicates = Math.round(DRAWS / points.length);
  const { draws, mean } = await compute(
    "simulate",
    { fitted_model: fit.fitted_model, data, replicates, seed: 1 },
    task,
  );
  return points.map(([group, value], place) => {
    const sorted = Float64Array.from(draws, (replicate) => replicate[place]).sort();
    const isWhole = sorted.every(Number.isInteger);
    // Binomial draws are successes, while the plot shows shares of the trials.
    const average = sorted.reduce((sum, each) => sum + each) / sorted.length;
    const trials = scene.isShare && sorted.at(-1) > 1 ? Math.round(average / mean[place]) : 1;
    const outline = isWhole
      ? bars(sorted, scene.isShare && trials < 4 ? 0.04 * trials : 0.4)
      : withZeros(sorted);
    const tallest =
      scene.isShare && trials === 1 ? sorted.length : Math.max(...outline.map(([, height]) => height));
    const reach = scene.levels ? 0.42 * group.width : width;
    const x = outline.map(([, height]) => group.position(value) + (reach * height) / tallest);
    const y = outline.map(([level]) => level / trials);
    return line(
      x,
      y,
      { color: group.colour, width: 1 },
      { fill: "toself", fillcolor: faded(group.colour, 0.28) },
    );
  });
}

/** At each level; or else at four places, shared out among the groups that have a mean there. */
function placesIn(scene, curves) {
  const known = curves.map(({ group, mean }) => group.grid.filter((_, place) => mean[place] !== null));
  if (scene.levels) {
    const points = curves.flatMap(({ group }, place) => known[place].map((value) => [group, value]));
    return { points: points.length > MOST_SHAPES ? [] : points };
  }
  const all = known.flat().sort((one, other) => one - other);
  const span = all.at(-1) - all[0];
  const points = [0.1, 0.33, 0.56, 0.79].flatMap((share, turn) => {
    const target = all[0] + share * span;
    const near = curves
      .map(({ group }, place) => [
        group,
        known[place].find((value) => Math.abs(value - target) <= span / 100),
      ])
      .filter(([, value]) => value !== undefined);
    return near.length ? [near[turn % near.length]] : [];
  });
  return { points, width: span / 11 };
}

/** [response, height] around one bar for each whole number. */
function bars(sorted, half) {
  const [low, high] = [quantile(sorted, 0.002), quantile(sorted, 0.998)];
  if (high - low > MOST_BARS) return density(sorted);
  const counts = Map.groupBy(
    sorted.filter((value) => low <= value && value <= high),
    (value) => value,
  );
  return [...counts].flatMap(([value, { length }]) => [
    [value - half, 0],
    [value - half, length],
    [value + half, length],
    [value + half, 0],
  ]);
}

/** Exact zeros, as Tweedie draws have, are a spike. Its length and the shape's width are as their shares. */
function withZeros(sorted) {
  if (sorted[0] !== 0) return density(sorted);
  const outline = density(sorted.filter((value) => value > 0));
  const share = sorted.findIndex((value) => value > 0) / sorted.length;
  const tallest = Math.max(...outline.map(([, height]) => height));
  return [
    [0, 0],
    [0, share],
    [0, 0],
    ...outline.map(([level, height]) => [level, ((1 - share) * height) / tallest]),
  ];
}

/** [response, height] around a lightly smoothed histogram. */
function density(sorted) {
  const [low, high] = [quantile(sorted, 0.001), quantile(sorted, 0.997)];
  const step = (high - low) / BINS;
  const counts = Array(BINS).fill(0);
  for (const value of sorted)
    if (low <= value && value < high) counts[Math.min(Math.floor((value - low) / step), BINS - 1)] += 1;
  const smooth = (values) =>
    values.map((value, bin) => (values[bin - 1] ?? value) + 2 * value + (values[bin + 1] ?? value));
  const heights = smooth(smooth(smooth(counts)));
  return [
    [low, 0],
    ...spread(low + step / 2, high - step / 2, BINS).map((level, bin) => [level, heights[bin]]),
    [high, 0],
  ];
}
