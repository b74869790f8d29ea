import { h } from '../dom.js';

/**
 * @param {string} problem
 * @param {(token: string) => void} start
 */
export function signIn(problem, start) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const token = /** @type {HTMLInputElement} */ (document.getElementById('token')).value.trim();
    if (token) start(token);
  };
  // The field has no name, so that no way of sending the form puts the token into a URL.
  const input = {
    id: 'token',
    type: 'password',
    required: true,
    autofocus: true,
    autocomplete: 'off',
  };
  return h(
    'main.sign-in',
    { 'data-key': 'sign-in' },
    h(
      'form.panel',
      { onsubmit },
      brand(),
      h(
        'div.field',
        {},
        h('label', { for: 'token' }, 'Token'),
        h('input', { ...input, 'aria-describedby': 'token-note' }),
        h(
          'small',
          { id: 'token-note' },
          'The one in ',
          h('code', {}, 'admin.token'),
          " in the node's data directory, or one made with ",
          h('code', {}, 'nitro token create'),
          '. Only this tab keeps it.',
        ),
      ),
      h('p.problem', { role: 'alert' }, problem),
      h('button.primary', { type: 'submit' }, 'Sign in'),
    ),
  );
}

export function brand() {
  return h(
    'h1',
    {},
    h('img', { src: 'dashboard/icon.svg', alt: '', width: 26, height: 26 }),
    'nitro',
  );
}
