import { h } from '../lib/dom.js';
import { dateTime } from '../lib/format.js';
import { goTo } from '../lib/links.js';
import { messageColumns, pager } from '../lib/message_list.js';
import { table } from '../lib/table.js';
import { card, empty, field, heading, loaded, tabs } from '../lib/ui.js';

const modes = [['newest', 'Newest'], ['id', 'Id'], ['key', 'Key'], ['time', 'Time']];
const whyNone = {
  newest: 'The topic is empty.',
  id: 'A message that was just sent can take a moment to be indexed, and an old one may have been removed.',
  key: 'Keys must match exactly. A message that was just sent can take a moment to be indexed.',
  time: 'Try a wider range.',
};

export function messages(page) {
  const asked = { topic: '', by: 'newest', ...Object.fromEntries(page.query) };
  const topics = page.watch('topics'), results = asked.topic && page.watch('messages', asked);
  const messageTable = table(page);
  let by = asked.by;

  const search = form => {
    const { from, to, ...fields } = Object.fromEntries(new FormData(form));
    goTo(['messages'], { ...fields, by, from: from && new Date(from).toISOString(), to: to && new Date(to).toISOString() });
  };
  const onsubmit = event => {
    event.preventDefault();
    search(event.target);
  };
  const choose = mode => {
    by = mode;
    page.draw();
  };
  const timeField = (label, name) =>
    field(label, h('input', { name, key: name, type: 'datetime-local', step: 1, value: Date.parse(asked[name]) ? dateTime(asked[name]).slice(0, 19) : null }));

  let options; // made once, since there may be thousands
  return () => [
    heading(page, 'Messages'),
    h('form.card.search', { onsubmit },
      field('Topic', h('input', { id: 'topic', name: 'topic', type: 'search', list: 'topics', required: true, value: asked.topic, autocomplete: 'off' })),
      topics.data && (options ??= h('datalist', { id: 'topics' }, topics.data.filter(t => !t.system).map(t => h('option', { value: t.name })))),
      h('div.field', h('span', 'Find by'), tabs('Find by', modes, by, choose)),
      h('div.terms',
        (by === 'id' || by === 'key') && field(by === 'id' ? 'Message id or offset id' : 'Key',
          h('input', { id: 'term', name: 'term', key: by, required: true, value: by === asked.by && asked.term, spellcheck: 'false' })),
        by === 'time' && [timeField('From', 'from'), timeField('Until', 'to')]),
      h('button.primary', { id: 'search' }, 'Search')),
    card(null, results ? loaded(results, found => [
      messageTable(found.messages ?? [], messageColumns, empty('No message found', whyNone[asked.by])),
      pager(page, ['messages'], found, asked.by === 'newest' ? 'newest first' : 'oldest first'),
    ]) : empty('Choose a topic', 'See its newest messages, or find one by its id, a key or the time it was stored. Looking moves no group’s offsets.')),
  ];
}
