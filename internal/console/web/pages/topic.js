import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, href, link, parseQueue } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { action, badge, card, code, empty, heading, loaded, meter, notice, since, stats } from '../lib/ui.js';
import { resizeTopic, sendMessage } from './topic_dialogs.js';
import { topicBadges } from './topics.js';

/** @type {Record<string, [text: string, tone: Tone]>} */
const drainStates = { unread: ['Draining', 'warning'], awaited: ['Read; more may come', 'warning'], read: ['Drained', 'good'], empty: ['Drained', 'good'] };

/** @type {PageMaker} */
export const topic = (page, name) => {
  const detail = page.watch('topic', { topic: name }, 2), usage = page.watch('topic/usage', { topic: name }, 10);
  const draining = page.watch('topic/draining', { topic: name }, 3);
  const queueTable = table(page, { sortBy: 'Queue' }), groupTable = table(page);

  /** @param {string} queue */
  const drainBadge = queue => badge(...drainStates[draining.data?.find(q => q.queue === queue)?.state ?? 'unread']);
  /** @param {api.TopicDetail} t */
  const drainNotice = t => {
    const queues = draining.error ? [] : draining.data ?? [];
    const inState = (/** @type {string} */ state) => queues.filter(q => q.state === state).length;
    if (queues.length === 0) return null;
    if (inState('unread') > 0) return notice('warning', 'Draining.', `${inState('unread')} of ${format.count(queues.length, 'queue')} that take no more writes still hold unread messages.`);
    if (inState('awaited') > 0) return notice('warning', 'Draining.', 'Nothing is unread, but the broker holds delayed or half messages, and Apache’s does not say for which topic.');
    // The dialog gives every broker one size, which would bring back one that is being retired.
    const oneSize = new Set(Object.values(t.brokers).map(c => c.writeQueues)).size === 1;
    return notice('good', 'Draining is done.', [
      `Nothing is unread in the ${format.count(queues.length, 'queue')} that can go. `,
      oneSize ? action(page, 'Drop them', () => resizeTopic(page, t, inState('read') > 0), { class: 'small' }) : ['Drop them with ', code('rmq topic resize --broker'), '.'],
    ]);
  };

  /** @param {api.TopicDetail} t */
  const show = t => {
    const queues = (t.queues ?? []).map(q => ({ ...q, ...parseQueue(q.queue), held: q.maxOffset - q.minOffset }));
    const fullest = queues.reduce((most, q) => Math.max(most, q.held), 0);
    const newest = queues.reduce((time, q) => Math.max(time, Date.parse(q.lastStoredAt ?? '') || 0), 0);
    return [
      drainNotice(t),
      stats(page,
        ['Messages', format.number(format.sum(queues, q => q.held)), 'held now'],
        ['Disk use', ...diskUse(usage)],
        ['Queues', format.number(queues.length), `on ${format.count(Object.keys(t.brokers).length, 'broker')}`],
        ['Last message', since(newest), newest > 0 && format.dateTime(newest)]),
      h('div.columns',
        card('Queues', queueTable(queues, [
          { title: 'Queue', class: 'tight', sort: q => q.queue, cell: q => h('span.row', `${q.broker} / ${q.id}`, q.id >= t.brokers[q.broker].writeQueues && drainBadge(q.queue)) },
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
          action(page, 'Resize', () => detail.data && resizeTopic(page, detail.data)),
          action(page, 'Send a test message', () => sendMessage(name), { class: 'primary' }),
        ],
      ],
    }),
    loaded(detail, show),
  ];
};

/** @param {Resource<api.DiskUse>} usage @returns {[value: string, note?: string]} */
function diskUse({ data, error }) {
  if (!data) return [format.none, error?.message];
  return data.estimated ? [`≈ ${format.bytes(data.bytes)}`, 'estimated from the newest messages'] : [format.bytes(data.bytes), 'in the commit log'];
}
