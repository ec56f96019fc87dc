// The public API. Work that outlasts a second becomes a job, which reports progress and can be cancelled.

import { askForKey, currentKey } from "./key.js";

const POLL_MILLISECONDS = 200;
const PREFER = "respond-async, wait=1";

export class Problem extends Error {
  constructor({ detail, field = null, code = "" }) {
    super(detail);
    Object.assign(this, { field, code });
  }
}

export async function send(method, path, { headers = {}, ...options } = {}) {
  for (;;) {
    const key = currentKey();
    const authorised = key === null ? headers : { ...headers, Authorization: `Bearer ${key}` };
    const response = await fetch(path, { method, headers: authorised, ...options }).catch((error) => {
      if (options.signal?.aborted) throw error;
      throw new Problem({ detail: "The service did not answer. Check that it is running, and try again." });
    });
    if (response.ok) return response;
    if (response.status === 401 && (await askForKey(key))) continue;
    throw new Problem(
      await response.json().catch(() => ({ detail: `The server answered ${response.status}.` })),
    );
  }
}

export const get = async (path, signal) => (await send("GET", path, { signal })).json();

/** Deletes on the server, even while the page is closing. */
export const discard = (path) => send("DELETE", path, { keepalive: true }).catch(() => {});

export function form(parts) {
  const body = new FormData();
  for (const [name, value] of Object.entries(parts)) body.append(name, value);
  return body;
}

/** `data` is a file, a dataset's id or columns. `task` comes from an Activity. */
export async function respond(operation, { data, ...spec }, task, accept = "application/json") {
  const isFile = data instanceof Blob;
  const response = await send("POST", operation, {
    body: isFile ? form({ spec: JSON.stringify(spec), data }) : JSON.stringify({ ...spec, data }),
    headers: { Prefer: PREFER, Accept: accept, ...(isFile ? {} : { "Content-Type": "application/json" }) },
    signal: task.signal,
  });
  return response.status === 202 ? resultOf(await response.json(), task) : response.blob();
}

export async function compute(operation, request, task) {
  const reply = JSON.parse(await (await respond(operation, request, task)).text());
  task.signal.throwIfAborted();
  return reply;
}

/** However the wait ends, the job is deleted, which also stops it. */
async function resultOf(job, { signal, report }) {
  const path = `jobs/${job.id}`;
  const forget = () => discard(`${path}/result`);
  addEventListener("pagehide", forget);
  try {
    while (!job.finished) {
      report(job.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      job = await get(path, signal);
    }
    return await (await send("GET", `${path}/result`, { signal })).blob();
  } finally {
    removeEventListener("pagehide", forget);
    forget();
  }
}
