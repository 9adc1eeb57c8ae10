// A message's path from its producer to each group.
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, messageLink } from '../lib/links.js';
import { badge, code, muted } from '../lib/ui.js';

const tones = { ok: 'good', committed: 'good', failed: 'bad', 'timed-out': 'bad', 'rolled-back': 'warning', unfinished: 'warning', undecided: 'warning' };

const titles = {
  send: s => ['Sent', s.group && [' by ', s.group]],
  stored: s => ['Stored in ', messageLink(s.queue, s)],
  transaction: () => 'Transaction',
  recall: () => 'Recalled',
  delivery: s => ['Delivered to ', groupLink(s.group)],
  retry: s => [messageLink('Queued for a retry', s), ' by ', groupLink(s.group)],
  'dead-letter': s => [messageLink('Became a dead letter', s), ' of ', groupLink(s.group)],
};

const standings = {
  passed: ['Offset has passed it', 'good'],
  waiting: ['Not yet committed', 'warning'],
  dead: ['Dead letter', 'bad'],
  unknown: ['No offset in this queue'],
};

export function timeline({ steps, groups, moreGroups, traced, traceError }) {
  const start = Date.parse(steps[0].time);
  const step = s => h('li', { class: tones[s.status] ?? { retry: 'warning', 'dead-letter': 'bad', stored: 'good', send: 'good' }[s.kind] },
    h('div',
      h('div.row', h('b', titles[s.kind]?.(s) ?? s.kind), s.status && s.status !== 'ok' && badge(format.sentence(s.status.replace('-', ' ')), tones[s.status])),
      muted([s.attempt && `attempt ${s.attempt}`, s.host && `on ${s.host}`, s.elapsed && `took ${format.nanos(s.elapsed)}`].filter(Boolean).join(' · '))),
    h('time', { title: format.dateTime(s.time) }, s === steps[0] ? format.dateTime(s.time) : `+${format.duration(Date.parse(s.time) - start)}`));
  return [
    h('ol.timeline', steps.map(step)),
    h('ul.standings', groups.map(g => h('li', groupLink(g.group), badge(...standings[g.standing]))),
      moreGroups > 0 && h('li', muted(`and ${format.count(moreGroups, 'more group')}`))),
    groups.length === 0 && h('p.remark', 'No group reads this topic.'),
    traceError ? h('p.remark', `The trace could not be read: ${traceError}`)
      : !traced && h('p.remark', 'No client has traced this message, so its deliveries are not shown. An offset also passes what a filter skipped. Turn tracing on with ',
        code('rocketmq.WithMessageTrace'), '.'),
  ];
}
