//! Selling and buying over HTTP.

/// Makes two tests of an `async fn` that takes a [`market::Front`].
macro_rules! direct_and_behind_nginx {
    ($test:ident) => {
        mod $test {
            use crate::paywall::market::Front;

            #[tokio::test]
            async fn direct() {
                super::$test(Front::Direct).await;
            }

            #[tokio::test]
            async fn behind_nginx() {
                super::$test(Front::Nginx).await;
            }
        }
    };
}

mod accounting;
mod balanced;
mod books;
mod breaks;
mod budgets;
mod buying;
mod cash_outs;
mod cuts;
mod error_codes;
mod exact;
mod limits;
mod load;
mod market;
mod messages;
pub mod nginx;
mod outages;
mod pretexts;
mod proxies;
mod readme;
mod refusals;
mod sales;
mod service;
mod sites;
mod sizes;
mod streams;
mod tls;
mod usage;
mod wallets;
pub mod web;
