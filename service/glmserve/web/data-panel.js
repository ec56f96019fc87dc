// Choosing the data, showing its columns, and deleting what this page stored.

import { Activity } from "./activity.js";
import { discard, send } from "./api.js";
import { byId, element, offer } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { counted, cut, figure } from "./format.js";
import { firstGuess } from "./formula.js";
import { setUpSimulation } from "./simulation.js";
import { datasetPath, fromDataset, fromSmallFile, fromUpload } from "./source.js";
import { setUpStored } from "./stored.js";

const MOST_COLUMNS = 500;

/** `onLoad` gets each new source with a model to start from, and `onColumn` the name of a column clicked. */
export function setUpData(onLoad, onColumn) {
  const loading = new Activity(byId("data-activity"));
  const [example, keep] = [byId("example"), byId("keep")];
  let source = null;
  let chosen = "";

  const release = () => source?.isOurs && !source.isKept && discard(datasetPath(source.dataset.id));

  async function load(label, open) {
    let current;
    await loading.run(label, async (task) => {
      current = task.signal;
      const { model, about = "", ...opened } = await open(task);
      task.signal.throwIfAborted();
      const released = release();
      source = opened;
      chosen =
        source.data instanceof Blob && EXAMPLES.some(({ file }) => file === source.name) ? source.name : "";
      show(source, about, onColumn);
      onLoad(source, model ?? firstGuess(source.dataset.columns));
      await released;
      refreshStored();
    });
    if (!current.aborted) example.value = chosen;
  }

  const upload = (file) => file && load("Uploading", ({ signal }) => fromUpload(file, signal));
  const refreshStored = setUpStored((dataset) =>
    load("Reading", ({ signal }) => fromDataset(dataset, signal)),
  );
  setUpSimulation((file, model, about) =>
    load("Reading", async ({ signal }) => ({ ...(await fromSmallFile(file, signal)), model, about })),
  );

  offer(
    example,
    [["", "Choose an example"], ...EXAMPLES.map(({ file, title }) => [file, title])],
    EXAMPLES[0].file,
  );
  example.options[0].hidden = true;
  example.onchange = () => {
    const { file, model, about } = EXAMPLES.find((each) => each.file === example.value);
    load("Reading", async ({ signal }) => {
      const content = await (await send("GET", `web/examples/${file}`, { signal })).blob();
      return { ...(await fromSmallFile(new File([content], file), signal)), model, about };
    });
  };
  byId("file").onchange = ({ target }) => {
    upload(target.files[0]);
    target.value = "";
  };
  keep.onchange = () => {
    source.isKept = keep.checked;
    showCustody(source);
  };
  takeDrops(upload);
  addEventListener("pagehide", release);
  addEventListener(
    "pageshow",
    ({ persisted }) => persisted && source?.isOurs && !source.isKept && upload(source.file),
  );
  example.onchange();
}

function takeDrops(upload) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") upload(event.dataTransfer.files[0]);
    });
  }
}

function show(source, about, onColumn) {
  const { columns, n_rows: nRows } = source.dataset;
  byId("loaded").hidden = false;
  byId("source").replaceChildren(element("b", {}, source.name), `: ${counted(nRows, "row")}`);
  byId("about").textContent = about;
  showCustody(source);
  const items = columns.slice(0, MOST_COLUMNS).map((column) => {
    const add = { className: "link", title: "Add it to the formula", onclick: () => onColumn(column.name) };
    const name = element("button", add, column.name);
    return element("li", {}, name, element("small", {}, column.problem ?? describe(column)));
  });
  if (columns.length > MOST_COLUMNS)
    items.push(element("li", {}, `and ${columns.length - MOST_COLUMNS} more`));
  byId("columns").replaceChildren(...items);
}

function showCustody({ isOurs, isKept = false, dataset }) {
  byId("custody").hidden = !isOurs;
  byId("keep").checked = isKept;
  byId("custody-note").textContent = isKept
    ? `It stays, as the dataset ${dataset.id}, until it is deleted.`
    : "It is stored there now, and deleted when you load other data or leave this page.";
}

function describe({ type, min, max, levels, n_levels: nLevels, n_missing: nMissing }) {
  const parts = [type];
  if (type === "number" && min !== null) parts.push(`${figure(min, 3)} to ${figure(max, 3)}`);
  if (levels) parts.push(nLevels < 3 ? cut(levels.join(" / "), 24) : counted(nLevels, "level"));
  if (nMissing) parts.push(`${nMissing.toLocaleString("en")} missing`);
  return parts.join(", ");
}
