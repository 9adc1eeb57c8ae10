// Keeps a page's data fresh while it is on screen, and asks for nothing while it is hidden or paused.
import { get } from './api.js';

const retryAfter = 3000;

export const live = {
  paused: false,
  waiting: new Set(),
  get on() { return !this.paused && !document.hidden; },
  wake() {
    if (this.on) [...this.waiting].forEach(resource => resource.reload());
  },
};

export class Page {
  #resources = [];

  constructor(draw, { query, about } = {}) {
    Object.assign(this, { query, about, closed: false });
    this.draw = () => this.closed || draw();
  }

  // watch loads path now and then every so many seconds, or else until it has succeeded once.
  watch(path, query, seconds) {
    const resource = new Resource(this, path, query, seconds);
    this.#resources.push(resource);
    return resource;
  }

  // problems are the servers that failed in any of the page's data, each once.
  get problems() {
    return [...new Map(this.#resources.flatMap(r => r.problems).map(p => [p.broker + p.address, p])).values()];
  }

  // staleBecause is the error that keeps some of what is shown from being refreshed.
  get staleBecause() {
    return this.#resources.find(r => r.data && r.error)?.error;
  }

  reload() {
    this.#resources.forEach(r => r.reload());
  }

  // remember keeps a setting in the address, without loading the page again.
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

class Resource {
  data;
  error;
  problems = [];
  #timer;
  #request;

  constructor(page, path, query, seconds) {
    Object.assign(this, { page, path, query, seconds });
    this.reload();
  }

  async reload() {
    this.stop();
    if (this.page.closed) return;
    const { signal } = this.#request = new AbortController();
    const outcome = await get(this.path, this.query, signal).then(answer => ({ ...answer, error: null }), error => ({ error }));
    if (signal.aborted) return;
    Object.assign(this, outcome);
    if (this.seconds || (this.error && this.error.status !== 400)) {
      this.#timer = setTimeout(() => live.on ? this.reload() : live.waiting.add(this), this.error ? retryAfter : this.seconds * 1000);
    }
    this.page.draw();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#request?.abort();
    live.waiting.delete(this);
  }
}
