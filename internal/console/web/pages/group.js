import { h } from '../lib/dom.js';
import { findingList } from '../lib/findings.js';
import * as format from '../lib/format.js';
import { clientLink, href, link, parseQueue, topicLink } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { action, badge, card, code, empty, exact, heading, joined, loaded, meter, muted, since, someOf, stats } from '../lib/ui.js';
import { isDenied, stateBadge, waitOf } from './groups.js';
import { resetOffsets } from './reset_dialog.js';

/** @param {string} topic */
const isRetry = topic => topic.startsWith('%RETRY%');
/** @param {api.Subscription[] | null} subscriptions */
const wanted = subscriptions => (subscriptions ?? []).filter(s => !isRetry(s.topic));

/** @param {api.Subscription[] | null} subscriptions */
export const subscriptionList = subscriptions =>
  someOf(wanted(subscriptions), 8, s => [topicLink(s.topic), ' ', code(exact(s.expression)), s.sql && [' ', badge('SQL')]]);

/** @type {PageMaker} */
export const group = (page, name) => {
  const query = { group: name };
  const detail = page.watch('group', query, 2), reports = page.watch('group/reports', query, 4), findings = page.watch('group/findings', query, 10);
  const letters = page.watch('dead-letters/groups', {}, 10), backlog = page.watch('group/backlog', query, 5);
  const queueTable = table(page, { sortBy: 'Queue' }), memberTable = table(page);

  /** @param {api.GroupView} g */
  const showQueues = ({ lag, members }) => {
    const owners = Map.groupBy((reports.data ?? []).flatMap(r => (r.queues ?? []).map(queue => ({ queue, id: r.clientId }))), held => held.queue);
    const allAnswered = members.connections && reports.data?.length === members.connections.length && !reports.data.some(r => r.error);
    const ownerOf = (/** @type {{queue: string, topic: string}} */ q) => {
      if (members.type === 'pop' || members.broadcasting) return muted('every member');
      const held = owners.get(q.queue);
      if (held) return [joined(held.map(({ id }) => clientLink(name, id))), held.length > 1 && [' ', badge('Shared', 'bad')]];
      return allAnswered && members.type === 'push' && !isRetry(q.topic) ? badge('No owner', 'warning') : muted(format.none);
    };
    const queues = (lag.queues ?? []).map(q => ({ ...q, ...parseQueue(q.queue) }));
    const worst = queues.reduce((most, q) => Math.max(most, q.lag), 0);
    return queueTable(queues, [
      { title: 'Topic', cell: q => isRetry(q.topic) ? link('retries', ['topics', q.topic]) : topicLink(q.topic) },
      { title: 'Queue', class: 'tight', sort: q => `${isRetry(q.topic)} ${q.queue}`, cell: q => `${q.broker} / ${q.id}` },
      { title: 'Owner', cell: ownerOf },
      figure('Offset', q => q.offset),
      figure('End', q => q.maxOffset),
      figure('Lag', q => q.lag, n => meter(n / worst, format.number(n), 'warning')),
      { title: 'Read up to', numeric: true, cell: q => since(q.lastStoredAt) },
    ], empty('No offsets', members.broadcasting ? 'Each member of a broadcast group keeps its own.' : 'They appear once a member has committed some.'));
  };

  /** @param {api.GroupView} g */
  const showMembers = ({ members }) => {
    const reportOf = (/** @type {api.Connection} */ member) => reports.data?.find(r => r.clientId === member.clientId);
    const spelling = (/** @type {api.Report} */ report) => JSON.stringify(wanted(report.subscriptions));
    const conflict = new Set(reports.data?.filter(r => !r.error).map(spelling)).size > 1;
    const subscriptions = (/** @type {api.Report | undefined} */ report) => {
      if (report?.error) return [badge('No answer', 'warning'), ' ', muted(report.error)];
      return report ? [subscriptionList(report.subscriptions), conflict && [' ', badge('Conflict', 'bad')]] : subscriptionList(members.subscriptions);
    };
    return memberTable(members.connections ?? [], [
      { title: 'Client', cell: m => clientLink(name, m.clientId) },
      { title: 'Address', class: 'tight', cell: m => m.address },
      { title: 'Library', class: 'tight', cell: m => `${format.sentence(m.language.toLowerCase())} ${format.release(m.version)}` },
      { title: 'Subscriptions', cell: m => subscriptions(reportOf(m)) },
      figure('Queues', m => reportOf(m)?.queues?.length),
    ], empty('No member is connected', 'Messages wait for the group until the broker’s retention removes them.'));
  };

  /** @param {api.GroupView} g */
  const show = g => [
    stats(page,
      lagOf(g, backlog.data),
      ['Consumed', format.rate(g.lag.rate), 'messages per second'],
      ['Members', format.number(g.members.connections?.length ?? 0), g.members.broadcasting ? 'broadcasting' : 'connected'],
      ['Dead letters', letters.data ? format.number(letters.data.find(c => c.group === name)?.open ?? 0) : format.none,
        `open, after ${format.number(Math.max(Object.values(g.brokers)[0].maxRetries, 0))} retries unless a member sets its own limit`]),
    findings.data && findings.data.total > 0 && card('Diagnosis', findingList(findings.data)),
    card('Members', showMembers(g)),
    card('Queues', showQueues(g)),
  ];

  return () => [
    heading(page, name, {
      crumbs: [link('Groups', ['groups'])],
      badges: detail.data && [
        stateBadge(detail.data.members.connections?.length ?? 0, detail.data.members.type, !detail.data.lag.queues && backlog.data),
        detail.data.system && badge('System'), isDenied(detail.data) && badge('Consuming denied', 'warning'),
      ],
      actions: detail.data && [
        h('a.button', { href: href(['dead-letters', name]) }, 'Dead letters'),
        action(page, 'Reset offsets', () => detail.data && resetOffsets(page, detail.data)),
      ],
    }),
    loaded(detail, show),
  ];
};

/** @param {api.GroupView} g @param {api.Backlog} [backlog] @returns {[name: string, value: string, note: string]} */
function lagOf({ lag, members }, backlog) {
  if (!lag.queues) return ['Lag', 'Unknown', members.broadcasting ? 'its members keep their own offsets' : 'the brokers have no offsets of it'];
  const wait = waitOf(lag.total, backlog);
  return ['Lag', format.number(lag.total), `messages behind${wait === undefined ? '' : `; the oldest has waited ${format.duration(wait)}`}`];
}
