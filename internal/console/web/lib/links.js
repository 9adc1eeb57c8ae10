// The addresses of pages. They all begin with '#', so no name can make one that leaves the console.
import { h } from './dom.js';

/** @param {(string | number)[]} path @param {Query} [query] */
export function href(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => value ? [[name, String(value)]] : []));
  return `#/${path.map(encodeURIComponent).join('/')}${given.size ? `?${given}` : ''}`;
}

export function parseLocation() {
  const [path, query] = location.hash.replace(/^#\/?/, '').split('?');
  try {
    return { path: path.split('/').map(decodeURIComponent), query: new URLSearchParams(query) };
  } catch {
    return { path: [path], query: new URLSearchParams() };
  }
}

/** @param {Content} text @param {(string | number)[]} path @param {Query} [query] */
export const link = (text, path, query) => h('a', { href: href(path, query) }, text);
/** @param {string} topic */
export const topicLink = topic => link(topic, ['topics', topic]);
/** @param {string} group */
export const groupLink = group => link(group, ['groups', group]);
/** @param {string} group @param {string} id */
export const clientLink = (group, id) => link(id, ['groups', group, id]);
/** A message that is not yet due has no offset, and goes by its id. @param {Content} text @param {{queue: string, offset: number, id?: string}} message */
export const messageLink = (text, { queue, offset, id }) => link(text, ['messages', queue, offset], offset < 0 ? { id } : {});

/** Also loads the page again if it is the one shown. @param {(string | number)[]} path @param {Query} [query] */
export function goTo(path, query) {
  if (location.hash === href(path, query)) dispatchEvent(new Event('hashchange'));
  else location.hash = href(path, query);
}

/** Splits "topic/broker/id". Only the broker's name can hold a slash. @param {string} queue */
export function parseQueue(queue) {
  const parts = queue.split('/');
  return { topic: parts[0], broker: parts.slice(1, -1).join('/'), id: Number(parts.at(-1)) };
}
