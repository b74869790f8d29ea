//! Describes what is for sale, at the two paths where agents and MPP's tools look for that. The
//! upstream's own documents come first.

use http::{Method, header};
use nitro_rpc::scheme;
use serde_json::{Value, json};

use super::{Paywall, Response, offer::set, prices::Offered, rule::Tariff};
use crate::web;

/// A rule for every method is listed under these.
const USUAL_METHODS: [Method; 2] = [Method::GET, Method::POST];

impl Paywall {
    /// None for any request but a `GET` of `/openapi.json` or `/llms.txt`.
    pub(super) fn describe(&self, method: &Method, path: &str) -> Option<Response> {
        let (kind, text) = match path {
            _ if method != Method::GET => return None,
            "/openapi.json" => ("application/json", self.openapi().to_string()),
            "/llms.txt" => ("text/plain; charset=utf-8", self.plain_text()),
            _ => return None,
        };
        let mut response = Response::new(web::full(text));
        set(response.headers_mut(), header::CONTENT_TYPE, kind);
        Some(response)
    }

    fn in_words(&self, Tariff { price, rates, .. }: &Tariff) -> String {
        let show = |amount| self.options.units.show(amount, price.asset);
        let mut words = format!(
            "{}{} a request",
            if price.is_ceiling { "up to " } else { "" },
            show(price.per_request)
        );
        if price.is_metered() {
            words += &format!(", and {} a {}", show(price.per_unit), price.unit.symbol());
        }
        if let Some(rates) = rates {
            words += &format!(
                ", at {} for a million input tokens and {} for output",
                show(rates.input),
                show(rates.output)
            );
        }
        words
    }

    fn plain_text(&self) -> String {
        let lines = self.options.prices.offered().map(|Offered { method, pattern, tariff }| {
            format!(
                "- {} {pattern}: {}\n",
                method.map_or("Any method on", Method::as_str),
                self.in_words(tariff)
            )
        });
        let how = "An unpaid request gets status 402. Pay over a Nitro channel as its WWW-Authenticate header \
            asks, or by x402 if it has a PAYMENT-REQUIRED header.";
        format!("# A paid API\n\n{how}\n\n{}", lines.collect::<String>())
    }

    fn openapi(&self) -> Value {
        let mut paths = json!({});
        for Offered { method, pattern, tariff } in self.options.prices.offered() {
            // Each `*` becomes a parameter of the path.
            let mut pieces = pattern.split('*');
            let (mut path, mut parameters) =
                (pieces.next().unwrap_or_default().to_owned(), Vec::new());
            for (number, piece) in pieces.enumerate() {
                let name = format!("any{}", number + 1);
                path += &format!("{{{name}}}{piece}");
                parameters.push(json!({"name": name, "in": "path", "required": true, "example": "x", "schema": {"type": "string"}}));
            }
            let price = tariff.price;
            let amount =
                Some(price.per_request).filter(|_| !price.is_ceiling && !price.is_metered());
            let offer = json!({"method": scheme::METHOD, "intent": scheme::INTENT, "amount": amount, "currency": price.asset, "description": self.in_words(tariff)});
            for method in method.map_or(&USUAL_METHODS[..], std::slice::from_ref) {
                let operation = &mut paths[&path][method.as_str().to_lowercase()];
                // The first rule that matches is the one that counts.
                if operation.is_null() {
                    let responses = json!({"200": {"description": "Paid"}, "402": {"description": "Payment required"}});
                    *operation = json!({"parameters": parameters, "responses": responses, "x-payment-info": {"offers": [offer]}});
                    if !method.is_safe() {
                        operation["requestBody"] = json!({"content": {"*/*": {}}});
                    }
                }
            }
        }
        json!({"openapi": "3.1.0", "info": {"title": "A paid API", "version": "1"}, "paths": paths})
    }
}
