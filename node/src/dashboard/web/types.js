// For the type checker alone. The API's types are generated from rpc/openrpc.json.

/** @import * as api from '../../../../clients/typescript/src/api.js' */

/** @typedef {api.AccessToken} AccessToken */
/** @typedef {api.Address} Address */
/** @typedef {api.Approval} Approval */
/** @typedef {api.ChannelId} ChannelId */
/** @typedef {api.Connected} Connected */
/** @typedef {api.Event} Event */
/** @typedef {api.Failure} Failure */
/** @typedef {api.Info} Info */
/** @typedef {api.LedgerChannel} LedgerChannel */
/** @typedef {api.Objective} Objective */
/** @typedef {api.Payment} Payment */
/** @typedef {api.PaymentChannel} PaymentChannel */
/** @typedef {api.Peer} Peer */
/** @typedef {api.Quote} Quote */
/** @typedef {api.Started} Started */
/** @typedef {api.Terms} Terms */
/** @typedef {api.Token} Token */

/**
 * The body of `GET /health`.
 * @typedef {object} Health
 * @property {string} status
 * @property {{ head: number, lagBlocks: number, lagSeconds: number, gasBalance: string, shortOfGas: boolean }} chain
 * @property {Cover[]} [guardians]
 */

/**
 * How well one guardian covers the node.
 * @typedef {object} Cover
 * @property {Address} address
 * @property {boolean} connected
 * @property {boolean} watching
 * @property {boolean} hasGas
 * @property {number} lagSeconds
 * @property {Record<string, string>} uncovered By asset.
 */

/**
 * @template T
 * @typedef {{ items: T[], next: string | null, seq: number }} Page
 */

export {};
