// Requests to the server that the page came from. Paths are relative, for servers under a prefix.

import { askForKey, authorization } from "./key.js";

const RETRIES = 3;
// An overtaken request may finish, since hanging up would not free the encoder; but not for ever.
const PATIENCE_MS = 2000;

class Refusal extends Error {
  constructor(status, sentence) {
    super(sentence);
    this.status = status;
  }
}

/** Runs one job at a time, and of those that arrive meanwhile only the newest. */
export class NewestOnly {
  #waiting = null;
  #running = null;

  /** `job` gets a signal that says when it has been overtaken. */
  async run(job) {
    this.#waiting = job;
    if (this.#running) return this.#running.abort();
    while (this.#waiting) {
      const [next, controller] = [this.#waiting, new AbortController()];
      [this.#waiting, this.#running] = [null, controller];
      try {
        await next(controller.signal);
      } catch (error) {
        if (!controller.signal.aborted) reportError(error);
      }
    }
    this.#running = null;
  }
}

const pathOf = (collection) => `v1/collections/${encodeURIComponent(collection)}`;

export const listCollections = (options) => request("v1/collections", options);
export const describe = (collection, options) => request(pathOf(collection), options);

export async function getItem(collection, id, options) {
  const path = `${pathOf(collection)}/items?${new URLSearchParams({ id })}`;
  return (await request(path, options)).items[0];
}

// These two go by POST, so that what people look for reaches no proxy's log.

export function listItems(collection, listing, options) {
  return request(`${pathOf(collection)}/list`, { ...options, body: JSON.stringify(listing) });
}

export function search(collection, query, options) {
  const body = new FormData();
  for (const [name, value] of Object.entries(query)) {
    if (value instanceof Blob) body.append(name, value, name);
    else if (value) body.append(name, typeof value === "object" ? JSON.stringify(value) : value);
  }
  return request(`${pathOf(collection)}/search`, { ...options, body });
}

/** Asks for the key and waits out overload. Throws once `overtaken`, whatever the answer was. */
async function request(path, { body, overtaken, onBusy }) {
  const connection = new AbortController();
  overtaken.addEventListener("abort", () => setTimeout(() => connection.abort(), PATIENCE_MS));
  for (let retries = RETRIES; ;) {
    const method = body ? "POST" : "GET";
    const sent = { method, body, headers: authorization(), signal: connection.signal };
    const { status, headers, answer } = await exchange(path, sent);
    overtaken.throwIfAborted();
    if (status === 200 && answer) return answer;
    if (status === 401) {
      await askForKey();
    } else if ([429, 503].includes(status) && retries--) {
      onBusy?.();
      await pause(Number(headers.get("Retry-After")) || 1, overtaken);
    } else {
      throw new Refusal(status, answer?.detail ?? `The server answered with status ${status}.`);
    }
    overtaken.throwIfAborted();
  }
}

async function exchange(path, sent) {
  try {
    const response = await fetch(path, sent);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const answer = isJson ? JSON.parse(await response.text(), keepLongIntegers) : null;
    return { status: response.status, headers: response.headers, answer };
  } catch {
    return { status: 0, answer: { detail: "The server cannot be reached." } };
  }
}

/** Ids in metadata often have more digits than a JavaScript number. */
function keepLongIntegers(_, value, context) {
  const isLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLong && context ? context.source : value;
}

function pause(seconds, overtaken) {
  return new Promise((resolve) => {
    setTimeout(resolve, 1000 * seconds);
    overtaken.addEventListener("abort", resolve);
  });
}
