import { apiURL } from '../lib/api.js';
import { bodyViews } from '../lib/body.js';
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { link, parseQueue, topicLink } from '../lib/links.js';
import { dueBadge } from '../lib/message_list.js';
import { action, badge, card, code, empty, exact, facts, heading, joined, loaded, muted, partialMark, tabs } from '../lib/ui.js';
import { causeOf, stateBadge } from './dead_letters.js';
import { changeChosen, discard, redrive } from './letter_dialogs.js';
import { timeline } from './timeline.js';

/** @type {PageMaker} */
export const message = (page, queue, offset) => {
  const query = { queue, offset, id: page.query.get('id') ?? undefined };
  const { topic } = parseQueue(queue), deadFor = topic.match(/^%DLQ%(.+)/)?.[1];
  // Only a dead letter, and a message that waits, can change.
  const stored = page.watch('message', query, deadFor || query.id ? 4 : 0), path = page.watch('message/path', query, 4);
  /** @type {ReturnType<typeof bodyViews> | undefined} */
  let body;
  /** @type {{name: string, content: Content} | undefined} */
  let shown;

  /** @param {api.MessageView} m */
  const showBody = m => {
    const { length, views } = body ??= bodyViews(m);
    const viewOf = (/** @type {string} */ name) => ({ name, content: views[name]?.() });
    const select = (/** @type {string} */ name) => {
      shown = viewOf(name);
      page.draw();
    };
    shown ??= viewOf(views.json ? 'json' : m.bodyBase64 ? 'hex' : 'text');
    return card('Body', [
      m.size > 0 ? shown.content : empty('The body is empty'),
      length < m.size && h('p.remark', `This is the first ${format.bytes(length)}. Download the body for the rest.`),
    ], [
      muted(format.bytes(m.size)),
      tabs('Show as', [['text', 'Text'], ['json', 'JSON', !views.json], ['hex', 'Hex']], shown.name, select),
      h('a.button.small', { href: apiURL('message/body', query), download: true }, 'Download'),
    ]);
  };

  /** @param {api.MessageView} m */
  const show = m => h('div.columns',
    h('div.column', showBody(m), card('Path', loaded(path, data => timeline(data, page.partial)), partialMark(page))),
    h('div.column',
      m.deadLetter && card('Failure', facts([
        ['Cause', causeOf(m.deadLetter)],
        ['Attempts', format.number(m.deadLetter.attempts)],
        ['Failed', m.deadLetter.failedAt && format.dateTime(m.deadLetter.failedAt)],
        [format.sentence(m.deadLetter.state), m.deadLetter.markedAt && format.dateTime(m.deadLetter.markedAt)],
      ])),
      card('Details', details(m, topic)),
      m.properties && card('Properties', facts(Object.entries(m.properties).map(([name, value]) => [exact(name), code(exact(value))])))));

  /** @param {import('./letter_dialogs.js').Verb} verb @param {Props} [props] */
  const button = (verb, props) => {
    const state = stored.data?.deadLetter?.state;
    return deadFor && state && action(page, verb.name, () => changeChosen(page, verb, deadFor, [{ queue, offset: Number(offset), state }]), props);
  };
  return () => [
    heading(page, deadFor ? 'Dead letter' : 'Message', {
      crumbs: deadFor ? [link('Dead letters', ['dead-letters']), link(deadFor, ['dead-letters', deadFor])]
        : [link('Messages', ['messages']), link(topic, ['messages'], { topic })],
      badges: [stored.data?.deadLetter && stateBadge(stored.data.deadLetter), stored.data?.dueAt && dueBadge(stored.data.dueAt)],
      actions: [stored.data?.deadLetter?.state === 'open' && button(discard), button(redrive, { class: 'primary' })],
    }),
    loaded(stored, show),
  ];
};

/** @param {api.MessageView} m @param {string} keptIn */
function details(m, keptIn) {
  const { broker, id } = parseQueue(m.queue ?? '');
  return facts([
    ['Id', code(m.id)],
    ['Topic', topicLink(m.firstTopic)],
    ['Tag', m.tag && badge(exact(m.tag))],
    ['Keys', m.keys && joined(m.keys.map(key => link(exact(key), ['messages'], { topic: m.firstTopic, by: 'key', term: key })))],
    ['Sharding key', m.shardingKey && exact(m.shardingKey)],
    ['Priority', m.priority],
    ['Kept in', keptIn !== m.firstTopic && topicLink(keptIn)],
    ['Queue', `${broker} / ${id}, ${m.dueAt ? 'once it is due' : `offset ${m.offset}`}`],
    ['Stored', m.storedAt && format.dateTime(m.storedAt)],
    ['Due', m.dueAt && format.dateTime(m.dueAt)],
    ['Sent from', m.bornHost],
    ['Offset id', m.offsetId && code(m.offsetId)],
  ]);
}
