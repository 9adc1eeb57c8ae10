import { chart } from '../lib/chart.js';
import { h } from '../lib/dom.js';
import { findingList } from '../lib/findings.js';
import * as format from '../lib/format.js';
import { groupLink, link } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { badge, card, code, empty, heading, loaded, meter, muted, notice } from '../lib/ui.js';

const diskNearlyFull = 0.85;

export function overview(page) {
  const brokers = page.watch('brokers', {}, 2), lag = page.watch('lag', {}, 2), findings = page.watch('findings', {}, 5);
  const rateChart = chart(page, 'Messages per second', [
    { name: 'sent', of: t => t.sent, class: 'first' },
    { name: 'consumed', of: t => t.consumed, class: 'second' },
  ], { show: format.rate });
  const lagChart = chart(page, 'Lag', [{ name: 'messages, all groups', of: total => total, class: 'third' }], { show: format.number });
  const diskChart = chart(page, 'Disk use', [{ name: 'fullest broker', of: t => t.disk, class: 'fourth' }], { show: format.percent, axis: format.percent, top: 1 });
  const brokerTable = table(page), lagTable = table(page);

  const showBrokers = rows => brokerTable(rows, [
    { title: 'Broker', cell: b => [h('b', b.broker.name), ' ', muted(b.broker.cluster)] },
    { title: 'Role', cell: roleOf },
    { title: 'Address', cell: b => b.broker.address },
    { title: 'Version', cell: b => b.version ? format.release(b.version) : muted(format.none) },
    rows.some(b => b.replication) && figure('Replication lag', b => b.replication?.lag, format.bytes),
    figure('Sent/s', b => b.sendRate, format.rate),
    figure('Consumed/s', b => b.consumeRate, format.rate),
    figure('Disk', b => b.diskUsed, used => meter(used, format.percent(used), used >= diskNearlyFull && 'bad')),
  ], empty('No broker is registered', ['Start one with ', code('rmq broker'), ', or check the namesrvAddr of those that run.']));

  const showLaggards = ({ laggards, groups }) => lagTable(laggards ?? [], [
    { title: 'Group', cell: g => groupLink(g.group) },
    { title: 'Lag', numeric: true, cell: g => meter(g.lag / laggards[0].lag, format.number(g.lag), 'warning') },
  ], groups ? empty('Every group has caught up') : empty('No consumer groups yet', code('rmq consume TOPIC --group NAME')));

  return () => [
    heading(page, 'Overview', { badges: brokers.data?.brokers && health(findings) }),
    loaded(brokers, data => [
      h('div.notices', data.brokers?.filter(b => b.refusal).map(b => notice('bad', `${b.broker.name} refuses sends.`, b.refusal))),
      h('div.charts', rateChart(data.history), lagChart(lag.data?.history), diskChart(data.history)),
      h('div.columns.even',
        card('Diagnosis', loaded(findings, found => found.total > 0 ? findingList(found)
          : empty('No problem found', 'Checked: brokers, disks, subscriptions, queue owners and blocked handlers.')), muted('the checks of rmq doctor')),
        card('Furthest behind', loaded(lag, showLaggards), link('All groups', ['groups']))),
      card('Brokers', showBrokers([...data.brokers ?? [], ...brokers.problems.map(p => ({ broker: { name: p.broker, address: p.address }, failed: true }))])),
    ]),
  ];
}

function roleOf(b) {
  if (b.failed) return badge('No answer', 'bad');
  const role = b.replication?.role ?? (b.broker.id === 0 ? 'master' : 'replica');
  return [
    badge(format.sentence(role), { master: 'good', leader: 'good', joining: 'warning', failed: 'bad' }[role]),
    b.replication && [' ', muted(`term ${b.replication.term}`)],
  ];
}

function health({ data, error, problems }) {
  if (!data || error) return null;
  if (data.total > 0) return badge(format.count(data.total, 'problem'), data.findings[0].serious ? 'bad' : 'warning');
  return problems.length === 0 && badge('Healthy', 'good');
}
