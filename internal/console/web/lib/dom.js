// Describes elements, and updates the document to match in place, so that a refresh keeps focus, selection and scroll.
// Strings only ever become text nodes and attribute values: nothing here parses HTML.

const svgTags = new Set(['svg', 'path']);
/** @type {WeakMap<Node, Description>} */
const drawn = new WeakMap();

/**
 * h('td.number.muted', { title }, child, ...) describes an element. The properties may be left out.
 * Children that are null, undefined or false hold their place and show nothing. A different key makes a new element.
 * @param {string} selector @param {Props | Content} [first] @param {...Content} children
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split('.');
  const props = isProps(first) ? { ...first } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return new Description(tag, props, isProps(first) ? children : [first, ...children]);
}

/** @param {Props | Content} value @returns {value is Props} */
const isProps = value => value?.constructor === Object;

export class Description {
  /** @param {string} tag @param {Props} props @param {Content[]} children */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/** @param {Content} content @returns {Exclude<Content, unknown[]>[]} */
const flatten = content => Array.isArray(content) ? content.flatMap(flatten) : [content];

/** @param {Element} parent @param {Content} content */
export function render(parent, content) {
  const children = flatten(content), nodes = [...parent.childNodes];
  children.forEach((child, i) => {
    const node = child instanceof Description ? element(nodes[i], child) : text(nodes[i], child);
    if (!nodes[i]) parent.append(node);
    else if (node !== nodes[i]) nodes[i].replaceWith(node);
  });
  for (const node of nodes.slice(children.length)) node.remove();
}

/** @param {Node | undefined} node @param {string | number | false | null | undefined} value */
function text(node, value) {
  const data = value === false ? '' : String(value ?? '');
  if (!(node instanceof Text)) return new Text(data);
  if (node.data !== data) node.data = data;
  return node;
}

/** @param {Node | undefined} old @param {Description} next */
function element(old, next) {
  const last = old && drawn.get(old);
  const reused = (old instanceof HTMLElement || old instanceof SVGElement) && last?.tag === next.tag && last.props.key === next.props.key;
  if (reused && last === next) return old;
  const node = reused ? old : svgTags.has(next.tag) ? document.createElementNS('http://www.w3.org/2000/svg', next.tag) : document.createElement(next.tag);
  const before = reused ? last.props : {};
  for (const name of Object.keys({ ...before, ...next.props })) {
    if (before[name] !== next.props[name]) set(node, name, next.props[name]);
  }
  render(node, next.children);
  drawn.set(node, next);
  return node;
}

/** @param {HTMLElement | SVGElement} node @param {string} name @param {Props[string]} value */
function set(node, name, value) {
  if (name === 'key') return;
  if (name.startsWith('on') || name === 'checked') Reflect.set(node, name, value);
  else if (name.startsWith('--')) node.style.setProperty(name, String(value));
  else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? '' : String(value));
}

/** Returns an element of index.html. @param {string} id */
export const byID = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {HTMLFormElement} form @returns {Fields} */
export const fieldsOf = form => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/** Makes the onsubmit of a form that stays on its page. @param {(fields: Fields) => void} take */
export const submitted = take => (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
  event.preventDefault();
  take(fieldsOf(event.target));
};
