// Data drawn from a model whose truth is known.

import { Activity } from "./activity.js";
import { respond } from "./api.js";
import { byId, offer, reveal } from "./dom.js";
import { spaced } from "./format.js";

// The families on offer, each with the parameter that sets its spread.
const SPREADS = {
  gaussian: "sigma",
  binomial: null,
  poisson: null,
  negative_binomial: "theta",
  gamma: "sigma",
};

export function setUpSimulation(onDrawn) {
  const form = byId("simulation");
  const { family, n, intercept, slope, spread, seed } = form.elements;
  const drawing = new Activity(byId("simulation-activity"), form);
  offer(
    family,
    Object.keys(SPREADS).map((name) => [name, spaced(name)]),
  );
  family.onchange = () => {
    reveal(spread, SPREADS[family.value]);
    byId("spread-name").textContent = SPREADS[family.value] === "theta" ? "Theta" : "Sigma";
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const model = { formula: "y ~ x", family: family.value };
    const parameters = { "(Intercept)": intercept.valueAsNumber, x: slope.valueAsNumber };
    if (!spread.disabled) parameters[SPREADS[family.value]] = spread.valueAsNumber;
    const generate = { n: n.valueAsNumber, columns: { x: { kind: "uniform", low: -3, high: 3 } } };
    const truth = Object.entries(parameters).map((pair) => pair.join(" = "));
    drawing.run("Simulating", async (task) => {
      const drawn = await respond(
        "simulate",
        { model, parameters, generate, seed: seed.valueAsNumber },
        task,
        "text/csv",
      );
      task.signal.throwIfAborted();
      const about = `The truth: ${truth.join(", ")}. See how near the fit comes, then try another seed.`;
      onDrawn(new File([drawn], "simulated.csv"), model, about);
    });
  };
}
