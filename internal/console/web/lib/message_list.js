// A list of messages, as searches and dead letters give it.
import { h } from './dom.js';
import { bytes, dateTime } from './format.js';
import { href, messageLink } from './links.js';
import { badge, exact, joined, muted } from './ui.js';

/** @type {Record<'stored' | 'tag' | 'keys' | 'body' | 'size', Column<api.Summary>>} */
export const messageColumns = {
  stored: { title: 'Stored', class: 'tight', cell: m => [messageLink(dateTime(m.storedAt), m), m.dueAt && h('p', dueBadge(m.dueAt))] },
  tag: { title: 'Tag', class: 'clip', cell: m => m.tag && badge(exact(m.tag)) },
  keys: { title: 'Keys', class: 'clip', cell: m => joined((m.keys ?? []).map(exact), ' ') },
  body: { title: 'Body', class: 'preview', cell: m => m.preview || muted(m.size ? 'binary' : 'empty') },
  size: { title: 'Size', numeric: true, cell: m => bytes(m.size) },
};

/** @param {string} time */
export const dueBadge = time => badge(`Due ${dateTime(time).slice(0, 19)}`, 'warning');

/** @param {Page} page @param {string[]} path @param {string} shown says what this page holds @param {string} [next] */
export function pager(page, path, shown, next) {
  /** @param {string} text @param {string} after */
  const to = (text, after) => h('a.button.small', { id: text.replace(' ', '-'), href: href(path, { ...Object.fromEntries(page.query), after }) }, text);
  return h('footer',
    muted(shown, next && '; more follow'),
    h('div.row', page.query.has('after') && to('First page', ''), next && to('Next page', next)));
}
