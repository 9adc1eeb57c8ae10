// Keeps a page's data fresh while it is on screen, and asks for nothing while it is hidden or paused.
import { errorOf, get } from './api.js';

const retryAfter = 3000;

export const live = {
  paused: false,
  /** @type {Set<{reload(): void}>} */
  waiting: new Set(),
  get on() { return !this.paused && !document.hidden; },
  wake() {
    if (this.on) [...this.waiting].forEach(resource => resource.reload());
  },
};

export class Page {
  /** @type {Resource<unknown>[]} */
  #resources = [];
  closed = false;

  /** @param {() => void} draw @param {{query?: URLSearchParams, readOnly?: boolean}} [settings] */
  constructor(draw, { query = new URLSearchParams(), readOnly = false } = {}) {
    this.query = query;
    this.readOnly = readOnly;
    this.draw = () => {
      if (!this.closed) draw();
    };
  }

  /**
   * Loads path now and then every so many seconds, or else until it has a whole answer.
   * @template {keyof api.Views} Path
   * @param {Path} path @param {Query} [query] @param {number} [seconds]
   */
  watch(path, query, seconds) {
    const resource = new Resource(this, signal => get(path, query, signal), seconds);
    this.#resources.push(resource);
    return resource;
  }

  /** The servers that failed in any of the page's data, each once. */
  get problems() {
    return [...new Map(this.#resources.flatMap(r => r.problems).map(p => [p.broker || p.address, p])).values()];
  }

  /** Whether some broker's part is missing from what is shown. */
  get partial() {
    return this.#resources.some(r => r.data && !r.old && r.problems.length > 0);
  }

  /** The age of the oldest data that cannot be refreshed, and the reason. */
  get old() {
    return this.#resources.flatMap(r => r.old ?? []).sort((a, b) => a.at - b.at).at(0);
  }

  reload() {
    this.#resources.forEach(r => r.reload());
  }

  /** Keeps a setting in the address, without loading the page again. @param {string} name @param {string} value */
  remember(name, value) {
    if (value) this.query.set(name, value);
    else this.query.delete(name);
    history.replaceState(null, '', `${location.hash.split('?')[0] || '#/'}${this.query.size ? `?${this.query}` : ''}`);
    this.draw();
  }

  close() {
    this.closed = true;
    this.#resources.forEach(r => r.stop());
  }
}

/** @template T */
export class Resource {
  /** @type {T | undefined} */
  data;
  /** @type {import('./api.js').APIError | undefined} */
  error;
  /** @type {api.Problem[]} */
  problems = [];
  /** @type {Answer<T>['old']} */
  old;
  #loadedAt = 0;
  #timer = 0;
  #request = new AbortController();

  /** @param {Page} page @param {(signal: AbortSignal) => Promise<Answer<T>>} load @param {number} [seconds] */
  constructor(page, load, seconds) {
    this.page = page;
    this.load = load;
    this.seconds = seconds;
    this.reload();
  }

  async reload() {
    this.stop();
    if (this.page.closed) return;
    const { signal } = this.#request = new AbortController();
    const outcome = await this.load(signal).catch(errorOf);
    if (signal.aborted) return;
    this.problems = outcome.problems;
    if (outcome instanceof Error) {
      this.error = outcome;
      this.old = this.data && { at: this.#loadedAt, because: outcome.message };
    } else {
      [this.data, this.old, this.error, this.#loadedAt] = [outcome.data, outcome.old, undefined, outcome.old?.at ?? Date.now()];
    }
    const mayMend = this.error ? this.error.status !== 400 : this.old || this.problems.some(p => !p.moreMatches);
    const wait = this.seconds && !this.error ? this.seconds * 1000 : (mayMend || this.seconds) && retryAfter;
    if (wait) this.#timer = setTimeout(() => live.on ? this.reload() : live.waiting.add(this), wait);
    this.page.draw();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#request.abort();
    live.waiting.delete(this);
  }
}
