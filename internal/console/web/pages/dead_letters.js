import { post } from '../lib/api.js';
import { ask } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { href, link, topicLink } from '../lib/links.js';
import { messageColumns, pager } from '../lib/message_list.js';
import { figure, table } from '../lib/table.js';
import { action, badge, card, empty, heading, loaded, since, toast } from '../lib/ui.js';

const explanation = 'A message becomes a dead letter when a group has used up its retries.';

export function deadLetterGroups(page) {
  const counts = page.watch('dead-letters/groups', {}, 5);
  const groupTable = table(page, { sortBy: 'Newest' });
  return () => [
    heading(page, 'Dead letters'),
    card(null, loaded(counts, rows => groupTable(rows, [
      { title: 'Group', sort: g => g.group, cell: g => link(g.group, ['dead-letters', g.group]) },
      figure('Dead letters', g => g.count),
      figure('Newest', g => Date.parse(g.newest), since),
    ], empty('No dead letters', explanation)))),
  ];
}

export function deadLetters(page, group) {
  const letters = page.watch('dead-letters', { ...Object.fromEntries(page.query), group }, 10);
  const letterTable = table(page);
  const selected = new Set(), redriven = new Set();
  const keyOf = letter => `${letter.queue} ${letter.offset}`;
  const chosen = () => letters.data?.messages?.filter(letter => selected.has(keyOf(letter))) ?? [];

  const checkbox = (label, some) => {
    const checked = some.every(letter => selected.has(keyOf(letter)));
    const onchange = () => {
      some.forEach(letter => checked ? selected.delete(keyOf(letter)) : selected.add(keyOf(letter)));
      page.draw();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked, onchange });
  };
  const redriveChosen = (some = chosen()) => redrive(group, some, () => {
    some.forEach(letter => redriven.add(keyOf(letter)));
    selected.clear();
    page.draw();
  });

  return () => [
    heading(page, group, {
      crumbs: [link('Dead letters', ['dead-letters'])],
      actions: [
        h('a.button', { href: href(['groups', group]) }, 'View group'),
        action(page, `Redrive ${chosen().length || 'selected'}`, () => redriveChosen(), { class: 'primary', disabled: chosen().length === 0 }),
      ],
    }),
    card(null, loaded(letters, found => [
      letterTable(found.messages ?? [], [
        !page.about.readOnly && { title: checkbox('Select all on this page', found.messages ?? []), cell: m => checkbox(`Select ${m.id}`, [m]) },
        messageColumns[0],
        { title: 'Topic', class: 'tight', cell: m => [topicLink(m.topic), ' ', redriven.has(keyOf(m)) && badge('Redriven', 'good')] },
        ...messageColumns.slice(1),
      ], empty('No dead letters', explanation)),
      pager(page, ['dead-letters', group], found, 'oldest first'),
    ])),
  ];
}

export function redrive(group, letters, done) {
  ask({
    title: `Redrive ${count(letters.length, 'dead letter')}`,
    content: () => h('p', 'Only ', h('b', group), ' gets them again, with their ids, keys and properties. They stay listed afterwards, so a second redrive repeats them.'),
    label: () => 'Redrive',
    async submit() {
      const { data: sent } = await post('dead-letters/redrive', { group, letters: letters.map(({ queue, offset }) => ({ queue, offset })) });
      toast(`Redrove ${count(sent, 'dead letter')} to ${group}.`);
      done?.();
    },
  });
}
