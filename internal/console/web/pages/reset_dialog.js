// Resetting takes two steps: the first shows the plan, and the second carries out exactly that plan.
import { get, post } from '../lib/api.js';
import { ask } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count, number, sum } from '../lib/format.js';
import { parseQueue } from '../lib/links.js';
import { figure, table } from '../lib/table.js';
import { field, notice, toast } from '../lib/ui.js';

export function resetOffsets(page, group) {
  let plan = null, position = 'time', edits = 0;
  const planTable = table({ draw: () => redraw() });
  const showPlan = () => {
    const moved = direction => sum(plan, c => c.from < 0 ? 0 : Math.max(direction * (c.to - c.from), 0));
    return [
      notice(moved(1) > 0 ? 'warning' : 'good', `This repeats ${count(moved(-1), 'message')} and skips ${number(moved(1))}.`,
        group.members.connections && 'Running members follow within about 15 seconds.'),
      h('div.card.plan', planTable(plan.map(c => ({ ...c, ...parseQueue(c.queue) })), [
        { title: 'Queue', cell: c => `${c.broker} / ${c.id}` },
        figure('From', c => c.from < 0 ? undefined : c.from),
        figure('To', c => c.to),
      ])),
    ];
  };
  const redraw = ask({
    title: `Reset the offsets of ${group.name}`,
    content: () => [
      field('Topic', group.topics
        ? h('select', { name: 'topic' }, group.topics.map(topic => h('option', topic)))
        : h('input', { name: 'topic', required: true })),
      h('div.pair',
        field('Move to', h('select', { name: 'position' },
          h('option', { value: 'time' }, 'A time'), h('option', { value: 'first' }, 'The oldest message'), h('option', { value: 'last' }, 'The end'))),
        position === 'time' && field('Time', h('input', { name: 'time', required: true, value: '1h ago' }), '90m ago, or 2026-01-31T14:00:00Z')),
      plan && showPlan(),
    ],
    label: () => plan ? `Move ${count(plan.length, 'queue')}` : 'Preview',
    edited(control) {
      plan = null;
      edits++;
      if (control.name === 'position') position = control.value;
    },
    async submit({ topic, time }) {
      if (!plan) {
        const asked = edits, { data } = await get('group/plan', { group: group.name, topic, to: time ?? position });
        if (asked === edits) plan = data;
        return false;
      }
      const { data: done } = await post('group/reset', { group: group.name, changes: plan });
      toast(`Moved ${group.name} in ${count(done.length, 'queue')}.`);
      page.reload();
    },
  });
}
