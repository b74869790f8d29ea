export type * from './api.js';
export { Client, type ClientOptions } from './client.js';
export { ConnectionError, ErrorCode, NitroError, UnconfirmedPayment } from './errors.js';
export { payingFetch, type PayingFetch, type PayingOptions } from './fetch.js';
export type { Subscription, Update } from './subscription.js';
