export { type NitroBuyer, nitroBuyer } from './buyer.js';
export { type NitroSeller, nitroSeller, type SellerOptions } from './seller.js';
