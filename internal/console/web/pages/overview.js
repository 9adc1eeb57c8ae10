import { chart } from '../lib/chart.js';
import { h } from '../lib/dom.js';
import { findingList } from '../lib/findings.js';
import * as format from '../lib/format.js';
import { groupLink, link } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { badge, card, code, empty, heading, loaded, meter, muted, nothing, notice, partialMark } from '../lib/ui.js';

/** @typedef {Partial<api.BrokerRow> & {name: string, address: string, problem?: api.Problem}} Row */

const diskNearlyFull = 0.85;

/** @type {PageMaker} */
export const overview = page => {
  const brokers = page.watch('brokers', {}, 2), lag = page.watch('lag', {}, 2), findings = page.watch('findings', {}, 5);
  const letters = page.watch('dead-letters/groups', {}, 10);
  const rateChart = chart(page, 'Messages per second', [
    { name: 'sent', of: (/** @type {api.Traffic} */ t) => t.sent, class: 'first' },
    { name: 'consumed', of: t => t.consumed, class: 'second' },
  ], { show: format.rate });
  const lagChart = chart(page, 'Lag', [{ name: 'messages, all groups', of: Number, class: 'third' }], { show: format.number });
  const diskChart = chart(page, 'Disk use', [{ name: 'fullest broker', of: (/** @type {api.Traffic} */ t) => t.disk, class: 'fourth' }],
    { show: format.percent, axis: format.percent, top: 1 });
  const brokerTable = table(page), lagTable = table(page);

  /** @param {api.BrokerRow[]} answered */
  const showBrokers = answered => {
    /** @type {Row[]} */
    const rows = [
      ...answered.filter(b => !brokers.old || brokers.problems.length === 0).map(b => ({ ...b, name: b.broker.name, address: b.broker.address })),
      ...brokers.problems.map(problem => ({ name: problem.broker, address: problem.address, problem })),
    ];
    return [
      brokerTable(rows, [
        { title: 'Broker', cell: b => [h('b', b.name), ' ', muted(b.broker?.cluster)] },
        { title: 'Role', cell: roleOf },
        { title: 'Address', cell: b => b.address },
        { title: 'Version', cell: b => b.version ? format.release(b.version) : muted(format.none) },
        rows.some(b => b.replication) && figure('Replication lag', b => b.replication?.lag, format.bytes),
        figure('Sent/s', b => b.sendRate, format.rate),
        figure('Consumed/s', b => b.consumeRate, format.rate),
        figure('Disk', b => b.diskUsed, used => meter(used, format.percent(used), used >= diskNearlyFull && 'bad')),
      ]),
      answered.some(b => b.countsAll) && h('p.remark', 'Apache’s brokers count retries and their own work as sends, and browsing as consumption. Each group’s rate is its own.'),
    ];
  };

  /** @param {api.LagView} view */
  const showLaggards = ({ laggards, groups, unmeasured }) => lagTable(laggards ?? [], [
    { title: 'Group', cell: g => groupLink(g.group) },
    { title: 'Lag', numeric: true, cell: g => meter(g.lag / (laggards?.[0].lag ?? 1), format.number(g.lag), 'warning') },
  ], unmeasured ? empty('No lag is known', `The brokers have no offsets of ${format.count(unmeasured, 'group')}.`)
    : groups ? empty('Every group has caught up') : empty('No consumer groups yet', code('rmq consume TOPIC --group NAME')));

  const health = () => {
    const { data, old } = findings, open = format.sum(letters.data ?? [], c => c.open);
    return [
      data && !old && (data.total > 0 ? badge(format.count(data.total, 'problem'), data.findings?.[0].serious ? 'bad' : 'warning')
        : !page.old && page.problems.length === 0 && !brokers.data?.brokers?.some(b => b.refusal) && badge('Healthy', 'good')),
      open > 0 && link(badge(format.count(open, 'open dead letter'), 'bad'), ['dead-letters']),
    ];
  };

  return () => [
    heading(page, 'Overview', { badges: brokers.data && health() }),
    loaded(brokers, data => [
      h('div.notices', data.brokers?.filter(b => b.refusal).map(b => notice('bad', `${b.broker.name} refuses sends.`, b.refusal))),
      h('div.charts', rateChart(data.history), lagChart(lag.data?.history), diskChart(data.history)),
      h('div.columns.even',
        card('Diagnosis', loaded(findings, found => found.total > 0 ? findingList(found)
          : nothing(page, empty('No problem found', 'Checked: brokers, disks, subscriptions, queue owners and blocked handlers.'))), muted('the checks of rmq doctor')),
        card('Furthest behind', loaded(lag, showLaggards), [partialMark(page), link('All groups', ['groups'])])),
      card('Brokers', showBrokers(data.brokers ?? [])),
    ]),
  ];
};

/** @param {Row} b */
function roleOf({ problem, replication, broker }) {
  if (problem) return badge(problem.missingSince ? 'Missing' : 'No answer', 'bad');
  const role = replication?.role ?? (broker?.id === 0 ? 'master' : 'replica');
  /** @type {Record<string, Tone>} */
  const tones = { master: 'good', leader: 'good', joining: 'warning', failed: 'bad' };
  return [badge(format.sentence(role), tones[role]), replication && [' ', muted(`term ${replication.term}`)]];
}
