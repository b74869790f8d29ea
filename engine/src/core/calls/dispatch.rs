//! Names the handler of each request. One that changes something runs in the step and is committed
//! with it. A query runs after the commit, so it reports nothing that a crash could undo.

use super::{
    Calls, Queries,
    queries::{as_ledger, as_payment},
};
use crate::{
    api::{Error, Reply, Request},
    core::{
        access::Caller,
        lifecycle,
        reply::{CallId, Fault},
        sales,
    },
};

impl Calls<'_> {
    /// Runs a request before the commit. It gives none for a query.
    pub(super) fn apply(
        &mut self,
        caller: Caller,
        request: &Request,
    ) -> Result<Option<Reply>, Fault> {
        Ok(Some(match request {
            Request::CreateLedger { params, wallet } => {
                Reply::Started(lifecycle::create_ledger(self.env, params, *wallet)?)
            }
            Request::CreatePaymentChannel(params) => {
                Reply::Started(lifecycle::create_payment(self.env, caller, params)?)
            }
            Request::CloseLedger(params) => {
                Reply::Started(lifecycle::close(self.env, params, true)?)
            }
            Request::ClosePaymentChannel(params) => {
                Reply::Started(lifecycle::close(self.env, params, false)?)
            }
            Request::Cancel(params) => {
                Reply::Objective(lifecycle::cancel(self.env, params.objective_id)?.into())
            }
            Request::Deposit { params, wallet } => {
                Reply::Started(lifecycle::deposit(self.env, params, *wallet)?)
            }
            Request::Withdraw(params) => Reply::Started(lifecycle::withdraw(self.env, params)?),
            Request::BuyCapacity(params) => {
                Reply::Started(lifecycle::buy_capacity(self.env, params)?)
            }
            Request::SetStandingOrder(params) => {
                Reply::Ledger(lifecycle::set_standing_order(self.env, params)?.into())
            }
            Request::CancelStandingOrder(params) => {
                Reply::Ledger(lifecycle::cancel_standing_order(self.env, params)?.into())
            }
            Request::Quote(params) => Reply::Quote(lifecycle::quote(self.env, params)?),
            Request::SetTerms(params) => Reply::Terms(self.env.policy.set_terms(
                &self.env.ctx,
                &mut self.env.storage,
                &self.env.channels,
                params,
            )?),
            Request::Pay(params) => Reply::Paid(self.payments.pay(self.env, caller, params)?),
            Request::CreateVoucher(params) => {
                Reply::Voucher(self.payments.create_voucher(self.env, caller, params)?)
            }
            Request::ReceiveVoucher { params, signer } => {
                Reply::Received(self.payments.receive_voucher(self.env, params, *signer)?)
            }
            Request::Charge { params, voucher_signer, proof_signer } => Reply::Credit(
                self.payments.charge(self.env, params, *voucher_signer, *proof_signer)?,
            ),
            Request::FinishCharge(params) => {
                Reply::Credit(self.payments.finish_charge(self.env, params)?)
            }
            Request::Refund(params) => {
                Reply::Credit(self.payments.refund(self.env, caller, params)?)
            }
            Request::RefundSale(params) => {
                Reply::Sale(self.payments.refund_sale(self.env, params)?.into())
            }
            Request::Settle(step) => {
                Reply::Sale(self.payments.sales.settle(self.env, step)?.into())
            }
            Request::SignRequest(params) => {
                Reply::SignedRequest(self.payments.sign_request(self.env, caller, params)?.into())
            }
            Request::SignTransfer(params) => {
                Reply::Authorization(self.payments.sign_transfer(self.env, caller, params)?.into())
            }
            Request::EndDebits(ended) => Reply::Debits(self.payments.end_debits(self.env, ended)?),
            Request::CreateToken { params, hash } => Reply::Token(
                self.env
                    .tokens
                    .create_token(&self.env.config, params, *hash, self.env.ctx.now)?
                    .into(),
            ),
            Request::RevokeToken(params) => {
                Reply::Token(self.env.tokens.revoke_token(params)?.into())
            }
            Request::DecideApproval(params) => {
                Reply::Approval(self.env.tokens.decide(params, self.env.ctx.now)?.into())
            }
            Request::CheckPurchase { payee, asset, request } => Reply::LimitLeft(
                self.payments.check_purchase(self.env, caller, (*payee, *asset), request)?,
            ),
            // `take_call` has already dealt with these two.
            Request::By(..) | Request::RequestTerms(_) => return Ok(None),
            // Each query has an arm in `answer`, below.
            Request::GetPaymentChannel(_)
            | Request::GetLedger(_)
            | Request::GetObjective(_)
            | Request::WaitObjective(_)
            | Request::ListPaymentChannels(_)
            | Request::ListLedgers(_)
            | Request::ListObjectives(_)
            | Request::ListPayments(_)
            | Request::ListSales(_)
            | Request::GetSale(_)
            | Request::ListPurchases(_)
            | Request::ListEntries(_)
            | Request::GetTotals(_)
            | Request::GetSelling
            | Request::GetCollection(_)
            | Request::ListUnsettled
            | Request::GetToken(_)
            | Request::ListTokens
            | Request::GetTerms(_)
            | Request::ListPositions
            | Request::FeesAtStake(_)
            | Request::FreeReplacements { .. }
            | Request::ListPeers => return Ok(None),
        }))
    }
}

impl Queries<'_> {
    /// Answers a query. It gives none if the call has to wait.
    pub(super) fn answer(&mut self, call: CallId, query: Request) -> Result<Option<Reply>, Fault> {
        Ok(Some(match query {
            Request::GetPaymentChannel(params) => {
                Reply::PaymentChannel(self.channel(params.channel_id, as_payment, true)?)
            }
            Request::GetLedger(params) => {
                Reply::Ledger(self.channel(params.channel_id, as_ledger, false)?)
            }
            Request::GetObjective(params) => Reply::Objective(self.objective(params.objective_id)?),
            Request::WaitObjective(params) => {
                return Ok(self.wait(call, &params)?.map(Reply::Objective));
            }
            Request::ListPaymentChannels(list) => {
                Reply::PaymentChannels(self.channels(&list, false, as_payment)?)
            }
            Request::ListLedgers(list) => Reply::Ledgers(self.channels(&list, true, as_ledger)?),
            Request::ListObjectives(list) => Reply::Objectives(self.objectives(&list)?),
            Request::ListPayments(params) => Reply::Payments(self.referenced(params)?),
            Request::ListSales(params) => Reply::Sales(self.sales(&params)?),
            Request::GetSale(params) => {
                Reply::Sale(self.payments.sales.get(self.env, params.sale_id)?.into())
            }
            Request::ListPurchases(params) => Reply::Purchases(self.purchases(&params)?),
            Request::ListEntries(params) => Reply::Journal(self.entries(&params)?),
            Request::GetTotals(params) => Reply::Totals(self.totals(&params)?),
            Request::GetSelling => Reply::Selling(sales::selling(self.env)),
            Request::GetCollection(request_id) => {
                Reply::Collection(self.payments.sales.collection(&request_id).map(Box::new))
            }
            Request::ListUnsettled => Reply::Unsettled(self.payments.sales.unsettled()),
            Request::GetToken(hash) => Reply::Token(
                self.env.tokens.valid(hash, self.env.ctx.now)?.at(self.env.ctx.now).into(),
            ),
            Request::ListTokens => {
                Reply::Tokens(self.env.tokens.all().map(|it| it.at(self.env.ctx.now)).collect())
            }
            Request::GetTerms(params) => {
                Reply::Terms(self.env.policy.terms_for(&self.env.channels, params.peer))
            }
            Request::ListPositions => Reply::Positions(self.positions()),
            Request::FeesAtStake(id) => {
                let (_, fees) = self.env.channels.attempts(&self.env.storage, id)?;
                Reply::Fees(fees)
            }
            Request::FreeReplacements { payee, asset } => {
                Reply::Evictions(self.env.channels.free_replacements(payee, asset))
            }
            Request::ListPeers => Reply::Peers(self.env.transport.peers()),
            _ => return Err(Error::invalid("that is not a query").into()),
        }))
    }
}
