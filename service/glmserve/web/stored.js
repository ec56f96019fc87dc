// The datasets that the server holds, to use or to delete.

import { Activity } from "./activity.js";
import { get, send } from "./api.js";
import { byId, element } from "./dom.js";
import { counted, cut } from "./format.js";
import { datasetPath } from "./source.js";

/** Returns the function that brings the list up to date. */
export function setUpStored(onUse) {
  const listing = new Activity(byId("stored-activity"));

  async function list({ signal }) {
    const items = (await get("datasets", signal)).datasets.map(item);
    byId("datasets").replaceChildren(...(items.length ? items : [element("li", {}, "None.")]));
  }

  function item(dataset) {
    const names = cut(dataset.columns.map((column) => column.name).join(", "), 40);
    const label = `${counted(dataset.n_rows, "row")} of ${names}`;
    const remove = () =>
      confirm(`Delete the dataset with ${label}, for everyone who uses this server?`) &&
      listing.run("Deleting", (task) => send("DELETE", datasetPath(dataset.id)).then(() => list(task)));
    const isStored = dataset.origin === "stored";
    return element(
      "li",
      {},
      element("button", { className: "link wide", title: dataset.id, onclick: () => onUse(dataset) }, label),
      element(
        "small",
        {},
        isStored ? new Date(dataset.created).toLocaleString() : `${dataset.id}, read-only`,
      ),
      isStored && element("button", { className: "link", onclick: remove }, "Delete"),
    );
  }

  return (byId("stored").ontoggle = () => byId("stored").open && listing.run("Listing", list));
}
