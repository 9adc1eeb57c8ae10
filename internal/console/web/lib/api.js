// Calls the console's API.

export class APIError extends Error {
  /** @param {string} message @param {number} status 0 without a response @param {api.Problem[]} [problems] */
  constructor(message, status, problems = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

/** @param {string} path @param {Query} [query] */
export const apiURL = (path, query = {}) =>
  `api/${path}?${new URLSearchParams(Object.entries(query).flatMap(([name, value]) => value === undefined ? [] : [[name, String(value)]]))}`;

/**
 * @template {keyof api.Views} Path
 * @param {Path} path @param {Query} [query] @param {AbortSignal} [signal]
 * @returns {Promise<Answer<api.Views[Path]>>}
 */
export const get = (path, query, signal) => call(apiURL(path, query), { signal });

/**
 * @template {keyof api.Changes} Path
 * @param {Path} path @param {api.Changes[Path]['in']} body
 * @returns {Promise<Answer<api.Changes[Path]['out']>>}
 */
export const post = (path, body) =>
  call(apiURL(path), { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });

/** @template T @param {string} url @param {RequestInit} options @returns {Promise<Answer<T>>} */
async function call(url, options) {
  let response, text;
  try {
    // The page's own address may hold a password, which fetch refuses.
    response = await fetch(new URL(url, location.origin + location.pathname), options);
    text = await response.text();
  } catch {
    const doubt = options.method === 'POST' ? ', so the change may or may not be made' : '';
    throw new APIError(`The console does not answer${doubt}. Is rmq still running?`, 0);
  }
  const answer = response.headers.get('Content-Type') === 'application/json' ? JSON.parse(text) : { error: text || response.statusText };
  if (!response.ok) throw new APIError(answer.error, response.status, answer.problems);
  return {
    data: answer.data ?? [], problems: answer.problems ?? [],
    old: answer.knownAt && { at: Date.parse(answer.knownAt), because: answer.error },
  };
}

/** @param {unknown} thrown */
export const errorOf = thrown => thrown instanceof APIError ? thrown : new APIError(thrown instanceof Error ? thrown.message : String(thrown), 0);
