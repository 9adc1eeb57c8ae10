import { h, submitted } from '../lib/dom.js';
import { count, number, sentence, withZone } from '../lib/format.js';
import { goTo, href, link, topicLink } from '../lib/links.js';
import { messageColumns, pager } from '../lib/message_list.js';
import { figure, table } from '../lib/table.js';
import { action, badge, card, empty, field, heading, loaded, muted, since, tabs, timeInput } from '../lib/ui.js';
import { changeChosen, changeMatching, discard, redrive } from './letter_dialogs.js';

const explanation = 'A message becomes a dead letter when a group has used up its retries.';

/** @type {PageMaker} */
export const deadLetterGroups = page => {
  const counts = page.watch('dead-letters/groups', {}, 5);
  const groupTable = table(page, { sortBy: 'Open' });
  return () => [
    heading(page, 'Dead letters'),
    card(null, loaded(counts, rows => groupTable(rows, [
      { title: 'Group', sort: g => g.group, cell: g => link(g.group, ['dead-letters', g.group]) },
      figure('Open', g => g.open, n => badge(number(n), n > 0 && 'bad')),
      figure('Redriven', g => g.redriven),
      figure('Discarded', g => g.discarded),
      figure('Newest', g => g.newest ? Date.parse(g.newest) : undefined, since),
    ], empty('No dead letters', explanation)))),
  ];
};

/** @param {api.DeadLetter} letter */
export const stateBadge = ({ state }) => badge(sentence(state), state === 'open' ? 'bad' : state === 'redriven' && 'good');

/** @param {api.DeadLetter} letter */
export const causeOf = ({ cause, damage }) => [cause || muted('not recorded'), damage && [' ', badge('Damaged', 'bad')]];

/** The selection outlasts a page, so that it survives paging and a look at one letter. It is of one group's list. */
const selection = { of: '', /** @type {Map<string, api.LetterRow>} */ letters: new Map() };

/** @param {api.LetterRow} letter */
const keyOf = letter => `${letter.queue} ${letter.offset}`;

/** @type {PageMaker} */
export const deadLetters = (page, group) => {
  const { state = 'open', topic = '', cause = '', from = '', to = '', after } = Object.fromEntries(page.query);
  const path = ['dead-letters', group], search = { topic, cause, from, to };
  const list = page.watch('dead-letters', { group, state, after, ...search }, 10), counts = page.watch('dead-letters/groups', {}, 5);
  const letterTable = table(page), selected = selection.letters, listed = href(path, { state, ...search });
  if (selection.of !== listed) selected.clear();
  selection.of = listed;

  /** @param {string} label @param {api.LetterRow[]} some */
  const checkbox = (label, some) => {
    const checked = some.every(letter => selected.has(keyOf(letter)));
    const onchange = () => {
      some.forEach(letter => checked ? selected.delete(keyOf(letter)) : selected.set(keyOf(letter), letter));
      page.draw();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked, onchange });
  };
  const clear = () => {
    selected.clear();
    page.draw();
  };
  /** @param {import('./letter_dialogs.js').Verb} verb @param {api.LetterCount | undefined} held @param {Props} [props] */
  const button = (verb, held, props) => {
    if (selected.size > 0) return action(page, `${verb.name} ${number(selected.size)}`, () => changeChosen(page, verb, group, [...selected.values()], clear), props);
    const possible = state === 'open' && list.data?.letters && held?.newest;
    return state === 'open' && action(page, `${verb.name} all${topic || cause || from || to ? ' that match' : ''}`,
      () => held && changeMatching(page, verb, search, held), { ...props, disabled: !possible });
  };
  /** @param {api.LetterListing} found */
  const showLetters = ({ letters, next }) => [
    letterTable(letters ?? [], [
      !page.readOnly && { title: checkbox('Select all on this page', letters ?? []), class: 'select', cell: l => checkbox(`Select ${l.id}`, [l]) },
      messageColumns.stored,
      state !== 'open' && { title: 'State', cell: stateBadge },
      { title: 'Topic', class: 'clip', cell: l => topicLink(l.topic) },
      { title: 'Cause', class: 'cause', cell: causeOf },
      { title: 'Attempts', numeric: true, cell: l => number(l.attempts) },
      messageColumns.tag, messageColumns.keys, messageColumns.body,
    ], topic || cause || from || to ? empty('No dead letter matches') : empty(`No ${state === 'all' ? '' : `${state} `}dead letters`, explanation)),
    (letters || after) && pager(page, path, `${count(letters?.length ?? 0, 'dead letter')}, oldest first`, next),
  ];

  return () => {
    const held = counts.data?.find(c => c.group === group);
    /** @param {'open' | 'redriven' | 'discarded'} name @returns {[string, string]} */
    const tab = name => [name, `${sentence(name)} ${counts.data ? number(held?.[name] ?? 0) : ''}`];
    return [
      heading(page, group, {
        crumbs: [link('Dead letters', ['dead-letters'])],
        actions: [h('a.button', { href: href(['groups', group]) }, 'View group'), button(discard, held), button(redrive, held, { class: 'primary' })],
      }),
      h('form.card.search', { onsubmit: submitted(fields => goTo(path, { ...fields, state, from: withZone(fields.from), to: withZone(fields.to) })) },
        h('div.terms',
          field('Cause contains', h('input', { id: 'cause', name: 'cause', type: 'search', value: cause })),
          field('Topic', h('input', { id: 'topic', name: 'topic', value: topic, spellcheck: 'false' })),
          field('From', timeInput('from', from)), field('Until', timeInput('to', to))),
        h('button', { id: 'filter' }, 'Filter')),
      card(null, [
        h('header',
          tabs('State', [tab('open'), tab('redriven'), tab('discarded'), ['all', 'All']], state, state => goTo(path, { state, ...search })),
          selected.size > 0 && h('div.row', muted(`${number(selected.size)} selected`), h('button.small', { onclick: clear }, 'Clear'))),
        loaded(list, showLetters),
      ]),
    ];
  };
};
