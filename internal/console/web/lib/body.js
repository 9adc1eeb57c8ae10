// A message's body as text, JSON or hex.
import { h } from './dom.js';

const maxHexBytes = 16 << 10;
const maxIndent = 32;
const maxColouredTokens = 20000;

/**
 * Returns a body's length and, by name, the functions that draw it. One that does not suit it is missing.
 * @param {api.MessageView} message @returns {{length: number, views: Record<string, (() => Content) | undefined>}}
 */
export function bodyViews({ body = '', bodyBase64 }) {
  const bytes = bodyBase64 ? Uint8Array.from(atob(bodyBase64), c => c.charCodeAt(0)) : new TextEncoder().encode(body);
  return {
    length: bytes.length,
    views: {
      json: isJSON(body) ? () => h('pre.body', indent(body)) : undefined,
      text: () => h('pre.body', bodyBase64 ? new TextDecoder().decode(bytes) : body),
      hex: () => h('pre.body.hex', hexDump(bytes)),
    },
  };
}

/** @param {string} text */
function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Works on the text, because parsing would round large numbers, reorder keys and drop repeated ones. @param {string} json */
function indent(json) {
  const tokens = json.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, maxIndent))}`;
  const coloured = tokens.length <= maxColouredTokens;
  const parts = tokens.map((token, i) => {
    switch (token) {
      case '{': case '[':
        depth++;
        return token + newLine();
      case '}': case ']':
        depth--;
        return newLine() + token;
      case ',':
        return token + newLine();
      case ':':
        return ': ';
    }
    return coloured ? h('span', { class: tokens[i + 1] === ':' ? 'key' : token[0] === '"' ? 'string' : 'literal' }, token) : token;
  });
  return coloured ? parts : parts.join('');
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  /** @param {number} n @param {number} width */
  const hex = (n, width) => n.toString(16).padStart(width, '0');
  const lines = [];
  for (let at = 0; at < Math.min(bytes.length, maxHexBytes); at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const printable = row.map(b => b >= 32 && b < 127 ? String.fromCharCode(b) : '·').join('');
    lines.push(`${hex(at, 6)}  ${row.map(b => hex(b, 2)).join(' ').padEnd(47)}  ${printable}`);
  }
  if (bytes.length > maxHexBytes) lines.push(`The hex view ends at ${maxHexBytes >> 10} KiB. Download the body for the rest.`);
  return lines.join('\n');
}
