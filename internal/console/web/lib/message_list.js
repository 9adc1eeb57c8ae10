// A list of messages, as searches and dead letters give it.
import { h } from './dom.js';
import { bytes, count, dateTime } from './format.js';
import { href, messageLink } from './links.js';
import { badge, muted } from './ui.js';

export const messageColumns = [
  { title: 'Stored', class: 'tight', cell: m => messageLink(dateTime(m.storedAt), m) },
  { title: 'Tag', class: 'clip', cell: m => m.tag && badge(m.tag) },
  { title: 'Keys', class: 'clip', cell: m => m.keys?.join(' ') },
  { title: 'Body', class: 'preview', cell: m => m.preview || muted(m.size ? 'binary' : 'empty') },
  { title: 'Size', numeric: true, cell: m => bytes(m.size) },
];

export function pager(page, path, { messages, next }, order) {
  const to = (text, after) => h('a.button.small', { href: href(path, { ...Object.fromEntries(page.query), after }) }, text);
  return messages && h('footer',
    muted(`${count(messages.length, 'message')}, ${order}`),
    h('div.row', page.query.has('after') && to('First page', ''), next && to('Next page', next)));
}
