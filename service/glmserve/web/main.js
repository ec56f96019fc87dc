// Data and a model make a fit; the fit fills the summary and the plots.

import { Activity } from "./activity.js";
import { compute } from "./api.js";
import { setUpData } from "./data-panel.js";
import { byId } from "./dom.js";
import { SHRINKAGES, addTerm, form, readSpec, setUpModel, startFrom, useFirth } from "./model-form.js";
import { plotted } from "./plots/scene.js";
import { showSummary } from "./summary.js";
import { clearViews, showViews } from "./views.js";

const fitting = new Activity(byId("fit-activity"), form);
const results = byId("results");
let source = null;

function fit() {
  if (source === null) return;
  results.classList.add("stale");
  fitting.run("Fitting", async (task) => {
    const spec = readSpec();
    const extras = plotted(source);
    if (SHRINKAGES.includes(spec.model.regularisation?.kind)) extras.include.push("path");
    const fit = await compute("fit", { data: source.data, ...spec, ...extras }, task);
    results.classList.remove("stale");
    showResults(true);
    showSummary(fit, useFirth);
    showViews({ source, spec, fit });
  });
}

function showResults(shown) {
  results.hidden = !shown;
  byId("empty").hidden = shown;
}

function start(loaded, model) {
  source = loaded;
  fitting.stop();
  clearViews();
  showResults(false);
  startFrom(model, source.dataset.columns);
  if (model.formula) fit();
}

await fitting.run("Starting", () => setUpModel(fit));
setUpData(start, addTerm);
