// A modal form. The browser keeps the focus inside it, and closes it on Escape.
import { errorOf } from './api.js';
import { fieldsOf, h, render, submitted } from './dom.js';
import { sentence } from './format.js';
import { notice } from './ui.js';

/**
 * Shows content, and calls submit with the fields by name. The dialog stays until that has succeeded, so its outcome is never hidden.
 * @param {object} form
 * @param {string} form.title
 * @param {() => Content} form.content
 * @param {() => string} form.label names the button that makes the change
 * @param {(fields: Fields) => Promise<void>} form.submit
 * @param {boolean} [form.dangerous] keeps Enter in a field from pressing that button
 * @param {() => boolean} [form.ready] keeps that button off while it is false
 * @param {(fields: Fields) => void} [form.preview] is what Enter does instead, and adds a button
 * @param {() => void} [form.stop] ends a submit that works in steps, and adds a button meanwhile
 * @param {(control: HTMLInputElement) => void} [form.edited]
 * @param {() => void} [form.closed]
 * @returns {() => void} the function that draws it again
 */
export function ask({ title, content, label, submit, dangerous, ready = () => true, preview, stop, edited, closed }) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  let busy = false, error = '';
  const stay = (/** @type {Event} */ event) => event.preventDefault();

  const apply = async () => {
    const form = dialog.querySelector('form');
    if (busy || !ready() || !form?.reportValidity()) return;
    const fields = fieldsOf(form), focused = document.activeElement;
    [busy, error] = [true, ''];
    addEventListener('beforeunload', stay);
    draw();
    await submit(fields).catch(thrown => error = errorOf(thrown).message || 'It failed.');
    removeEventListener('beforeunload', stay);
    busy = false;
    if (!error) return dialog.close();
    draw();
    if (focused instanceof HTMLElement) focused.focus(); // a field loses it while it is disabled
  };
  const onsubmit = submitted(fields => {
    if (!dangerous) return void apply();
    if (busy) return;
    error = '';
    preview?.(fields);
  });
  const oninput = (/** @type {Event & {target: HTMLInputElement}} */ event) => {
    edited?.(event.target);
    draw();
  };
  const draw = () => render(dialog, h('form', { onsubmit, oninput },
    h('h2', title),
    h('fieldset.fields', { disabled: busy }, content()),
    error && notice('bad', '', sentence(error)),
    h('footer',
      busy && stop ? h('button', { type: 'button', onclick: stop }, 'Stop')
        : h('button', { type: 'button', disabled: busy, onclick: () => dialog.close() }, error ? 'Close' : 'Cancel'),
      preview && h('button', { disabled: busy }, 'Preview'),
      h('button', { class: dangerous ? 'danger' : 'primary', type: dangerous && 'button', onclick: dangerous && apply, disabled: !busy && !ready(), 'aria-disabled': String(busy) },
        busy ? 'Working…' : label()))));
  dialog.ariaLabel = title;
  dialog.oncancel = event => busy && stay(event);
  dialog.onclose = () => { // a second Escape cannot be prevented
    if (busy) return dialog.showModal();
    dialog.remove();
    closed?.();
  };
  draw();
  dialog.showModal();
  return draw;
}
