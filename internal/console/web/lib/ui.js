// The parts that pages are made of. A tone is 'good', 'warning' or 'bad'.
import { h } from './dom.js';
import * as format from './format.js';

export function heading(page, title, { crumbs = [], badges, actions } = {}) {
  return [
    h('header.heading',
      h('div', crumbs.length > 0 && h('nav.crumbs', { 'aria-label': 'Breadcrumb' }, crumbs), h('div.row', h('h1', title), badges)),
      h('div.row', actions)),
    h('div.notices',
      page.staleBecause && notice('bad', 'This page is out of date.', format.sentence(page.staleBecause.message)),
      page.problems.map(p => notice('warning', `Partial results: ${p.broker || 'a NameServer'} failed.`, format.sentence(p.error)))),
  ];
}

export const notice = (tone, title, detail) => h('p.notice', { class: tone, role: tone === 'bad' && 'alert' }, h('b', title), ' ', detail);

export const card = (title, content, aside) => h('section.card', title && h('header', h('h2', title), h('div.row', aside)), content);

export const empty = (title, ...detail) => h('div.empty', h('h3', title), detail.map(part => part && h('p', part)));

// loaded shows a resource's data, or else why it has none.
export function loaded(resource, show) {
  if (resource.data) return show(resource.data);
  if (!resource.error) return h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
  const title = { 400: 'That cannot be looked up', 404: 'Not found' }[resource.error.status] ?? 'This could not be loaded';
  return h('div.failed', { role: 'alert' },
    empty(title, format.sentence(resource.error.message), resource.error.status !== 400 && h('button', { onclick: () => resource.reload() }, 'Try again')));
}

export const badge = (text, tone) => h('span.badge', { class: tone }, text);
export const muted = (...text) => h('span.muted', text);
export const code = text => h('code', text);
export const since = time => time ? h('time', { title: format.dateTime(time) }, format.ago(time)) : muted(format.none);

export const stats = (...items) =>
  h('dl.stats', items.map(([name, value, note]) => h('div.card', h('dt', name), h('dd', value), note && h('dd.note', note))));

// facts leaves out the pairs that have no value.
export const facts = pairs => h('dl.facts', pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', name), h('dd', value)]));

export const meter = (share, text, tone) => h('span.meter', h('span', text), h('i', { class: tone, '--share': Math.min(share || 0, 1) }));

// action is a button that changes the cluster, which a read-only console does not offer.
export const action = (page, text, onclick, props) => !page.about.readOnly && h('button', { onclick, ...props }, text);

export const tabs = (label, choices, chosen, choose) =>
  h('div.tabs', { role: 'group', 'aria-label': label }, choices.map(([value, text, disabled]) =>
    h('button', { type: 'button', id: `${label}-${value}`.replaceAll(' ', '-'), disabled, 'aria-pressed': String(value === chosen), onclick: () => choose(value) }, text)));

export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

export const joined = (items, separator = ', ') => items.map((item, i) => [i > 0 && separator, item]);

export const someOf = (items, limit, show) => items.length === 0 ? muted(format.none)
  : [joined(items.slice(0, limit).map(item => show(item))), items.length > limit && muted(` and ${format.number(items.length - limit)} more`)];

let toastTimer;

export function toast(text) {
  const box = document.getElementById('toast');
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 7000);
}
