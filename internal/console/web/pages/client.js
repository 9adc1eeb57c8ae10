// One member of a group, by its own account.
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, link, messageLink, topicLink } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { badge, card, empty, facts, heading, loaded, muted, since, someOf } from '../lib/ui.js';
import { subscriptionList } from './group.js';

const slowCall = 5e9, blockedCall = 60e9; // nanoseconds
const shownCalls = 10;

/** @type {PageMaker} */
export const client = (page, group, id) => {
  const info = page.watch('client', { group, client: id }, 3);
  const rateTable = table(page), queueTable = table(page);

  /** @param {api.ClientView} c */
  const show = c => [
    card('Rates and times', rateTable(Object.entries(c.rates ?? {}).map(([topic, rates]) => ({ topic, ...rates })), [
      { title: 'Topic', cell: r => topicLink(r.topic) },
      figure('Pulled/s', r => r.pullRate, format.rate),
      figure('Pull time', r => r.pullTime, format.nanos),
      figure('Handled/s', r => r.successRate, format.rate),
      figure('Handler time', r => r.handlerTime, format.nanos),
      figure('Failed/s', r => r.failureRate, format.rate),
      figure('Failed in the last hour', r => r.failures),
    ], empty('This client reports no rates')), muted('means over the last minute')),
    card('Workers', workers(c.folded), muted('identical stacks are folded together')),
    card('Queues held', queueTable(c.queues ?? [], [
      { title: 'Queue', cell: q => [h('span.row', q.queue, q.locked && badge('Locked')), q.stalled && h('p.stalled', q.stalled)] },
      figure('Offset', q => q.offset),
      figure('Buffered', q => q.buffered),
      { title: 'Last fetched', numeric: true, cell: q => since(q.lastFetchedAt) },
      { title: 'Last consumed', numeric: true, cell: q => since(q.lastConsumedAt) },
    ], empty('It holds no queue', 'Its group may have more members than queues.'))),
    card('Settings', [
      facts([['Subscriptions', subscriptionList(c.subscriptions)]]),
      h('details', h('summary', 'As the client reports them'), facts(Object.entries(c.settings ?? {}))),
    ]),
  ];

  return () => [heading(page, id, { crumbs: [link('Groups', ['groups']), groupLink(group)] }), loaded(info, show)];
};

/** @param {api.FoldedStacks} folded */
function workers({ stacks, omitted, anyGroup }) {
  if (!stacks) return empty('No worker is running', 'Workers start when messages arrive. A pull consumer has none.');
  return [
    anyGroup && h('p.remark', 'This client does not say which group a goroutine works for, so these are the handlers of all its groups.'),
    stacks.map(stack),
    omitted > 0 && h('p.remark', `Left out: ${format.count(omitted, 'more stack')}.`),
  ];
}

/** @param {api.Stack} stack @param {number} index */
function stack({ frames, threads, calls }, index) {
  const longest = calls?.[0].busy ?? 0;
  return h('details.stack', { open: index === 0 },
    h('summary',
      h('b', format.count(threads?.length ?? 0, 'worker')), ' ',
      calls && badge(`busy for ${format.nanos(longest)}`, longest >= blockedCall ? 'bad' : longest >= slowCall ? 'warning' : 'good'), ' ',
      h('code.muted', splitFrame(frames?.find(isApplication) ?? frames?.[0] ?? '')[0].split('/').at(-1))),
    calls ? h('ul.calls',
      calls.slice(0, shownCalls).map(call => h('li',
        h('code', messageLink(call.messageId, call)), muted(`${call.queue}, offset ${call.offset}`), muted(`worker ${call.name.split('_').at(-1)}`), h('b', format.nanos(call.busy)))),
      calls.length > shownCalls && h('li', muted(`and ${calls.length - shownCalls} more`)))
      : h('p.muted', someOf(threads ?? [], 3, name => name)),
    h('ol.frames', frames?.map(splitFrame).map(([name, file]) => h('li', name, ' ', h('span.muted', { title: file }, file.split('/').at(-1))))));
}

/** Reads "function(file:line)". @param {string} frame */
function splitFrame(frame) {
  const at = frame.lastIndexOf('(');
  return at > 0 ? [frame.slice(0, at), frame.slice(at + 1, -1)] : [frame, ''];
}

/** The top of a stack is usually the runtime waiting, which says less than who called it. @param {string} frame */
const isApplication = frame => !/^(runtime|sync|time|syscall|internal|net|os|io|bufio|context|java|jdk|sun)[./]/.test(frame);
