import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, topicLink } from '../lib/links.js';
import { figure, nameFilter, table } from '../lib/table.js';
import { badge, card, code, empty, heading, loaded, muted, notice, someOf } from '../lib/ui.js';

export function groups(page) {
  const list = page.watch('groups', {}, 5), progress = page.watch('groups/progress', {}, 3);
  const groupTable = table(page, { sortBy: 'Lag' });

  return () => {
    const filter = nameFilter(page, 'group');
    const measured = new Map(progress.data?.map(p => [p.group, p]));
    return [
      heading(page, 'Consumer groups', { badges: list.data && badge(format.number(filter.apply(list.data).length)) }),
      list.data && !progress.data && progress.error && notice('warning', 'Lag could not be measured.', progress.error.message),
      card(null, [filter.controls, loaded(list, all => groupTable(filter.apply(all).map(g => ({ ...g, ...measured.get(g.name) })), [
        { title: 'Group', sort: g => g.name, cell: g => h('span.row', groupLink(g.name), groupBadges(g)) },
        { title: 'State', cell: g => g.members === undefined ? muted(format.none) : stateBadge(g.members, g.type) },
        { title: 'Topics', cell: g => someOf(g.topics ?? [], 2, topicLink) },
        figure('Members', g => g.members),
        figure('Consumed/s', g => g.rate, format.rate),
        figure('Lag', g => g.lag),
      ], filter.noMatch || empty('No consumer groups yet', ['A group appears when its first consumer starts: ', code('rmq consume orders --group billing')])))]),
    ];
  };
}

export const stateBadge = (members, type) => members > 0 ? badge(`Online · ${type}`, 'good') : badge('Offline');

export const groupBadges = group => [
  group.system && badge('System'),
  Object.values(group.brokers).some(c => c.denyConsuming) && badge('Consuming denied', 'warning'),
];
