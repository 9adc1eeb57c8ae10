import { apiURL } from '../lib/api.js';
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { link, topicLink } from '../lib/links.js';
import { figure, nameFilter, table } from '../lib/table.js';
import { action, badge, card, code, empty, heading, loaded, muted, someOf } from '../lib/ui.js';
import { createTopic } from './topic_dialogs.js';

/** @type {PageMaker} */
export const topics = page => {
  const list = page.watch('topics', {}, 5), usage = page.watch('topics/usage', {}, 5);
  const topicTable = table(page, { sortBy: 'Topic' });
  const create = () => createTopic(page);

  return () => {
    const filter = nameFilter(page, 'topic');
    const sizes = new Map(usage.data?.map(u => [u.topic, u]));
    return [
      heading(page, 'Topics', {
        badges: list.data && badge(format.number(filter.apply(list.data).length)),
        actions: [
          list.data && !page.old && !page.partial && h('a.button', { href: apiURL('layout'), download: true, title: 'The topics and groups as a file for rmq apply' }, 'Export'),
          action(page, 'Create topic', create, { class: 'primary' }),
        ],
      }),
      card(null, [filter.controls, loaded(list, all => topicTable(filter.apply(all), [
        { title: 'Topic', sort: t => t.name, cell: t => h('span.row', topicLink(t.name), topicBadges(t)) },
        { title: 'Brokers', cell: t => someOf(Object.keys(t.brokers), 3, muted) },
        figure('Queues', t => format.sum(Object.values(t.brokers), c => c.writeQueues)),
        sizes.size > 0 && figure('Messages', t => sizes.get(t.name)?.messages ?? 0),
        sizes.size > 0 && figure('Disk use', t => sizes.get(t.name)?.bytes ?? 0, format.bytes),
        { title: '', numeric: true, cell: t => link('Browse', ['messages'], { topic: t.name }) },
      ], filter.noMatch || empty('No topics yet', ['Create one, or send a message: ', code('rmq send orders hello')])))]),
    ];
  };
};

/** @param {api.Topic} topic */
export function topicBadges(topic) {
  const configs = Object.values(topic.brokers);
  const type = configs[0]?.attributes?.['message.type'];
  return [
    topic.system && badge('System'),
    type && type !== 'NORMAL' && badge(type),
    configs.some(c => c.readQueues > c.writeQueues) && badge('Shrinking'),
    configs.some(c => c.denyWrites) && badge('Writes denied', 'warning'),
    configs.some(c => c.denyReads) && badge('Reads denied', 'warning'),
  ];
}
