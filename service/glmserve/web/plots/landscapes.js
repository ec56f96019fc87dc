// A reply of /surface as traces, a layout and a caption: a curve for one axis, a map for two.

import { figure } from "../format.js";
import { COLOURS, INK, axis, dots, faded, label, line, rule } from "./chart.js";

const peak = (x, y) => dots([x], [y], { color: INK, symbol: "cross", size: 11 }, { hoverinfo: "skip" });

export function profile(reply, measure, [best], top) {
  const [{ parameter, values }] = reply.axes;
  const [interval] = reply.contours;
  const shapes = [];
  const sentences = [`The best ${measure.title} for each value, with the other parameters refitted.`];
  if (interval) {
    const [x0, x1] = [interval.lower ?? values[0], interval.upper ?? values.at(-1)];
    shapes.push({
      type: "rect",
      yref: "paper",
      x0,
      x1,
      y0: 0,
      y1: 1,
      layer: "below",
      line: { width: 0 },
      fillcolor: faded(COLOURS[0], 0.1),
    });
    if (interval.log_likelihood !== null && measure.sign > 0) shapes.push(rule("y", interval.log_likelihood));
    const [lower, upper] = [interval.lower, interval.upper].map((end) =>
      end === null ? "no limit" : figure(end),
    );
    sentences.push(`The shaded values are the 95% interval, ${lower} to ${upper}.`);
  }
  const curve = line(values, reply[measure.name], { color: COLOURS[0], width: 2.5 }, { hoverinfo: "x+y" });
  const layout = {
    xaxis: axis(parameter),
    yaxis: axis(measure.title),
    shapes,
    hovermode: "x",
    hoverdistance: -1,
  };
  return { traces: [curve, peak(best, top)], layout, sentences };
}

export function surface(reply, measure, best) {
  const [{ values: x }, { values: y }] = reply.axes;
  const z = y.map((_, column) => reply[measure.name].map((row) => row[column]));
  const contours = reply.contours.filter((contour) => contour.log_likelihood !== null && measure.sign > 0);
  // Colours follow the rank of a value, so that steep corners do not flatten the summit.
  const sorted = z
    .flat()
    .filter(Number.isFinite)
    .sort((one, other) => measure.sign * (one - other));
  const ranks = new Map(sorted.map((value, place) => [value, (place / sorted.length) ** 2]));
  const shading = {
    type: "heatmap",
    x,
    y,
    z: z.map((row) => row.map((value) => ranks.get(value) ?? null)),
    zsmooth: "best",
    colorscale: [
      [0, "#f7fafd"],
      [1, "#6ba3e0"],
    ],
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
        ring(
          value,
          { width: place === 1 ? 2 : 1, dash: ["dot", "solid", "dash"][place] },
          { name: `${100 * level}%`, showlegend: true },
        ),
      )
    : [0.5, 0.75, 0.9, 0.98].map((share) => ring(sorted[Math.floor(share * sorted.length)], { width: 0.6 }));
  const [xaxis, yaxis] = reply.axes.map(({ parameter, values }) =>
    axis(parameter, { range: [values[0], values.at(-1)] }),
  );
  const sentences = [
    `The ${measure.title}, darker where it is better.`,
    best.includes(null) ? "It has no summit: it keeps improving towards infinity." : "The cross is the fit.",
    contours.length ? "The rings are joint confidence regions." : "The rings only show its shape.",
  ];
  return { traces: [shading, ...rings, peak(...best)], layout: { xaxis, yaxis }, sentences };
}
