// Describes elements, and updates the document to match in place, so that a refresh keeps focus, selection and scroll.
// Strings only ever become text nodes and attribute values: nothing here parses HTML.

const svgTags = new Set(['svg', 'path']);
const drawn = new WeakMap(); // of a node to its description

// h('td.number.muted', { title }, child, ...) describes an element. The properties may be left out.
// Children that are null, undefined or false hold their place and show nothing. A different key makes a new element.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return new Description(tag, props, children);
}

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

export function render(parent, content) {
  const children = [content].flat(Infinity);
  const nodes = [...parent.childNodes];
  children.forEach((child, i) => {
    const node = child instanceof Description ? element(nodes[i], child) : text(nodes[i], child);
    if (!nodes[i]) parent.append(node);
    else if (node !== nodes[i]) nodes[i].replaceWith(node);
  });
  for (const node of nodes.slice(children.length)) node.remove();
}

function text(node, value) {
  const data = value === false ? '' : String(value ?? '');
  if (!(node instanceof Text)) return new Text(data);
  if (node.data !== data) node.data = data;
  return node;
}

function element(node, next) {
  let last = node && drawn.get(node);
  if (last === next) return node;
  if (last?.tag !== next.tag || last.props.key !== next.props.key) {
    node = svgTags.has(next.tag) ? document.createElementNS('http://www.w3.org/2000/svg', next.tag) : document.createElement(next.tag);
    last = { props: {} };
  }
  for (const name of Object.keys({ ...last.props, ...next.props })) {
    if (last.props[name] !== next.props[name]) set(node, name, next.props[name]);
  }
  render(node, next.children);
  drawn.set(node, next);
  return node;
}

function set(node, name, value) {
  if (name === 'key') return;
  if (name.startsWith('on') || name === 'checked') node[name] = value;
  else if (name.startsWith('--')) node.style.setProperty(name, value);
  else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? '' : value);
}
