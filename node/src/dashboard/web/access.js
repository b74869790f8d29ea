// Creating and revoking access tokens.

/** @import { Form } from './dialog.js' */
/** @import { Session } from './session.js' */
/** @import { AccessToken, CreatedToken } from './types.js' */

import { change } from './calls.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { echo, required } from './fields.js';
import { copyable } from './views/parts.js';

/** @param {Session} session */
export function createToken(session) {
  /** @param {Form} form */
  const read = (form) => form.value('limit', (text) => session.state.units.read(text));
  ask({
    title: 'Create an access token',
    intro: [
      'Give each program its own, with no more than it needs. nitro token create has more rules.',
    ],
    fields: [
      { name: 'name', label: 'Name' },
      {
        name: 'scopes',
        label: 'It may',
        choices: [
          ['read', 'Look (read)'],
          ['receive', 'Sell (receive)'],
          ['pay', 'Pay (pay)'],
          ['read pay', 'Look and pay (read, pay)'],
          ['admin', 'Do everything (admin)'],
        ],
      },
      {
        name: 'limit',
        label: 'Spending limit',
        hint: 'Like 5usdc. Left empty, it has no limit.',
        echo: (form) => form.text('limit') && echo(session, read(form)),
      },
      {
        name: 'period',
        label: 'The limit renews',
        choices: [
          ['', 'Never'],
          ['Hour', 'Each hour'],
          ['Day', 'Each day'],
          ['Week', 'Each week'],
          ['Month', 'Each month'],
        ],
      },
      { name: 'expiry', label: 'Expires in', hint: 'Like 30d. Left empty, never.' },
    ],
    verb: 'Create',
    async run(form) {
      const name = form.value('name', required);
      const period = form.text('period') || undefined;
      // A period without an amount must not make a token that can spend everything.
      const limits = form.text('limit') || period ? [{ ...read(form), period }] : undefined;
      const scopes = form.text('scopes').split(' ');
      const params = { name, scopes, limits, expiresIn: form.text('expiry') || undefined };
      const order = { what: `Create the token ${name}`, method: 'nitro_createToken', params };
      const { secret } = /** @type {CreatedToken} */ (await change(session, form, order));
      if (!secret)
        throw new Error('it was created, but its secret was lost: revoke it and make another');
      return {
        title: `The secret of ${name}`,
        intro: [
          'Copy it now, since the node keeps only its hash.',
          h('code.secret', {}, secret),
          copyable(secret, 'Copy the secret', 'the secret'),
        ],
        verb: 'Done',
        isFinal: true,
        run: async () => `Created the token ${name}.`,
      };
    },
  });
}

/**
 * @param {Session} session
 * @param {AccessToken} token
 */
export function revokeToken(session, { tokenId, name }) {
  const isOwn = session.state.token?.tokenId === tokenId;
  ask({
    title: `Revoke ${name}?`,
    intro: [
      'Whatever uses it loses access at once. This cannot be undone. ',
      isOwn && 'You are signed in with it.',
    ],
    verb: 'Revoke',
    isDangerous: true,
    async run(form) {
      const [what, params] = [`Revoke the token ${name}`, { tokenId }];
      await change(session, form, { what, method: 'nitro_revokeToken', params });
      return `Revoked ${name}.`;
    },
  });
}
