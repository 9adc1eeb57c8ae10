// Tables that sort and page, so that thousands of rows cost no more than fifty.
import { h } from './dom.js';
import { none, number } from './format.js';
import { empty, muted, nothing } from './ui.js';

const rowsPerPage = 50;
const collator = new Intl.Collator('en', { numeric: true });

/**
 * Returns the function that draws rows, and remembers the order and page between calls.
 * @param {Partial<Page> & {draw(): void}} page @param {{sortBy?: Content}} [order] names a column by its title
 */
export function table(page, { sortBy } = {}) {
  let reversed = false, start = 0;
  const change = (/** @type {() => void} */ apply) => () => {
    apply();
    page.draw();
  };
  /** @template Row @param {Column<Row>} column */
  const classOf = column => [column.numeric && 'numeric', column.class].filter(Boolean).join(' ');
  /** @template Row @param {Column<Row>} column */
  const header = column => {
    const sorted = column.title === sortBy;
    const order = reversed === Boolean(column.numeric) ? 'ascending' : 'descending';
    const onclick = change(() => [sortBy, reversed, start] = [column.title, sorted && !reversed, 0]);
    return h('th', { scope: 'col', class: classOf(column), 'aria-sort': sorted && order }, column.sort ? h('button', { type: 'button', onclick }, column.title) : column.title);
  };
  /** A phone shows each row as a block, with the title beside each cell. @template Row @param {Column<Row>} column @param {Row} row */
  const cell = (column, row) =>
    h('td', { class: classOf(column), 'data-title': typeof column.title === 'string' && column.title }, h('div', column.cell(row)));

  /** @template Row @param {Row[]} rows @param {(Column<NoInfer<Row>> | false)[]} offered @param {Content} [whenEmpty] @returns {Content} */
  return (rows, offered, whenEmpty) => {
    if (rows.length === 0) return nothing(page, whenEmpty);
    const columns = offered.filter(column => column !== false);
    const { sort, numeric } = columns.find(column => column.title === sortBy) ?? {};
    if (sort) {
      /** @type {(a: Row, b: Row) => number} */
      const compare = numeric ? (a, b) => Number(sort(b)) - Number(sort(a)) : (a, b) => collator.compare(String(sort(a)), String(sort(b)));
      rows = rows.toSorted(reversed ? (a, b) => compare(b, a) : compare);
    }
    if (start >= rows.length) start = 0;
    const end = Math.min(start + rowsPerPage, rows.length);
    return [
      h('div.scroll', h('table',
        h('thead', h('tr', columns.map(header))),
        h('tbody', rows.slice(start, end).map(row => h('tr', columns.map(column => cell(column, row))))))),
      rows.length > rowsPerPage && h('footer',
        muted(`${number(start + 1)}–${number(end)} of ${number(rows.length)}`),
        h('div.row',
          h('button.small', { type: 'button', disabled: start === 0, onclick: change(() => start -= rowsPerPage) }, 'Previous'),
          h('button.small', { type: 'button', disabled: end === rows.length, onclick: change(() => start = end) }, 'Next'))),
    ];
  };
}

/**
 * Is a numeric column that sorts. A row may have no value for it.
 * @template Row
 * @param {string} title @param {(row: Row) => number | undefined} value @param {(value: number, row: Row) => Content} [show]
 * @returns {Column<Row>}
 */
export const figure = (title, value, show = number) => ({
  title, numeric: true, sort: row => value(row) ?? -1,
  cell(row) {
    const n = value(row);
    return n === undefined ? muted(none) : show(n, row);
  },
});

/** Narrows a list of topics or groups, by settings that it keeps in the address. @param {Page} page @param {string} noun */
export function nameFilter(page, noun) {
  const text = page.query.get('filter') ?? '', system = page.query.has('system');
  return {
    /** @template {{name: string, system: boolean}} T @param {T[]} items */
    apply: items => items.filter(item => (system || !item.system) && item.name.toLowerCase().includes(text.trim().toLowerCase())),
    noMatch: text && empty(`No ${noun} matches “${text}”`, !system && `System ${noun}s are hidden.`),
    controls: h('header',
      h('input', {
        type: 'search', value: text, placeholder: `Filter ${noun}s  ( / )`, 'aria-label': `Filter ${noun}s`,
        oninput: (/** @type {{target: HTMLInputElement}} */ event) => page.remember('filter', event.target.value),
      }),
      h('label.check', h('input', { type: 'checkbox', checked: system, onchange: () => page.remember('system', system ? '' : '1') }), `System ${noun}s`)),
  };
}
