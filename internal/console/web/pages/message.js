import { apiURL } from '../lib/api.js';
import { bodyViews } from '../lib/body.js';
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { link, parseQueue, topicLink } from '../lib/links.js';
import { action, badge, card, code, empty, facts, heading, joined, loaded, muted, tabs } from '../lib/ui.js';
import { redrive } from './dead_letters.js';
import { timeline } from './timeline.js';

export function message(page, queue, offset) {
  const stored = page.watch('message', { queue, offset }), path = page.watch('message/path', { queue, offset }, 4);
  const { topic, broker, id } = parseQueue(queue);
  const deadFor = topic.match(/^%DLQ%(.+)/)?.[1];
  let views, chosen, body;

  const choose = name => {
    [chosen, body] = [name, views[name]()];
  };
  const showBody = m => {
    if (!views) {
      views = bodyViews(m);
      choose(views.json ? 'json' : m.bodyBase64 ? 'hex' : 'text');
    }
    const select = name => {
      choose(name);
      page.draw();
    };
    return card('Body', [
      m.size > 0 ? body : empty('The body is empty'),
      views.length < m.size && h('p.remark', `This is the first ${format.bytes(views.length)}. Download the body for the rest.`),
    ], [
      muted(format.bytes(m.size)),
      tabs('Show as', [['text', 'Text'], ['json', 'JSON', !views.json], ['hex', 'Hex']], chosen, select),
      h('a.button.small', { href: apiURL('message/body', { queue, offset }), download: true }, 'Download'),
    ]);
  };

  const show = m => h('div.columns',
    h('div.column', showBody(m), card('Path', loaded(path, timeline))),
    h('div.column',
      card('Details', facts([
        ['Id', code(m.id)],
        ['Topic', topicLink(m.firstTopic)],
        ['Tag', m.tag && badge(m.tag)],
        ['Keys', m.keys && joined(m.keys.map(key => link(key, ['messages'], { topic: m.firstTopic, by: 'key', term: key })))],
        ['Sharding key', m.shardingKey],
        ['Priority', m.priority],
        ['Kept in', topic !== m.firstTopic && topicLink(topic)],
        ['Queue', `${broker} / ${id}, offset ${m.offset}`],
        ['Stored', m.storedAt && format.dateTime(m.storedAt)],
        ['Sent from', m.bornHost],
        ['Offset id', m.offsetId && code(m.offsetId)],
      ])),
      m.properties && card('Properties', facts(Object.entries(m.properties).map(([name, value]) => [name, code(value)])))));

  return () => [
    heading(page, deadFor ? 'Dead letter' : 'Message', {
      crumbs: deadFor ? [link('Dead letters', ['dead-letters']), link(deadFor, ['dead-letters', deadFor])]
        : [link('Messages', ['messages']), link(topic, ['messages'], { topic })],
      actions: deadFor && stored.data && action(page, 'Redrive', () => redrive(deadFor, [stored.data]), { class: 'primary' }),
    }),
    loaded(stored, show),
  ];
}
