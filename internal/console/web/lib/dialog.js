// A modal form. The browser keeps the focus inside it, and closes it on Escape.
import { h, render } from './dom.js';
import { sentence } from './format.js';
import { notice } from './ui.js';

// ask shows content(), and calls submit with the fields by name. The dialog stays open if that throws or returns false.
// label() names the button, and edited() hears of each change to a field. It returns the function that draws it again.
export function ask({ title, content, label, submit, edited }) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  let busy = false, error = null;
  const onsubmit = async event => {
    event.preventDefault();
    if (busy) return;
    [busy, error] = [true, null];
    draw();
    try {
      if (await submit(Object.fromEntries(new FormData(event.target))) !== false) dialog.close();
    } catch (thrown) {
      error = thrown;
    }
    busy = false;
    draw();
  };
  const oninput = event => {
    edited?.(event.target);
    draw();
  };
  const draw = () => render(dialog, h('form', { onsubmit, oninput },
    h('h2', title),
    h('div.fields', content()),
    error && notice('bad', '', sentence(error.message)),
    h('footer',
      h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'),
      h('button.primary', { 'aria-disabled': String(busy) }, busy ? 'Working…' : label()))));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  draw();
  dialog.showModal();
  return draw;
}
