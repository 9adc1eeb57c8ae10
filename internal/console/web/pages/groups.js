import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, link, topicLink } from '../lib/links.js';
import { figure, nameFilter, table } from '../lib/table.js';
import { badge, card, code, empty, heading, loaded, muted, notice, someOf } from '../lib/ui.js';

/** @type {PageMaker} */
export const groups = page => {
  const list = page.watch('groups', {}, 5), progress = page.watch('groups/progress', {}, 3);
  const findings = page.watch('groups/findings', {}, 10), letters = page.watch('dead-letters/groups', {}, 10);
  const backlogs = page.watch('groups/backlogs', {}, 10);
  const groupTable = table(page, { sortBy: 'Trouble' });

  /** @param {api.Group[]} shown */
  const rowsOf = shown => {
    const [measured, waiting, found, counted] = [byGroup(progress.data), byGroup(backlogs.data), byGroup(findings.data), byGroup(letters.data)];
    return shown
      .map(g => ({
        ...g, now: measured.get(g.name), backlog: waiting.get(g.name),
        troubles: troublesOf(g, measured.get(g.name), found.get(g.name), counted.get(g.name)),
      }))
      .sort((a, b) => (b.now?.lag ?? 0) - (a.now?.lag ?? 0));
  };

  return () => {
    const filter = nameFilter(page, 'group'), rows = rowsOf(filter.apply(list.data ?? []));
    const inTrouble = rows.filter(g => g.troubles.length > 0).length;
    return [
      heading(page, 'Consumer groups', { badges: list.data && [badge(format.number(rows.length)), inTrouble > 0 && badge(`${format.number(inTrouble)} in trouble`, 'bad')] }),
      list.data && Object.entries({ Lag: progress, 'The diagnosis': findings, 'Dead letters': letters }).map(([name, { data, error }]) =>
        !data && error && notice('warning', `${name} could not be loaded.`, format.sentence(error.message))),
      card(null, [filter.controls, loaded(list, () => groupTable(rows, [
        { title: 'Group', sort: g => g.name, cell: g => h('span.row', groupLink(g.name), g.system && badge('System')) },
        { title: 'State', cell: ({ now, backlog }) => now ? stateBadge(now.members, now.type, !now.measured && backlog) : muted(format.none) },
        { title: 'Topics', cell: g => someOf(g.now?.topics ?? [], 2, topicLink) },
        figure('Members', g => g.now?.members),
        figure('Consumed/s', g => g.now?.rate, format.rate),
        figure('Lag', g => g.now?.measured ? g.now.lag : undefined),
        figure('Oldest waiting', g => waitOf(g.now?.lag, g.backlog), format.duration),
        {
          title: 'Trouble', sort: g => g.troubles.some(t => t.serious) ? 0 : g.troubles.length > 0 ? 1 : 2,
          cell: g => g.troubles.length > 0 && h('span.row', g.troubles.map(t => link(badge(t.text, t.serious ? 'bad' : 'warning'), [t.section ?? 'groups', g.name]))),
        },
      ], filter.noMatch || empty('No consumer groups yet', ['A group appears when its first consumer starts: ', code('rmq consume orders --group billing')])))]),
    ];
  };
};

/** @template {{group: string}} T @param {T[] | undefined} rows */
const byGroup = rows => new Map(rows?.map(row => [row.group, row]));

/**
 * @param {api.Group} group @param {api.Progress} [now] @param {api.GroupFindings} [found] @param {api.LetterCount} [letters]
 * @returns {{text: string, serious?: boolean, section?: string}[]}
 */
function troublesOf(group, now, found, letters) {
  return [
    ...(found?.kinds ?? []).map(kind => ({ text: format.words(kind), serious: found?.serious })),
    now?.members === 0 && now.lag > 0 && { text: 'Behind, with no member' },
    isDenied(group) && { text: 'Consuming denied' },
    letters !== undefined && letters.open > 0 && { text: format.count(letters.open, 'open dead letter'), serious: true, section: 'dead-letters' },
  ].filter(trouble => trouble !== false);
}

/** @param {api.Group} group */
export const isDenied = group => Object.values(group.brokers).some(c => c.denyConsuming);

/** @param {number} members @param {string} [type] @param {api.Backlog | false} [backlog] is given for a group without offsets */
export const stateBadge = (members, type, backlog) =>
  members > 0 ? badge(`Online · ${type}`, 'good') : badge(backlog && backlog.state === 'never-ran' ? 'Never ran' : 'Offline');

/** Gives the age of the oldest waiting message in milliseconds. The lag is the fresher of the two. @param {number} [lag] @param {api.Backlog} [backlog] */
export const waitOf = (lag, backlog) => lag && backlog?.waitingSince ? Math.max(Date.now() - Date.parse(backlog.waitingSince), 0) : undefined;
