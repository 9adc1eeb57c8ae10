import { get, post } from '../lib/api.js';
import { ask } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { goTo } from '../lib/links.js';
import { field, toast } from '../lib/ui.js';

/** @param {number} value @param {string} [hint] */
const queuesField = (value, hint) => field('Queues per broker', h('input', { name: 'queues', type: 'number', min: 1, max: 1024, required: true, value }), hint);

/** @param {Page} page */
export function createTopic(page) {
  /** @type {string[]} */
  let clusters = [];
  const redraw = ask({
    title: 'Create a topic',
    content: () => [
      field('Name', h('input', { name: 'topic', required: true, maxlength: 127, autocomplete: 'off', spellcheck: 'false' }), 'Letters, digits, - and _'),
      queuesField(8, 'A push group can use at most one member per queue.'),
      clusters.length > 1 && field('Cluster', h('select', { name: 'cluster' }, clusters.map(name => h('option', name)))),
    ],
    label: () => 'Create',
    async submit({ topic, queues, cluster = '' }) {
      await post('topic/create', { topic: topic.trim(), queues: Number(queues), cluster });
      toast(`Created ${topic}.`);
      if (!page.closed) goTo(['topics', topic.trim()]);
    },
  });
  get('brokers').then(({ data }) => {
    clusters = [...new Set(data.brokers?.map(b => b.broker.cluster))];
    redraw();
  }, () => {}); // submitting reports the same failure
}

/** @param {Page} page @param {api.Topic} topic */
export function resizeTopic(page, topic, dropRead = false) {
  ask({
    title: `Resize ${topic.name}`,
    content: () => [
      queuesField(Object.values(topic.brokers)[0]?.writeQueues),
      h('p.muted', 'Sharding keys will hash to other queues, so order per key is not kept across the change. '
        + 'Shrinking stops writes to the other queues at once, and keeps them readable while they hold anything.'),
      h('label.check', h('input', { type: 'checkbox', name: 'dropRead', checked: dropRead }), 'Drop queues that every group has read'),
      h('p.muted', 'Their messages are then out of reach for broadcast members, new groups and resets.'),
    ],
    dangerous: true,
    label: () => 'Resize',
    async submit({ queues, dropRead }) {
      const { data: kept } = await post('topic/resize', { topic: topic.name, queues: Number(queues), dropRead: Boolean(dropRead) })
        .finally(() => page.reload());
      toast(kept.length ? `Resized, with ${count(kept.length, 'queue')} kept readable. This page says when they have drained.` : `Resized ${topic.name}.`);
    },
  });
}

/** @param {string} topic */
export function sendMessage(topic) {
  ask({
    title: `Send a test message to ${topic}`,
    content: () => [
      field('Body', h('textarea', { name: 'body', rows: 6, required: true, spellcheck: 'false' }), 'The topic’s consumers receive it like any other.'),
      h('div.pair', field('Tag', h('input', { name: 'tag' })), field('Keys', h('input', { name: 'keys', placeholder: 'separated by spaces' }))),
      field('Properties', h('textarea', { name: 'properties', rows: 2, placeholder: 'name=value, one per line', spellcheck: 'false' })),
    ],
    label: () => 'Send',
    async submit({ body, tag, keys, properties }) {
      const { data } = await post('topic/send', { topic, body, tag, keys: keys.match(/\S+/g), properties: parseProperties(properties) });
      toast('Sent.');
      goTo(['messages', data.queue, data.offset]);
    },
  });
}

/** @param {string} text */
function parseProperties(text) {
  return Object.fromEntries(text.split('\n').filter(line => line.trim()).map(line => {
    const at = line.indexOf('=');
    if (at < 1) throw new Error(`The property “${line}” is not name=value.`);
    return [line.slice(0, at).trim(), line.slice(at + 1)];
  }));
}
