// The menu, and the settings that hold on every page.
import { byID, h } from './dom.js';
import { href } from './links.js';
import { live } from './page.js';
import { badge } from './ui.js';

const sections = [
  ['', 'Overview', 'M2 10h3.5l2.5-6 4 12 2.5-6H18'],
  ['topics', 'Topics', 'M10 3l7 3.5-7 3.5-7-3.5zM3 10l7 3.5 7-3.5M3 13.5l7 3.5 7-3.5'],
  ['groups', 'Groups', 'M8 9a3 3 0 100-6 3 3 0 000 6zM2.5 17a5.5 5.5 0 0111 0M13.5 3.5a3 3 0 010 5M17.5 17a5.5 5.5 0 00-2.5-4.6'],
  ['messages', 'Messages', 'M3 5h14v10H3zM3 5.5l7 5.5 7-5.5'],
  ['dead-letters', 'Dead letters', 'M10 3l8 14H2zM10 8.5v3.5M10 14.5v.1'],
];
const themes = ['auto', 'light', 'dark'];
/** @param {string} path */
const icon = path => h('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': 'true' }, h('path', { d: path }));

/** Applies a theme, or else the one last chosen. @param {string} [theme] */
export function applyTheme(theme) {
  try {
    if (theme) localStorage.setItem('theme', theme);
    theme ??= localStorage.getItem('theme') ?? undefined;
  } catch {
    // Without storage the choice lasts until the tab is closed.
  }
  document.documentElement.dataset.theme = themes.find(known => known === theme) ?? themes[0];
}

/** @param {string} section @param {api.About | undefined} about @param {() => void} redraw */
export function sidebar(section, about, redraw) {
  const { theme = themes[0] } = document.documentElement.dataset;
  const togglePause = () => {
    live.paused = !live.paused;
    live.wake();
    redraw();
  };
  const nextTheme = () => {
    applyTheme(themes[(themes.indexOf(theme) + 1) % themes.length]);
    redraw();
  };
  return [
    h('button.skip', { onclick: () => byID('main').focus() }, 'Skip to content'),
    h('a.brand', { href: '#/' }, h('img', { src: 'logo.svg', alt: '' }), h('span', h('b', 'rmq'), ' console')),
    h('nav', { 'aria-label': 'Sections' }, sections.map(([path, name, drawing]) =>
      h('a', { href: href([path]), 'aria-current': path === section && 'page' }, icon(drawing), name))),
    h('footer',
      about && h('dl',
        h('dt', 'NameServer'), about.nameServer.split(/[;,]/).map(address => h('dd', address)),
        about.namespace && [h('dt', 'Namespace'), h('dd', about.namespace)]),
      about?.readOnly && badge('Read-only', 'warning'),
      h('div.row',
        h('button.small', { onclick: togglePause, title: live.paused ? 'Resume refreshing' : 'Pause refreshing' },
          h('span.dot', { class: !live.paused && 'good' }), live.paused ? 'Paused' : 'Live'),
        h('button.small', { onclick: nextTheme }, `Theme: ${theme}`))),
  ];
}
