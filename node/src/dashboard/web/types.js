// For the type checker alone. The API's types are generated from rpc/openrpc.json.

/** @import * as api from '../../../../clients/typescript/src/api.js' */

/** @typedef {api.Access} Access */
/** @typedef {api.AccessToken} AccessToken */
/** @typedef {api.Address} Address */
/** @typedef {api.Allowance} Allowance */
/** @typedef {api.Approval} Approval */
/** @typedef {api.AssetBalance} AssetBalance */
/** @typedef {api.AssetTotals} AssetTotals */
/** @typedef {api.Balance} Balance */
/** @typedef {api.ChannelId} ChannelId */
/** @typedef {api.Connected} Connected */
/** @typedef {api.CreatedToken} CreatedToken */
/** @typedef {api.Entry} Entry */
/** @typedef {api.Event} Event */
/** @typedef {api.Failure} Failure */
/** @typedef {api.Flows} Flows */
/** @typedef {api.Info} Info */
/** @typedef {api.Journal} Journal */
/** @typedef {api.LedgerChannel} LedgerChannel */
/** @typedef {api.Objective} Objective */
/** @typedef {api.Paid} Paid */
/** @typedef {api.Payment} Payment */
/** @typedef {api.PaymentChannel} PaymentChannel */
/** @typedef {api.Peer} Peer */
/** @typedef {api.Purchase} Purchase */
/** @typedef {api.Quote} Quote */
/** @typedef {api.Sale} Sale */
/** @typedef {api.Started} Started */
/** @typedef {api.Terms} Terms */
/** @typedef {api.Token} Token */
/** @typedef {api.Totals} Totals */
/** @typedef {api.Transfer} Transfer */

/**
 * The body of `GET /health`.
 * @typedef {object} Health
 * @property {string} status
 * @property {string[]} problems
 * @property {{ head: number, lagBlocks: number, lagSeconds: number, gasBalance: string, shortOfGas: boolean, lowOnGas: boolean }} chain
 * @property {Cover[]} [guardians]
 */

/**
 * How well one guardian covers the node.
 * @typedef {object} Cover
 * @property {Address} address
 * @property {boolean} connected
 * @property {boolean} watching
 * @property {boolean} hasGas
 * @property {boolean} hasStore
 * @property {number} lagSeconds
 * @property {number} storeLagSeconds
 * @property {Record<string, string>} uncovered By asset.
 * @property {string | null} [problem]
 */

/**
 * @template T
 * @typedef {{ items: T[], next: string | null, seq: number }} Page
 */

export {};
