// A reset can be made only from its preview, which is kept up to date. The server refuses one that has outgrown it.
import { errorOf, get, post } from '../lib/api.js';
import { ask } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count, dateTime, number, sentence, withZone } from '../lib/format.js';
import { parseQueue } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { field, notice, timeInput, toast } from '../lib/ui.js';

const refreshAfter = 1000;

/** @param {Page} page @param {api.GroupView} group */
export function resetOffsets(page, group) {
  /** @type {api.ResetPlan | undefined} */
  let plan;
  let position = 'time', failure = '', previewing = new AbortController();
  const planTable = table({ draw: () => redraw() });

  const forget = () => {
    previewing.abort();
    [plan, failure] = [undefined, ''];
  };
  /** @param {api.ResetTarget} target @param {AbortSignal} signal */
  const refresh = async (target, signal) => {
    const outcome = await get('group/plan', { ...target }, signal).catch(errorOf);
    if (signal.aborted) return;
    [plan, failure] = outcome instanceof Error ? [undefined, outcome.message] : [outcome.data, ''];
    if (plan) setTimeout(refresh, refreshAfter, plan.target, signal);
    redraw();
  };
  /** @param {api.ResetPlan} plan */
  const showPlan = ({ target, changes, effect }) => [
    notice(effect.skips > 0 || effect.unknown > 0 ? 'warning' : 'good', effectOf(effect, changes?.length ?? 0), [
      Date.parse(target.to) > 0 && `The group goes on from ${dateTime(target.to)}. `,
      group.members.connections && 'Running members follow within about 15 seconds, and repeat what they have not yet committed too.',
    ]),
    h('div.card.plan', planTable((changes ?? []).map(c => ({ ...c, ...parseQueue(c.queue) })), [
      { title: 'Queue', cell: c => `${c.broker} / ${c.id}` },
      figure('From', c => c.from < 0 ? undefined : c.from),
      figure('To', c => c.to),
    ])),
  ];
  const redraw = ask({
    title: `Reset the offsets of ${group.name}`,
    content: () => [
      field('Topic', group.topics
        ? h('select', { name: 'topic' }, group.topics.map(topic => h('option', topic)))
        : h('input', { name: 'topic', required: true })),
      h('div.pair',
        field('Move to', h('select', { name: 'position' },
          h('option', { value: 'time' }, 'A time'), h('option', { value: 'first' }, 'The oldest message'), h('option', { value: 'last' }, 'The end'),
          h('option', { value: 'like' }, 'Where another group is'))),
        position === 'like' && field('Group', h('input', { name: 'like', required: true, spellcheck: 'false' })),
        position === 'time' && field('Time', timeInput('time', '1h ago', { required: true }), '90m ago, or 2026-01-31 14:00:00')),
      failure && notice('bad', '', sentence(failure)),
      plan && showPlan(plan),
    ],
    dangerous: true,
    ready: () => Boolean(plan),
    label: () => plan ? `Move ${count(plan.changes?.length ?? 0, 'queue')}` : 'Move',
    edited(control) {
      forget();
      if (control.name === 'position') position = control.value;
    },
    preview({ topic, time, like }) {
      forget();
      previewing = new AbortController();
      refresh({ group: group.name, topic, to: position === 'time' ? withZone(time) : position, like }, previewing.signal);
      redraw();
    },
    async submit() {
      if (!plan) return;
      const { data: done } = await post('group/reset', { target: plan.target, agreed: plan.effect }).finally(() => page.reload());
      const queues = done.changes?.length ?? 0;
      toast(`Moved ${group.name} in ${count(queues, 'queue')}. ${effectOf(done.effect, queues)}`);
    },
    closed: forget,
  });
}

/** @param {api.Effect} effect @param {number} queues */
function effectOf({ repeats, skips, unknown }, queues) {
  const known = `repeats ${count(repeats, 'message')} and skips ${number(skips)}.`;
  if (unknown === 0) return `This ${known}`;
  if (unknown === queues) return 'The effect is unknown, because the group has no offset in this topic.';
  return `The effect is unknown in ${count(unknown, 'queue')} where the group has no offset. In the others this ${known}`;
}
