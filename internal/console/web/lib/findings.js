// What rmq doctor finds.
import { h } from './dom.js';
import { count, words } from './format.js';
import { clientLink, groupLink } from './links.js';
import { badge, joined } from './ui.js';

const shownAtFirst = 4;

/** @param {api.FindingsView} view */
export function findingList({ findings, total }) {
  findings ??= [];
  const rest = findings.slice(shownAtFirst);
  return [
    h('ul.findings', findings.slice(0, shownAtFirst).map(item)),
    rest.length > 0 && h('details',
      h('summary', `${count(rest.length, 'more finding')}${total > findings.length ? `; rmq doctor lists all ${total}` : ''}`),
      h('ul.findings', rest.map(item))),
  ];
}

/** @param {api.Finding} f */
const item = ({ serious, kind, broker, group, clientId, detail }) => h('li',
  badge(serious ? 'Serious' : 'Warning', serious ? 'bad' : 'warning'),
  h('div',
    h('h3', joined([words(kind), broker, group && groupLink(group), group && clientId && clientLink(group, clientId)].filter(Boolean), ' · ')),
    h('p', detail)));
