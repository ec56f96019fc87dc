// Copying the request on view, and saving its results.

import { byId, element } from "./dom.js";
import { asCurl, asPython } from "./snippets.js";

/** `call` is the `operation`, its `spec` and its `reply`: the fit, or the surface on view. */
export function offerExport({ source, fit }, call) {
  byId("code").hidden = true;
  byId("copied").textContent = "";
  byId("copy-curl").onclick = () => copy(asCurl(call, source), call);
  byId("copy-python").onclick = () => copy(asPython(call, source), call);
  byId("save-table").onclick = () => save(toCsv(fit.coefficients), "coefficients.csv");
  byId("save-reply").onclick = () => save(JSON.stringify(call.reply), `${call.operation}.json`);
  byId("save-data").onclick = () => save(source.data, source.name);
  byId("save-data").hidden = !(source.data instanceof Blob);
}

async function copy(code, { operation }) {
  Object.assign(byId("code"), { textContent: code, hidden: false });
  const advice = code.includes("./") ? " Run it in the folder that holds the data file." : "";
  try {
    await navigator.clipboard.writeText(code);
    byId("copied").textContent = `Copied the request to /${operation}.${advice}`;
  } catch {
    getSelection().selectAllChildren(byId("code"));
    byId("copied").textContent =
      `The browser keeps its clipboard closed, so copy the selected text.${advice}`;
  }
}

function save(content, name) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. The mark says UTF-8. */
function toCsv(rows) {
  const cell = (value) =>
    typeof value === "string"
      ? `"${value.replace(/^(\s*[-=+@]|[\t\r])/, "'$1").replaceAll('"', '""')}"`
      : (value ?? "");
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)].map((line) =>
    line.map(cell).join(","),
  );
  return `\ufeff${lines.join("\r\n")}\r\n`;
}
