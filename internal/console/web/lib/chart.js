// A live line chart of samples { at, value }. The pointer or the arrow keys pick one to read.
import { h } from './dom.js';
import { clock, compact, none } from './format.js';

const longestGap = 30e3; // a longer one is time in which nobody looked
const spans = [60e3, 120e3, 300e3];

// chart returns the function that draws samples. A series is { name, of(value), class }.
export function chart(page, title, series, { show, axis = compact, top: fixedTop }) {
  let pickedAt = null;
  const pick = at => {
    pickedAt = at;
    page.draw();
  };
  return samples => {
    samples ??= [];
    const last = samples.at(-1);
    const span = spans.find(span => !last || last.at - samples[0].at <= span) ?? spans.at(-1);
    const top = fixedTop ?? roundUp(Math.max(...samples.flatMap(s => series.map(line => line.of(s.value)))));
    const x = sample => 100 - (last.at - sample.at) / span * 100;
    const y = (line, sample) => 100 - line.of(sample.value) / top * 100;
    const picked = samples.find(s => s.at === pickedAt), shown = picked ?? last;

    const onpointermove = event => {
      const box = event.currentTarget.getBoundingClientRect();
      const distance = sample => Math.abs(x(sample) - (event.clientX - box.left) / box.width * 100);
      if (last) pick(samples.reduce((a, b) => distance(b) < distance(a) ? b : a).at);
    };
    const onkeydown = event => {
      const next = samples[samples.indexOf(shown) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
      if (next) pick(next.at);
    };
    const drawLine = line => runs(samples).map(run => {
      const points = run.map(s => `${x(s).toFixed(2)},${y(line, s).toFixed(2)}`).join('L');
      return [
        h('path.area', { class: line.class, d: `M${x(run[0])},100L${points}V100Z` }),
        h('path.line', { class: line.class, d: `M${points}h0` }),
      ];
    });
    return h('section.card.chart',
      h('header', h('h2', title), h('span.muted', picked && clock(picked.at))),
      h('dl', series.map(line => h('div', { class: line.class }, h('dd', shown ? show(line.of(shown.value)) : none), h('dt', line.name)))),
      h('div.frame',
        h('div.y', [top, top / 2, 0].map(value => h('span', axis(value)))),
        h('div.plot', {
          tabindex: 0, role: 'img', 'aria-label': `${title} over time`, onpointermove, onkeydown,
          onpointerleave: () => pick(null), onblur: () => setTimeout(pick, 0, null),
        },
          h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
            h('path.grid', { d: 'M0,0H100M0,50H100M0,100H100' }), series.map(drawLine), picked && h('path.cursor', { d: `M${x(picked)},0V100` })),
          shown && series.map(line => h('i', { class: line.class, '--x': `${x(shown)}%`, '--y': `${y(line, shown)}%` }))),
        h('div.x', h('span', `${span / 60e3} min ago`), h('span', 'now'))));
  };
}

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10, 20].map(step => step * magnitude).find(top => top >= value * 1.05);
}

function runs(samples) {
  const found = [];
  samples.forEach((sample, i) => {
    if (i === 0 || sample.at - samples[i - 1].at > longestGap) found.push([]);
    found.at(-1).push(sample);
  });
  return found;
}
