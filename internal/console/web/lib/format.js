// Numbers and times as people read them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 2 });

export const none = '–';
/** @param {number} n */
export const number = n => whole.format(n);
/** @param {number} n */
export const compact = n => short.format(n);
/** @param {number} n */
export const rate = n => (n < 100 ? tenths : whole).format(n);
/** @param {number} share */
export const percent = share => `${whole.format(share * 100)}%`;
/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
/** @template T @param {T[]} items @param {(item: T) => number} of */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
/** @param {string} text */
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1);
/** Turns "timed-out" into "Timed out". @param {string} name */
export const words = name => sentence(name.replaceAll('-', ' '));
/** @param {string} version */
export const release = version => version.replace(/^V(?=\d)/, '').replaceAll('_', '.');

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${rate(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} millis */
export function duration(millis) {
  const [unit, size] = Object.entries({ d: 864e5, h: 36e5, min: 6e4, s: 1e3 }).find(([, size]) => millis >= size) ?? ['ms', 1];
  return `${(millis < 10 * size ? tenths : whole).format(millis / size)} ${unit}`;
}

/** @param {number} n */
export const nanos = n => duration(n / 1e6);

/** @param {string | number} time */
export function ago(time) {
  const millis = Date.now() - new Date(time).getTime();
  return millis < 2000 ? 'just now' : `${duration(Math.round(millis / 1000) * 1000)} ago`;
}

/** Gives "2026-01-31 14:05:09.123" in the browser's zone. @param {string | number} time */
export function dateTime(time) {
  const at = new Date(time);
  return new Date(at.getTime() - at.getTimezoneOffset() * 6e4).toISOString().replace('T', ' ').slice(0, -1);
}

/** @param {string | number} time */
export const clock = time => dateTime(time).slice(11, 19);

/** @param {string | number} time */
export const moment = time => `${dateTime(time).slice(0, 19)} (${ago(time)})`;

/**
 * Adds the browser's zone to a typed time that has none, such as one that dateTime gave, since the server's zone may differ.
 * Any other text is left for the server to read or refuse.
 * @param {string} typed
 */
export function withZone(typed) {
  const local = typed.trim().replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$/, '$1-$2-$3 $4:$5:$6');
  if (!/^\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?$/.test(local)) return typed;
  const at = Date.parse(local.replace(' ', 'T'));
  return at && dateTime(at).startsWith(local.slice(0, 10)) ? new Date(at).toISOString() : typed; // the browser takes February 30 for March 2
}

/** Undoes withZone, for a field. @param {string | null | undefined} text */
export const asTyped = text => text && /^\d{4}-.*Z$/.test(text) && Date.parse(text) ? dateTime(text) : text;
