// Tables that sort and page, so that thousands of rows cost no more than fifty.
import { h } from './dom.js';
import { number } from './format.js';
import { empty } from './ui.js';

const rowsPerPage = 50;
const collator = new Intl.Collator('en', { numeric: true });

// table returns the function that draws rows, and remembers the order and page between calls.
// A column is { title, cell(row), sort(row), numeric, class }, where all but the first two may be left out.
export function table(page, { sortBy } = {}) {
  let reversed = false, start = 0;
  const change = apply => () => {
    apply();
    page.draw();
  };
  const classOf = column => [column.numeric && 'numeric', column.class].filter(Boolean).join(' ');
  const header = column => {
    const sorted = column.title === sortBy;
    const order = reversed === Boolean(column.numeric) ? 'ascending' : 'descending';
    const onclick = change(() => [sortBy, reversed, start] = [column.title, sorted && !reversed, 0]);
    return h('th', { scope: 'col', class: classOf(column), 'aria-sort': sorted && order }, column.sort ? h('button', { type: 'button', onclick }, column.title) : column.title);
  };
  return (rows, columns, whenEmpty) => {
    if (rows.length === 0) return page.problems?.length > 0 ? empty('Nothing from the brokers that answered') : whenEmpty;
    columns = columns.filter(Boolean);
    const { sort, numeric } = columns.find(column => column.title === sortBy) ?? {};
    if (sort) {
      const compare = numeric ? (a, b) => sort(b) - sort(a) : (a, b) => collator.compare(sort(a), sort(b));
      rows = [...rows].sort(reversed ? (a, b) => compare(b, a) : compare);
    }
    if (start >= rows.length) start = 0;
    const end = Math.min(start + rowsPerPage, rows.length);
    return [
      h('div.scroll', h('table',
        h('thead', h('tr', columns.map(header))),
        h('tbody', rows.slice(start, end).map(row => h('tr', columns.map(column => h('td', { class: classOf(column) }, column.cell(row)))))))),
      rows.length > rowsPerPage && h('footer',
        h('span.muted', `${number(start + 1)}–${number(end)} of ${number(rows.length)}`),
        h('div.row',
          h('button.small', { type: 'button', disabled: start === 0, onclick: change(() => start -= rowsPerPage) }, 'Previous'),
          h('button.small', { type: 'button', disabled: end === rows.length, onclick: change(() => start = end) }, 'Next'))),
    ];
  };
}

// figure is a numeric column that sorts. A row may have no value for it.
export const figure = (title, value, show = number) => ({
  title, numeric: true, sort: row => value(row) ?? -1, cell: row => value(row) === undefined ? h('span.muted', '–') : show(value(row), row),
});

// nameFilter narrows a list of things with a name and a system flag, by settings that it keeps in the address.
export function nameFilter(page, noun) {
  const text = page.query.get('filter') ?? '', system = page.query.has('system');
  return {
    apply: items => items.filter(item => (system || !item.system) && item.name.toLowerCase().includes(text.trim().toLowerCase())),
    noMatch: text && empty(`No ${noun} matches “${text}”`, !system && `System ${noun}s are hidden.`),
    controls: h('header',
      h('input', {
        type: 'search', value: text, placeholder: `Filter ${noun}s  ( / )`, 'aria-label': `Filter ${noun}s`,
        oninput: event => page.remember('filter', event.target.value),
      }),
      h('label.check', h('input', { type: 'checkbox', checked: system, onchange: () => page.remember('system', system ? '' : '1') }), `System ${noun}s`)),
  };
}
