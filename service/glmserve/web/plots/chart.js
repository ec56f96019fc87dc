// The one way to plotly, and the look that all charts share.

import { element } from "../dom.js";
import { cut } from "../format.js";

export const COLOURS = [
  "#1d5fae",
  "#d9730d",
  "#1a8a63",
  "#a4449b",
  "#7a6400",
  "#2c9bc4",
  "#c23a4b",
  "#5c6773",
];
export const INK = "#1c2733";
export const CANDIDATE = "#c8283c";

export const faded = (colour, opacity) =>
  colour +
  Math.round(255 * opacity)
    .toString(16)
    .padStart(2, "0");

/** Plotly reads its labels as HTML, and `%{…}` as a template: every name from the data must come through here. */
export const label = (text, length = 48) =>
  cut(String(text), length).replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export const axis = (title, more = {}) => ({
  title: { text: label(title), standoff: 8 },
  type: "linear",
  automargin: true,
  zeroline: false,
  ticks: "outside",
  ticklen: 3,
  tickcolor: "#b4bfcb",
  gridcolor: "#edf0f4",
  linecolor: "#b4bfcb",
  exponentformat: "e",
  minexponent: 7,
  ...more,
});

export const line = (x, y, style, more = {}) => ({
  x,
  y,
  mode: "lines",
  line: style,
  hoverinfo: "skip",
  ...more,
});
export const dots = (x, y, style, more = {}) => ({
  x,
  y,
  mode: "markers",
  marker: style,
  hoverinfo: "x+y",
  ...more,
});

/** A dashed line across the whole plot, at a value of the axis "x" or "y". */
export function rule(name, value, dash = "dash") {
  const other = name === "x" ? "y" : "x";
  const ends = { [`${name}0`]: value, [`${name}1`]: value, [`${other}0`]: 0, [`${other}1`]: 1 };
  return { type: "line", [`${other}ref`]: "paper", ...ends, line: { color: "#586675", width: 1, dash } };
}

/** An empty chart with its caption. It must be in the page before it is drawn. */
export function frame(description) {
  const chart = element("div", { className: "chart", role: "img", ariaLabel: description });
  const caption = element("figcaption");
  return { chart, caption, whole: element("figure", {}, chart, caption) };
}

export function draw({ chart, caption }, traces, layout, sentences) {
  caption.textContent = sentences.filter(Boolean).join(" ");
  const shared = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { t: 28, r: 12, b: 44, l: 52 },
    showlegend: traces.some((trace) => trace.showlegend),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  const settings = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  const data = traces.map((trace) => ({ showlegend: false, ...trace }));
  return Plotly.react(chart, data, { ...shared, ...layout }, settings);
}

export function pair(...children) {
  return element("div", { className: "pair" }, ...children);
}

export function clear(panel) {
  for (const chart of panel.querySelectorAll(".chart")) Plotly.purge(chart);
  panel.replaceChildren();
}
