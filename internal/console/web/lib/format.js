// Numbers and times as people read them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 2 });

export const none = '–';
export const number = n => whole.format(n);
export const compact = n => short.format(n);
export const rate = n => (n < 100 ? tenths : whole).format(n);
export const percent = share => `${whole.format(share * 100)}%`;
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1);
export const release = version => version.replace(/^V(?=\d)/, '').replaceAll('_', '.');

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${rate(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(millis) {
  const [unit, size] = [['d', 864e5], ['h', 36e5], ['min', 6e4], ['s', 1e3]].find(([, size]) => millis >= size) ?? ['ms', 1];
  return `${(millis < 10 * size ? tenths : whole).format(millis / size)} ${unit}`;
}

export const nanos = n => duration(n / 1e6);

export function ago(time) {
  const millis = Date.now() - new Date(time);
  return millis < 2000 ? 'just now' : `${duration(Math.round(millis / 1000) * 1000)} ago`;
}

// dateTime is "2026-01-31 14:05:09.123" in the browser's zone.
export function dateTime(time) {
  const at = new Date(time);
  return new Date(at - at.getTimezoneOffset() * 6e4).toISOString().replace('T', ' ').slice(0, -1);
}

export const clock = time => dateTime(time).slice(11, 19);
