//! Selling and buying over HTTP.

mod accounting;
mod buying;
mod load;
mod market;
mod readme;
mod refusals;
mod streams;
mod web;
