import { h, submitted } from '../lib/dom.js';
import { count, number, withZone } from '../lib/format.js';
import { goTo } from '../lib/links.js';
import { messageColumns, pager } from '../lib/message_list.js';
import { table } from '../lib/table.js';
import { card, empty, field, heading, loaded, tabs, timeInput } from '../lib/ui.js';

/** @type {[string, string][]} */
const modes = [['newest', 'Newest'], ['id', 'Id'], ['key', 'Key'], ['time', 'Time']];
/** @type {Record<string, string>} */
const whyNone = {
  newest: 'The topic is empty.',
  id: 'A message that was just sent can take a moment to be indexed, and an old one may have been removed.',
  key: 'Keys must match exactly. A message that was just sent can take a moment to be indexed.',
  time: 'Try a wider range.',
};

/** @type {PageMaker} */
export const messages = page => {
  /** @type {Fields} */
  const asked = { topic: '', by: 'newest', ...Object.fromEntries(page.query) };
  const topics = page.watch('topics'), results = asked.topic && page.watch('messages', asked);
  const messageTable = table(page);
  let by = asked.by;

  const onsubmit = submitted(({ from = '', to = '', ...fields }) => goTo(['messages'], { ...fields, by, from: withZone(from), to: withZone(to) }));
  const choose = (/** @type {string} */ mode) => {
    by = mode;
    page.draw();
  };
  /** @param {api.Listing} found */
  const show = ({ messages, next, total = 0 }) => {
    const shown = messages?.length ?? 0, order = asked.by === 'newest' ? 'newest first' : 'oldest first';
    return [
      messageTable(messages ?? [], Object.values(messageColumns), empty('No message found', whyNone[asked.by])),
      (shown > 0 || asked.after) && pager(page, ['messages'], `${total > shown ? `${number(shown)} of ${count(total, 'message')}` : count(shown, 'message')}, ${order}`, next),
    ];
  };

  /** @type {Content} made once, since there may be thousands */
  let options;
  return () => [
    heading(page, 'Messages'),
    h('form.card.search', { onsubmit },
      field('Topic', h('input', { id: 'topic', name: 'topic', type: 'search', list: 'topics', required: true, value: asked.topic, autocomplete: 'off' })),
      topics.data && (options ??= h('datalist', { id: 'topics' }, topics.data.filter(t => !t.system).map(t => h('option', { value: t.name })))),
      h('div.field', h('span', 'Find by'), tabs('Find by', modes, by, choose)),
      h('div.terms',
        (by === 'id' || by === 'key') && field(by === 'id' ? 'Message id or offset id' : 'Key',
          h('input', { id: 'term', name: 'term', key: by, required: true, value: by === asked.by && asked.term, spellcheck: 'false' })),
        by === 'time' && [field('From', timeInput('from', asked.from)), field('Until', timeInput('to', asked.to))]),
      h('button.primary', { id: 'search' }, 'Search')),
    card(null, results ? loaded(results, show)
      : empty('Choose a topic', 'See its newest messages, or find one by its id, a key or the time it was stored. Looking moves no group’s offsets.')),
  ];
};
