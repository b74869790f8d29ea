// All that the page knows of the node.

/** @import { AccessToken, Address, Health, Info, LedgerChannel, Objective, Payment, PaymentChannel, Peer } from './types.js' */
/** @typedef {'read' | 'receive' | 'pay' | 'admin'} Scope */

import { Records } from './records.js';
import { Units } from './units.js';

export class State {
  /** @type {'connecting' | 'live' | 'lost'} */
  connection = 'connecting';
  /** The last event taken in, once the lists have been read. @type {number | undefined} */
  seq;
  /** Rises whenever an answer that the node gave earlier may have changed. */
  version = 0;
  /** @type {Info | undefined} */
  info;
  /** @type {Health | undefined} */
  health;
  /** What the token allows. @type {Scope[]} */
  scopes = [];
  /** The token in use, unless it is `admin.token`. @type {AccessToken | null} */
  token = null;
  /** Only an admin may list them. @type {AccessToken[]} */
  accessTokens = [];
  units = new Units([]);
  /** @type {Peer[]} */
  peers = [];
  /** @type {Records<LedgerChannel>} */
  ledgers = new Records('nitro_listLedgerChannels', (ledger) => ledger.channelId);
  /** @type {Records<PaymentChannel>} */
  channels = new Records('nitro_listPaymentChannels', (channel) => channel.channelId);
  /** @type {Records<Objective>} */
  objectives = new Records('nitro_listObjectives', (objective) => objective.objectiveId);
  /** The latest that came with a reference, oldest first. @type {Payment[]} */
  payments = [];

  get me() {
    return this.info?.address ?? '';
  }

  /** @param {Address} address */
  peer(address) {
    return this.peers.find((peer) => peer.address === address);
  }

  /** @param {Scope} scope */
  allows(scope) {
    return this.scopes.includes(scope);
  }
}
