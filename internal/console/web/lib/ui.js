// The parts that pages are made of.
import { byID, h } from './dom.js';
import * as format from './format.js';

/** @param {Page} page @param {string} title @param {{crumbs?: Content[], badges?: Content, actions?: Content}} [parts] */
export function heading(page, title, { crumbs = [], badges, actions } = {}) {
  const { old, problems } = page;
  return [
    h('header.heading',
      h('div',
        crumbs.length > 0 && h('nav.crumbs', { 'aria-label': 'Breadcrumb' }, crumbs),
        h('div.row', h('h1', title), badges, old ? badge('Old data', 'bad') : partialMark(page))),
      h('div.row', actions)),
    h('div.notices',
      old && notice('bad', 'This page is out of date.',
        [`It shows the last known data, from ${format.moment(old.at)}. `, problems.length === 0 && format.sentence(old.because)]),
      problems.map(p => problemNotice(p, page.partial))),
  ];
}

/** @param {api.Problem} p @param {boolean} partial */
function problemNotice(p, partial) {
  if (p.moreMatches) return notice('warning', `More matches exist on ${p.broker}.`, format.sentence(p.error));
  const name = p.broker || 'a NameServer', lead = partial ? 'Partial results: ' : '';
  if (!p.missingSince) return notice(partial ? 'warning' : 'bad', `${lead}${name} failed.`, format.sentence(p.error));
  return notice('bad', `${lead}${name} cannot be reached.`, [
    `It has been missing from the NameServer since ${format.moment(p.missingSince)} or earlier. If it is gone for good, run `, code(`rmq broker forget ${p.broker}`), '.',
  ]);
}

/** Goes beside a figure that lacks some broker's part. @param {Page} page */
export const partialMark = page => page.partial && badge('Partial', 'warning');

/** @param {Tone} tone @param {string} title @param {Content} detail */
export const notice = (tone, title, detail) => h('p.notice', { class: tone, role: tone === 'bad' && 'alert' }, h('b', title), ' ', detail);

/** @param {string | null} title @param {Content} content @param {Content} [aside] */
export const card = (title, content, aside) => h('section.card', title && h('header', h('h2', title), h('div.row', aside)), content);

/** @param {string} title @param {...Content} detail */
export const empty = (title, ...detail) => h('div.empty', h('h3', title), detail.map(part => part && h('p', part)));

/** Says that there is nothing only if every broker has said so. @param {Partial<Page>} page @param {Content} whenWhole */
export const nothing = (page, whenWhole) =>
  page.old ? empty('Nothing in the last known data') : page.problems?.length ? empty('Nothing from the brokers that answered') : whenWhole;

/**
 * Shows a resource's data, or else why it has none.
 * @template T @param {Resource<T>} resource @param {(data: T) => Content} show @returns {Content}
 */
export function loaded(resource, show) {
  const { data, error } = resource;
  if (data) return show(data);
  if (!error) return h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
  const again = error.status !== 400 && h('button', { onclick: () => resource.reload() }, 'Try again');
  if (error.problems.length > 0) return h('div.failed', empty('No broker answers', 'Nothing is known from before.', again));
  const title = { 400: 'That cannot be looked up', 404: 'Not found' }[error.status] ?? 'This could not be loaded';
  return h('div.failed', { role: 'alert' }, empty(title, format.sentence(error.message), again));
}

/** @param {Content} text @param {Tone | false} [tone] */
export const badge = (text, tone) => h('span.badge', { class: tone }, text);
/** @param {...Content} text */
export const muted = (...text) => h('span.muted', text);
/** @param {Content} text */
export const code = text => h('code', text);
/** @param {string | number | undefined} time */
export const since = time => time ? h('time', { title: format.dateTime(time) }, format.ago(time)) : muted(format.none);

const unseen = /(^ | (?= |$)|(?<= ) |(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/**
 * Shows text that must match to the character, such as a key or a tag, with a mark for each one that cannot be seen.
 * @param {string} text @returns {Content}
 */
export const exact = text => text.split(unseen).map((part, i) => {
  if (i % 2 === 0) return part;
  const name = `U+${part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
  return h('mark', { title: name }, part === ' ' ? '␣' : name);
});

/** @param {Page} page @param {...[name: string, value: Content, note?: Content]} items */
export const stats = (page, ...items) =>
  h('dl.stats', items.map(([name, value, note]) => h('div.card', h('dt.row', name, partialMark(page)), h('dd', value), note && h('dd.note', note))));

/** Leaves out the pairs that have no value. @param {[name: Content, value: Content][]} pairs */
export const facts = pairs => h('dl.facts', pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', name), h('dd', value)]));

/** @param {number} share @param {string} text @param {Tone | false} [tone] */
export const meter = (share, text, tone) => h('span.meter', h('span', text), h('i', { class: tone, '--share': Math.min(share || 0, 1) }));

/**
 * Is a button that changes the cluster. A read-only console does not offer it, and old data gives no ground for it.
 * @param {Page} page @param {string} text @param {() => void} onclick @param {Props} [props]
 */
export const action = (page, text, onclick, props) =>
  !page.readOnly && h('button', { onclick, ...props, disabled: Boolean(page.old) || props?.disabled }, text);

/** @param {string} label @param {[value: string, text: string, disabled?: boolean][]} choices @param {string} chosen @param {(value: string) => void} choose */
export const tabs = (label, choices, chosen, choose) =>
  h('div.tabs', { role: 'group', 'aria-label': label }, choices.map(([value, text, disabled]) =>
    h('button', { type: 'button', id: `${label}-${value}`.replaceAll(' ', '-'), disabled, 'aria-pressed': String(value === chosen), onclick: () => choose(value) }, text)));

/** @param {string} label @param {Content} control @param {Content} [hint] */
export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

/** Takes a time as the console prints it, or as rmq takes it. Pass its value through withZone. @param {string} name @param {string | null} [value] @param {Props} [props] */
export const timeInput = (name, value, props) =>
  h('input', { id: name, name, key: name, value: format.asTyped(value), placeholder: '15m ago, or a time', autocomplete: 'off', spellcheck: 'false', ...props });

/** @param {Content[]} items @returns {Content} */
export const joined = (items, separator = ', ') => items.map((item, i) => [i > 0 && separator, item]);

/** @template T @param {T[]} items @param {number} limit @param {(item: T) => Content} show @returns {Content} */
export const someOf = (items, limit, show) => items.length === 0 ? muted(format.none)
  : [joined(items.slice(0, limit).map(item => show(item))), items.length > limit && muted(` and ${format.number(items.length - limit)} more`)];

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const box = byID('toast');
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 7000);
}
