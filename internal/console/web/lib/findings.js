// What rmq doctor finds.
import { h } from './dom.js';
import { count, sentence } from './format.js';
import { clientLink, groupLink } from './links.js';
import { badge, joined } from './ui.js';

const shownAtFirst = 4;

export function findingList({ findings, total }) {
  const item = f => h('li',
    badge(f.serious ? 'Serious' : 'Warning', f.serious ? 'bad' : 'warning'),
    h('div',
      h('h3', joined([sentence(f.kind.replaceAll('-', ' ')), f.broker, f.group && groupLink(f.group), f.clientId && clientLink(f.group, f.clientId)].filter(Boolean), ' · ')),
      h('p', f.detail)));
  const rest = findings.slice(shownAtFirst);
  return [
    h('ul.findings', findings.slice(0, shownAtFirst).map(item)),
    rest.length > 0 && h('details',
      h('summary', `${count(rest.length, 'more finding')}${total > findings.length ? `; rmq doctor lists all ${total}` : ''}`),
      h('ul.findings', rest.map(item))),
  ];
}
