//! Checks one payment against a token's payees, hosts and cap, which are apart from its total.

use nitro_protocols::{Address, Amount};
use url::Url;

use super::{Caller, Tokens};
use crate::{
    api::{Error, ErrorKind, SignRequest},
    core::storage::clipped,
};

const MAX_URL_BYTES: usize = 512;

/// A plain payment, or a request with its top-ups.
pub(crate) struct Spend {
    pub(crate) payee: Address,
    pub(crate) asset: Address,
    /// The most that it can come to, as far as is known.
    pub(super) amount: Amount,
    /// What was approved for it earlier.
    pub(super) approved: Amount,
    url: Option<Url>,
}

impl Spend {
    pub(crate) fn new(payee: Address, asset: Address, amount: Amount) -> Self {
        Self { payee, asset, amount, approved: Amount::ZERO, url: None }
    }

    pub(crate) fn of_request(
        payee: Address,
        asset: Address,
        params: &SignRequest,
    ) -> Result<Self, Error> {
        let up_to = params.up_to.unwrap_or_default().max(params.amount);
        Self::new(payee, asset, up_to).at(params.url.as_deref())
    }

    pub(crate) fn at(self, url: Option<&str>) -> Result<Self, Error> {
        let url = url.map(Url::parse).transpose();
        Ok(Self { url: url.map_err(|error| Error::invalid(format!("url: {error}")))?, ..self })
    }

    /// Makes this part of a purchase that has now come to `total`.
    pub(crate) fn add_earlier(&mut self, total: Amount, approved: Amount) {
        (self.amount, self.approved) = (total, approved);
    }

    /// The URL without its credentials and query, which may be secret.
    pub(crate) fn page(&self) -> Option<String> {
        let url = self.url.as_ref()?;
        Some(clipped(&(url.origin().ascii_serialization() + url.path()), MAX_URL_BYTES))
    }
}

impl Tokens {
    pub(crate) fn check_payee(&self, caller: Caller, payee: Address) -> Result<(), Error> {
        let payees = self.get(caller).and_then(|token| token.payees.as_ref());
        if payees.is_none_or(|payees| payees.contains(&payee)) {
            return Ok(());
        }
        let message = format!("{payee} is not among the payees that the token may pay");
        Err(Error::new(ErrorKind::NotAllowed, message).with("payee", payee))
    }

    /// A hub that the caller names could be its own, and would be paid a fee. A path's first hub is
    /// the peer of one of our ledgers, so the owner has chosen that one.
    pub(crate) fn check_path(&self, caller: Caller, hubs: &[Address]) -> Result<(), Error> {
        if hubs.len() > 1 && self.get(caller).is_some_and(|token| token.payees.is_some()) {
            let why = "a token with a list of payees may name one hub: leave the route to the node";
            return Err(Error::new(ErrorKind::NotAllowed, why));
        }
        Ok(())
    }

    pub(crate) fn check_rules(&self, caller: Caller, spend: &Spend) -> Result<(), Error> {
        let Some(token) = self.get(caller) else { return Ok(()) };
        self.check_payee(caller, spend.payee)?;
        let host = spend.url.as_ref().and_then(Url::host_str).unwrap_or_default();
        if let Some(hosts) = token.hosts.as_ref().filter(|_| !token.allows_host(host)) {
            let message = format!("the token may pay only for requests to {}", hosts.join(", "));
            return Err(Error::new(ErrorKind::NotAllowed, message).with("hosts", hosts));
        }
        let Spend { asset, amount, .. } = *spend;
        match token.limit_for(asset).and_then(|limit| limit.max_payment) {
            Some(most) if amount > most => {
                let [cap, asked] = self.symbols.show_all([most, amount], asset);
                let message =
                    format!("the token may pay {cap} at a time, and this can take {asked}");
                let error = Error::new(ErrorKind::SpendingLimit, message).with("asset", asset);
                Err(error.with("maxPayment", most).with("amount", amount))
            }
            _ => Ok(()),
        }
    }
}
