// Redriving and discarding dead letters.
import { post } from '../lib/api.js';
import { ask } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count, dateTime, number } from '../lib/format.js';
import { facts, field, notice, toast } from '../lib/ui.js';

/** @typedef {{name: string, did: string, path: 'dead-letters/redrive' | 'dead-letters/discard', effect(group: string): Content}} Verb */

/** @type {Verb} */
export const redrive = {
  name: 'Redrive', did: 'Redrove', path: 'dead-letters/redrive',
  effect: group => ['Only ', h('b', group), ' gets them again, with their ids, keys and properties. One that fails again becomes a new open letter.'],
};

/** @type {Verb} */
export const discard = {
  name: 'Discard', did: 'Discarded', path: 'dead-letters/discard',
  effect: () => 'They no longer count as open. Until the brokers’ retention removes them, they stay listed as discarded and can still be redriven.',
};

/**
 * @param {Page} page @param {Verb} verb @param {string} group
 * @param {{queue: string, offset: number, state: string}[]} letters @param {() => void} [done]
 */
export function changeChosen(page, verb, group, letters, done) {
  const settled = letters.filter(letter => letter.state !== 'open').length;
  let again = false;
  const taken = () => again ? letters.length : letters.length - settled;
  ask({
    title: `${verb.name} ${count(letters.length, 'dead letter')}`,
    content: () => [
      h('p', verb.effect(group)),
      settled > 0 && h('label.check', h('input', { type: 'checkbox', name: 'again' }), `Again: also the ${number(settled)} already redriven or discarded`),
    ],
    dangerous: true,
    edited: control => again = control.checked,
    ready: () => taken() > 0,
    label: () => `${verb.name} ${number(taken())}`,
    async submit() {
      const places = letters.map(({ queue, offset }) => ({ queue, offset }));
      const { data } = await post(verb.path, { group, letters: places, again }).finally(() => page.reload());
      const left = taken() - data.done;
      toast(`${verb.did} ${count(data.done, 'dead letter')}.${left > 0 ? ` ${number(left)} had been dealt with meanwhile.` : ''}`);
      done?.();
    },
  });
}

/**
 * Works through the open letters that match, in steps, up to the newest that the visitor has seen counted.
 * @param {Page} page @param {Verb} verb @param {api.LetterSearch} search @param {api.LetterCount} held
 */
export function changeMatching(page, verb, search, { group, open, newest = '' }) {
  const end = new Date(Date.parse(newest) + 1).toISOString();
  const narrowed = Object.values(search).some(Boolean);
  let done = 0, stopped = false;
  const redraw = ask({
    title: narrowed ? `${verb.name} the open dead letters that match` : `${verb.name} ${count(open, 'open dead letter')}`,
    content: () => [
      h('p', verb.effect(group)),
      narrowed && h('div.card', facts([
        ['Among', `${number(open)} open`], ['Cause contains', search.cause], ['Topic', search.topic], ['From', search.from], ['Until', search.to || dateTime(end)],
      ])),
      verb === redrive && field('Letters per second', h('input', { name: 'rate', type: 'number', min: 1, value: 100 }), 'Leave it empty for no limit.'),
      done > 0 && notice('good', `${verb.did} ${number(done)} so far.`, stopped && 'Stopping…'),
    ],
    dangerous: true,
    label: () => `${verb.name} all`,
    stop() {
      stopped = true;
      redraw();
    },
    async submit({ rate }) {
      stopped = false;
      /** @type {api.LetterSearch | undefined} */
      let rest = { ...search, to: search.to || end };
      while (rest && !stopped) {
        /** @type {Answer<api.LetterOutcome>} */
        const { data } = await post(verb.path, { group, search: rest, rate: Number(rate ?? 0) }).finally(() => page.reload());
        [done, rest] = [done + data.done, data.rest];
        redraw();
      }
      toast(`${verb.did} ${count(done, 'dead letter')}.${rest ? ' The rest are still open.' : ''}`);
    },
  });
}
