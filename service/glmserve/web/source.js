// Where the rows are. A source has a `name`, a `dataset` with its columns, a sample of `rows`, and the
// `data` that requests send. It `isOurs` if this page stored it, and so must delete it.

import { discard, form, get, send } from "./api.js";

const SAMPLE_ROWS = 2000;
const SAMPLE_CELLS = 1_000_000;

export const datasetPath = (id) => `datasets/${encodeURIComponent(id)}`;

export async function fromDataset(dataset, signal) {
  const limit = Math.min(SAMPLE_ROWS, Math.ceil(SAMPLE_CELLS / dataset.columns.length));
  const { data, n_rows: nSampled } = await get(`${datasetPath(dataset.id)}/rows?limit=${limit}`, signal);
  signal.throwIfAborted();
  return { name: dataset.id, data: dataset.id, dataset, rows: new Map(Object.entries(data)), nSampled };
}

/** The upload is never cut off: only its reply tells what to delete. */
export async function fromUpload(file, signal) {
  const dataset = await (await send("POST", "datasets", { body: form({ data: file }) })).json();
  try {
    return { ...(await fromDataset(dataset, signal)), name: file.name, file, isOurs: true };
  } catch (error) {
    discard(datasetPath(dataset.id));
    throw error;
  }
}

/** Stored only for as long as it takes to learn its columns; the file then goes with each request. */
export async function fromSmallFile(file, signal) {
  const source = await fromUpload(file, signal);
  await discard(datasetPath(source.dataset.id));
  return { ...source, data: file, isOurs: false };
}
