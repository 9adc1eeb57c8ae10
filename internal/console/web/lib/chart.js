// A live line chart. The pointer or the arrow keys pick a sample to read.
import { h } from './dom.js';
import { clock, compact, none } from './format.js';
import { badge } from './ui.js';

/** @template T @typedef {{at: number, value: T, partial?: boolean}} Sample */
/** @template T @typedef {{name: string, class: string, of(value: T): number}} Series */

const longestGap = 30e3; // a longer one is time in which nobody looked
const spans = [60e3, 120e3, 300e3];

/**
 * Returns the function that draws samples. Those that lack a broker are dashed, and not joined to whole ones.
 * @template T
 * @param {Page} page @param {string} title @param {Series<T>[]} series
 * @param {{show(n: number): string, axis?: (n: number) => string, top?: number}} scale
 */
export function chart(page, title, series, { show, axis = compact, top: fixedTop }) {
  let pickedAt = 0;
  const pick = (/** @type {number} */ at) => {
    pickedAt = at;
    page.draw();
  };
  return (/** @type {Sample<T>[] | null | undefined} */ history) => {
    const samples = history ?? [], end = samples.at(-1)?.at ?? 0;
    const span = spans.find(span => !end || end - samples[0].at <= span) ?? Math.max(...spans);
    const top = fixedTop ?? roundUp(Math.max(...samples.flatMap(s => series.map(line => line.of(s.value)))));
    /** @param {Sample<T>} sample */
    const x = sample => 100 - (end - sample.at) / span * 100;
    /** @param {Series<T>} line @param {Sample<T>} sample */
    const y = (line, sample) => 100 - line.of(sample.value) / top * 100;
    const picked = samples.find(s => s.at === pickedAt), shown = picked ?? samples.at(-1);

    const onpointermove = (/** @type {PointerEvent & {currentTarget: Element}} */ event) => {
      const box = event.currentTarget.getBoundingClientRect();
      const distance = (/** @type {Sample<T>} */ sample) => Math.abs(x(sample) - (event.clientX - box.left) / box.width * 100);
      if (end) pick(samples.reduce((a, b) => distance(b) < distance(a) ? b : a).at);
    };
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key], next = step && shown && samples[samples.indexOf(shown) + step];
      if (next) pick(next.at);
    };
    const drawLine = (/** @type {Series<T>} */ line) => runs(samples).map(run => {
      const points = run.map(s => `${x(s).toFixed(2)},${y(line, s).toFixed(2)}`).join('L');
      return [
        !run[0].partial && h('path.area', { class: line.class, d: `M${x(run[0])},100L${points}V100Z` }),
        h('path.line', { class: line.class, 'stroke-dasharray': run[0].partial && '2 5', d: `M${points}h0` }),
      ];
    });
    return h('section.card.chart',
      h('header', h('div.row', h('h2', title), shown?.partial && badge('Partial', 'warning')), h('span.muted', picked && clock(picked.at))),
      h('dl', series.map(line => h('div', { class: line.class }, h('dd', shown ? show(line.of(shown.value)) : none), h('dt', line.name)))),
      h('div.frame',
        h('div.y', [top, top / 2, 0].map(value => h('span', axis(value)))),
        h('div.plot', {
          tabindex: 0, role: 'img', 'aria-label': `${title} over time`, onpointermove, onkeydown,
          onpointerleave: () => pick(0), onblur: () => setTimeout(pick, 0, 0),
        },
          h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
            h('path.grid', { d: 'M0,0H100M0,50H100M0,100H100' }), series.map(drawLine), picked && h('path.cursor', { d: `M${x(picked)},0V100` })),
          shown && series.map(line => h('i', { class: line.class, '--x': `${x(shown)}%`, '--y': `${y(line, shown)}%` }))),
        h('div.x', h('span', page.old && end ? clock(end - span) : `${span / 60e3} min ago`), h('span', page.old && end ? clock(end) : 'now'))));
  };
}

/** @param {number} value */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10].map(step => step * magnitude).find(top => top >= value * 1.05) ?? 20 * magnitude;
}

/** @template T @param {Sample<T>[]} samples */
function runs(samples) {
  /** @type {Sample<T>[][]} */
  const found = [];
  samples.forEach((sample, i) => {
    if (i === 0 || sample.at - samples[i - 1].at > longestGap || sample.partial !== samples[i - 1].partial) found.push([]);
    found.at(-1)?.push(sample);
  });
  return found;
}
