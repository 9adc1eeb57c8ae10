// The addresses of pages. They all begin with '#', so no name can make one that leaves the console.
import { h } from './dom.js';

export function href(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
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

export const link = (text, path, query) => h('a', { href: href(path, query) }, text);
export const topicLink = topic => link(topic, ['topics', topic]);
export const groupLink = group => link(group, ['groups', group]);
export const clientLink = (group, id) => link(id, ['groups', group, id]);
export const messageLink = (text, { queue, offset }) => link(text, ['messages', queue, offset]);

// goTo also loads the page again if it is the one shown.
export function goTo(path, query) {
  if (location.hash === href(path, query)) dispatchEvent(new Event('hashchange'));
  else location.hash = href(path, query);
}

// parseQueue splits "topic/broker/id". Only the broker's name can hold a slash.
export function parseQueue(queue) {
  const parts = queue.split('/');
  return { topic: parts[0], broker: parts.slice(1, -1).join('/'), id: Number(parts.at(-1)) };
}
