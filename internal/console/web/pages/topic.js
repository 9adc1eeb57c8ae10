import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, href, link, parseQueue } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { action, badge, card, code, empty, heading, loaded, meter, since, stats } from '../lib/ui.js';
import { resizeTopic, sendMessage } from './topic_dialogs.js';
import { topicBadges } from './topics.js';

export function topic(page, name) {
  const detail = page.watch('topic', { topic: name }, 2), usage = page.watch('topic/usage', { topic: name }, 10);
  const queueTable = table(page, { sortBy: 'Queue' }), groupTable = table(page);

  const show = t => {
    const queues = (t.queues ?? []).map(q => ({ ...q, ...parseQueue(q.queue), held: q.maxOffset - q.minOffset }));
    const fullest = queues.reduce((most, q) => Math.max(most, q.held), 0);
    const newest = queues.reduce((time, q) => Math.max(time, Date.parse(q.lastStoredAt) || 0), 0);
    return [
      stats(
        ['Messages', format.number(format.sum(queues, q => q.held)), 'held now'],
        ['Disk use', ...diskUse(usage)],
        ['Queues', format.number(queues.length), `on ${format.count(Object.keys(t.brokers).length, 'broker')}`],
        ['Last message', since(newest), newest > 0 && format.dateTime(newest)]),
      h('div.columns',
        card('Queues', queueTable(queues, [
          { title: 'Queue', class: 'tight', sort: q => q.queue, cell: q => h('span.row', `${q.broker} / ${q.id}`, q.id >= t.brokers[q.broker].writeQueues && badge('Draining', 'warning')) },
          figure('First offset', q => q.minOffset),
          figure('Next offset', q => q.maxOffset),
          figure('Messages', q => q.held, held => meter(held / fullest, format.number(held))),
          { title: 'Last message', numeric: true, cell: q => since(q.lastStoredAt) },
        ], empty('No queue could be read'))),
        card('Consumer groups', groupTable(t.groups ?? [], [{ title: 'Group', cell: groupLink }],
          empty('No group reads this topic', code('rmq consume TOPIC --group NAME'))))),
    ];
  };

  return () => [
    heading(page, name, {
      crumbs: [link('Topics', ['topics'])],
      badges: detail.data && topicBadges(detail.data),
      actions: detail.data && [
        h('a.button', { href: href(['messages'], { topic: name }) }, 'Browse messages'),
        !detail.data.system && [
          action(page, 'Resize', () => resizeTopic(page, detail.data)),
          action(page, 'Send a test message', () => sendMessage(name), { class: 'primary' }),
        ],
      ],
    }),
    loaded(detail, show),
  ];
}

function diskUse({ data, error }) {
  if (!data) return [format.none, error?.message];
  return data.estimated ? [`≈ ${format.bytes(data.bytes)}`, 'estimated from the newest messages'] : [format.bytes(data.bytes), 'in the commit log'];
}
