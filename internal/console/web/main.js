// Shows the page that the address names.
import { byID, render } from './lib/dom.js';
import { Page, live } from './lib/page.js';
import { parseLocation } from './lib/links.js';
import { applyTheme, sidebar } from './lib/sidebar.js';
import { empty, loaded } from './lib/ui.js';
import { overview } from './pages/overview.js';
import { topics } from './pages/topics.js';
import { topic } from './pages/topic.js';
import { groups } from './pages/groups.js';
import { group } from './pages/group.js';
import { client } from './pages/client.js';
import { messages } from './pages/messages.js';
import { message } from './pages/message.js';
import { deadLetterGroups, deadLetters } from './pages/dead_letters.js';

/** By first path segment, and then by the number of segments that follow. @type {Map<string, (PageMaker | null)[]>} */
const routes = new Map([
  ['', [overview]],
  ['topics', [topics, topic]],
  ['groups', [groups, group, client]],
  ['messages', [messages, null, message]],
  ['dead-letters', [deadLetterGroups, deadLetters]],
]);

const notFound = () => () => empty('There is no such page', 'Choose one from the menu.');
const main = byID('main');
const shell = new Page(drawShell);
const about = shell.watch('about');
/** @type {Page | undefined} */
let current;

function drawShell() {
  render(byID('sidebar'), sidebar(parseLocation().path[0], about.data, drawShell));
  if (!about.data) {
    render(main, loaded(about, () => null));
  } else if (!current) {
    navigate();
  }
}

function navigate() {
  const { path: [section, ...names], query } = parseLocation();
  const focused = current && (document.activeElement?.id || main.id);
  current?.close();
  document.querySelector('dialog')?.close();
  const page = current = new Page(() => {
    render(main, view());
    main.classList.toggle('old', Boolean(page.old));
  }, { query, readOnly: about.data?.readOnly });
  const view = (routes.get(section)?.[names.length] ?? notFound)(page, ...names);
  render(main, null);
  page.draw();
  drawShell();
  document.title = `${main.querySelector('h1')?.textContent ?? 'Not found'} · rmq console`;
  scrollTo(0, 0);
  if (focused) (document.getElementById(focused) ?? main).focus({ preventScroll: true });
}

addEventListener('hashchange', () => about.data && navigate());
document.addEventListener('visibilitychange', () => live.wake());
addEventListener('keydown', event => {
  const search = main.querySelector('input[type=search]');
  if (event.key === '/' && search instanceof HTMLInputElement && !document.activeElement?.matches('input, textarea, select')) {
    event.preventDefault();
    search.select();
  }
});
applyTheme();
drawShell();
