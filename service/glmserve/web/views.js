// The tabs of plots. Only the one on view is computed.

import { Activity } from "./activity.js";
import { byId, offer, reveal } from "./dom.js";
import { offerExport } from "./export.js";
import { clear } from "./plots/chart.js";
import { showCurve } from "./plots/curve.js";
import { parametersOf, showLikelihood } from "./plots/likelihood.js";
import { showPath } from "./plots/path.js";
import { showResiduals } from "./plots/residuals.js";
import { inputsOf, sceneOf } from "./plots/scene.js";

const [first, second, along, by] = ["first-axis", "second-axis", "along", "by"].map(byId);
const VIEWS = {
  curve: { show: showCurve, axes: [], hasData: true },
  residuals: { show: showResiduals, axes: [] },
  profile: { show: showLikelihood, axes: [first], hasData: true },
  surface: { show: showLikelihood, axes: [first, second], hasData: true },
  path: { show: showPath, axes: [] },
};
const NAMES = Object.keys(VIEWS);
const drawing = new Activity(byId("plot-activity"), byId("choices"));
const picked = new Map();
let [current, study] = ["curve", null];

/** A study is a `source`, the `spec` that the form gave, and its `fit`. */
export function showViews(next) {
  study = next;
  const inputs = inputsOf(study).map(({ name }) => name);
  const parameters = parametersOf(study.fit);
  const slope = parameters.find((name) => name !== "(Intercept)");
  offer(along, inputs, picked.get(along));
  offer(first, parameters, picked.get(first), slope);
  offerTheRest();
  draw();
}

export function clearViews() {
  drawing.stop();
  picked.clear();
}

/** The second choice of each pair leaves out the first. */
function offerTheRest() {
  const groups = inputsOf(study).filter(({ name, isGrouping }) => isGrouping && name !== along.value);
  offer(by, [...groups.map(({ name }) => name), ["", "nothing"]], picked.get(by));
  offer(
    second,
    parametersOf(study.fit).filter((name) => name !== first.value),
    picked.get(second),
  );
}

function draw() {
  const view = VIEWS[current];
  for (const name of NAMES) {
    const isCurrent = name === current;
    Object.assign(byId(`tab-${name}`), { ariaSelected: String(isCurrent), tabIndex: isCurrent ? 0 : -1 });
    byId(name).hidden = !isCurrent;
    clear(byId(name));
  }
  for (const axis of [first, second]) reveal(axis, view.axes.includes(axis) && axis.length > 0);
  for (const select of [along, by]) reveal(select, view.hasData && select.length > 1);
  byId("choices").hidden = [first, second, along, by].every((select) => select.disabled);
  const shown = study;
  offerExport(shown, { operation: "fit", spec: shown.spec, reply: withoutSample(shown) });
  drawing.run("Drawing", async (task) => {
    const scene = sceneOf(shown, along.value, by.value);
    const call = await view.show(
      byId(current),
      { ...shown, scene, axes: view.axes.map((axis) => axis.value) },
      task,
    );
    if (call && !task.signal.aborted) offerExport(shown, call);
  });
}

/** Values for a sample of the rows would mislead in a saved reply. */
function withoutSample({ source, fit }) {
  return source.nSampled < source.dataset.n_rows ? { ...fit, fitted: undefined, residuals: undefined } : fit;
}

byId("choices").onchange = ({ target }) => {
  picked.set(target, target.value);
  offerTheRest();
  draw();
};
for (const [place, name] of NAMES.entries()) {
  const tab = byId(`tab-${name}`);
  tab.onclick = () => {
    current = name;
    draw();
  };
  tab.onkeydown = (event) => {
    const to = { ArrowLeft: place - 1, ArrowRight: (place + 1) % NAMES.length, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const next = byId(`tab-${NAMES.at(to)}`);
    next.focus();
    next.click();
  };
}
