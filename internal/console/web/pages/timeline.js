// A message's path from its producer to each group.
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { groupLink, messageLink } from '../lib/links.js';
import { dueBadge } from '../lib/message_list.js';
import { badge, code, muted } from '../lib/ui.js';

/** @type {Record<string, Tone>} */
const tones = { ok: 'good', committed: 'good', failed: 'bad', 'timed-out': 'bad', 'rolled-back': 'warning', unfinished: 'warning', undecided: 'warning' };

/** @type {Record<string, [text: string, tone?: Tone]>} */
const standings = {
  unknown: ['No offset in this queue'],
  'not-due': ['Not yet due'],
  waiting: ['Not yet committed', 'warning'],
  popped: ['Popped; may not be acknowledged'],
  retrying: ['Awaits a retry', 'warning'],
  redriven: ['Redriven; awaits its delivery', 'warning'],
  passed: ['Offset has passed it', 'good'],
  recovered: ['Consumed on a later attempt', 'good'],
  dead: ['Dead letter', 'bad'],
  discarded: ['Dead letter, discarded'],
};

/** @param {api.Step} step @returns {[title: Content, tone?: Tone]} */
function describe({ kind, status = '', group = '', copy, dueAt, open }) {
  const stored = (/** @type {string} */ text) => copy ? messageLink(text, copy) : text;
  switch (kind) {
    case 'send': return [['Sent', group && ` by ${group}`], tones[status] ?? 'good'];
    case 'stored': return dueAt ? [['Held for ', stored(copy?.queue ?? '')], 'warning'] : [['Stored in ', stored(copy?.queue ?? '')], 'good'];
    case 'recall': return ['Recalled', tones[status]];
    case 'delivery': return [['Delivered to ', groupLink(group)], tones[status]];
    case 'retry': return [[stored('Queued for a retry'), ' by ', groupLink(group)], 'warning'];
    case 'dead-letter': return [[stored('Became a dead letter'), ' of ', groupLink(group)], open ? 'bad' : undefined];
    case 'redriven': return [['Redriven to ', groupLink(group)], 'good'];
    case 'discarded': return [['Discarded for ', groupLink(group)]];
  }
  return [format.words(kind), tones[status]];
}

/** @param {api.Step} s @param {api.Step} first */
function step(s, first) {
  const [title, tone] = describe(s), after = Date.parse(s.time) - Date.parse(first.time);
  return h('li', { class: tone },
    h('div',
      h('div.row', h('b', title), s.status && s.status !== 'ok' && badge(format.words(s.status), tones[s.status]), s.dueAt && dueBadge(s.dueAt)),
      muted([s.attempt && `attempt ${s.attempt}`, s.host && `on ${s.host}`, s.elapsed && `took ${format.nanos(s.elapsed)}`, s.cause].filter(Boolean).join(' · '))),
    h('time', { title: format.dateTime(s.time) }, s === first ? format.dateTime(s.time) : `+${format.duration(after)}`));
}

/** @param {api.PathView} path @param {boolean} partial */
export function timeline({ steps, groups, moreGroups, traced, traceError }, partial) {
  /** @param {api.GroupStanding} g */
  const standing = g => partial && g.standing === 'unknown' ? badge('Unknown') : badge(...standings[g.standing]);
  return [
    h('ol.timeline', steps?.map(s => step(s, steps[0]))),
    h('ul.standings', groups?.map(g => h('li', groupLink(g.group), h('span.row', standing(g), g.dueAt && dueBadge(g.dueAt)))),
      moreGroups > 0 && h('li', muted(`and ${format.count(moreGroups, 'more group')}`))),
    !groups?.length && !partial && h('p.remark', 'No group reads this topic.'),
    traceError ? h('p.remark', `The trace could not be read: ${traceError}`)
      : !traced && !partial && h('p.remark', 'No client has traced this message, so its deliveries are not shown. An offset also passes what a filter skipped. Turn tracing on with ',
        code('rocketmq.WithMessageTrace'), '.'),
  ];
}
