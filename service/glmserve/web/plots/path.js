// The coefficients along the strengths of a penalty, and the cross-validation that chooses among them.

import { hint } from "../dom.js";
import { figure } from "../format.js";
import { COLOURS, axis, draw, faded, frame, label, line, pair, rule } from "./chart.js";
import { area } from "./layers.js";

const MOST_LINES = 60;

export async function showPath(panel, { fit }) {
  const { path } = fit;
  if (!path) {
    return panel.append(
      hint(
        "Choose ridge, lasso or elastic net under Regularisation, to see coefficients shrink as the penalty grows.",
      ),
    );
  }
  const { strength } = fit.regularisation;
  const { strengths } = path;
  const shared = () => ({
    xaxis: axis("strength", { type: "log", dtick: 1, minexponent: 4 }),
    shapes: strength > 0 ? [rule("x", strength)] : [],
  });
  const all = fit.coefficients
    .map(({ name }, column) => ({ name, values: path.coefficients.map((row) => row[column]) }))
    .filter(({ name }) => name !== "(Intercept)");
  const size = ({ values }) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const largest = all.sort((one, other) => size(other) - size(one)).slice(0, MOST_LINES);
  const lines = largest.map(({ name, values }, place) =>
    line(
      strengths,
      values,
      { color: COLOURS[place % COLOURS.length], width: 1.8 },
      {
        name: label(name, 24),
        text: label(name),
        hoverinfo: "x+y+text",
        showlegend: all.length <= COLOURS.length,
      },
    ),
  );

  const { cv_deviance: heldOut, cv_std_error: errors } = path;
  const curve = [
    line(strengths, heldOut ?? path.deviance, { color: COLOURS[0], width: 2.5 }, { hoverinfo: "x+y" }),
  ];
  if (heldOut) {
    const known = [...strengths.keys()].filter((place) => heldOut[place] !== null && errors[place] !== null);
    const edge = (sign) => known.map((place) => heldOut[place] + sign * errors[place]);
    const x = known.map((place) => strengths[place]);
    curve.unshift(
      area([...x, ...x.toReversed()], [...edge(-1), ...edge(1).reverse()], faded(COLOURS[0], 0.15)),
    );
  }

  const heights = curve.flatMap(({ y }) => y).filter(Number.isFinite);
  const type =
    Math.min(...heights) > 0 && Math.max(...heights) > 20 * Math.min(...heights) ? "log" : "linear";

  const [left, right] = [frame("Coefficients along the path"), frame("Deviance along the path")];
  panel.append(pair(left.whole, right.whole));
  await Promise.all([
    draw(
      left,
      lines,
      { ...shared(), yaxis: axis("coefficient", { zeroline: true, zerolinecolor: "#b4bfcb" }) },
      [
        `A stronger penalty pulls the coefficients towards zero. The dashed line is this fit's strength, ${figure(strength)}.`,
        all.length > MOST_LINES && `Only the ${MOST_LINES} largest are drawn.`,
      ],
    ),
    draw(
      right,
      curve,
      { ...shared(), yaxis: axis(heldOut ? "held-out deviance per row" : "deviance", { type }) },
      [
        heldOut
          ? "The misfit on rows left out of the fit, with one standard error. Too weak a penalty fits noise; too strong a one misses the signal."
          : "The misfit on the fitted rows. Empty the strength to choose it by cross-validation.",
      ],
    ),
  ]);
}
