//! The handlers of calls that only read, and the paging of lists. They own no state, and change
//! nothing but the waiting calls.

use nitro_protocols::{ChannelId, Millis};
use nitro_store::StoreError;

use super::waiters::{Wait, Waiters};
use crate::{
    api::{
        ChannelStatus, DEFAULT_PAGE, Error, Flows, GetTotals, Journal, LedgerChannel, List,
        ListEntries, ListPayments, ListPurchases, ListSales, MAX_PAGE, Objective, ObjectiveId,
        ObjectiveStatus, Page, Payment, PaymentChannel, Position, Purchase, Request, Sale, Totals,
        WaitObjective,
    },
    core::{
        channels::LoadedChannel,
        env::Env,
        payments::{Payments, check_reference},
        reply::{CallId, Fault, unknown_channel, unknown_objective, wrong_kind},
    },
};

const DEFAULT_WAIT: Millis = 60_000;
/// A caller may have gone without closing its connection, so every wait ends.
const LONGEST_WAIT: Millis = 24 * 3_600_000;

pub(super) fn as_payment(loaded: &LoadedChannel) -> Option<PaymentChannel> {
    loaded.channel().as_payment().map(|payment| loaded.payment_view(payment))
}

pub(super) fn as_ledger(loaded: &LoadedChannel) -> Option<LedgerChannel> {
    loaded.channel().as_ledger().map(|ledger| loaded.ledger_view(ledger))
}

/// The position at which a page starts, and the most items that it may hold.
fn bounds<S>(params: &List<S>) -> Result<(usize, usize), Error> {
    let limit = params.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Error::invalid(format!("limit is 1 to {MAX_PAGE}, not {limit}")));
    }
    let after = params.after.as_deref().map(|after| after.trim().parse::<usize>()).transpose();
    let after = after.map_err(|_| Error::invalid("after must be the next of an earlier page"))?;
    Ok((after.map_or(0, |after| after.saturating_add(1)), limit))
}

/// What a query can reach. It may only reply, or wait.
pub(crate) struct Queries<'a> {
    pub(crate) env: &'a mut Env,
    pub(crate) payments: &'a Payments,
    pub(crate) waiters: &'a mut Waiters,
}

impl Queries<'_> {
    pub(crate) fn query(&mut self, id: CallId, query: Request) -> Result<(), StoreError> {
        let Some(answer) = self.answer(id, query).transpose() else { return Ok(()) };
        let answer = match answer {
            Ok(reply) => Ok(reply),
            Err(Fault::Refused(error) | Fault::Early(_, error)) => Err(error),
            Err(Fault::Store(error)) => return Err(error),
            Err(Fault::Unrouted(_)) => Err(Error::invalid("that is not a query")),
        };
        self.env.replies.push((id, answer));
        Ok(())
    }

    pub(super) fn referenced(&self, params: ListPayments) -> Result<Page<Payment>, Fault> {
        let ListPayments { reference, after, limit } = params;
        check_reference(&reference)?;
        let (first, limit) = bounds(&List::<()> { status: None, after, limit })?;
        Ok(self.payments.payments(&self.env.storage, &reference, first as u64, limit)?)
    }

    pub(super) fn sales(&self, params: &ListSales) -> Result<Page<Sale>, Fault> {
        let (after, limit) = (params.after.clone(), params.limit);
        let (first, limit) = bounds(&List::<()> { status: None, after, limit })?;
        self.payments.sales.list(self.env, params, first as u64, limit)
    }

    pub(super) fn purchases(&self, params: &ListPurchases) -> Result<Page<Purchase>, Fault> {
        let (after, limit) = (params.after.clone(), params.limit);
        let (first, limit) = bounds(&List::<()> { status: None, after, limit })?;
        self.payments.purchases.list(self.env, params, first as u64, limit)
    }

    pub(super) fn entries(&mut self, params: &ListEntries) -> Result<Journal, Fault> {
        let (after, limit) = (params.after.clone(), params.limit);
        let (first, limit) = bounds(&List::<()> { status: None, after, limit })?;
        let Env { books, storage, config, ctx, .. } = &mut *self.env;
        books.list((&*storage.store, config, ctx.now), params, (first as u64, limit))
    }

    pub(super) fn totals(&self, params: &GetTotals) -> Result<Totals, Fault> {
        self.env.books.totals((self.env.store(), &self.env.config, self.env.ctx.now), params)
    }

    pub(super) fn positions(&self) -> Vec<Position> {
        let with_sales = |position: Position| {
            let Flows { sales, refunds, .. } = self.env.books.lifetime(position.asset);
            Position { sales, refunds, ..position }
        };
        self.env.channels.positions(&self.env.config).into_iter().map(with_sales).collect()
    }

    pub(super) fn channel<T>(
        &self,
        id: ChannelId,
        view: fn(&LoadedChannel) -> Option<T>,
        otherwise_ledger: bool,
    ) -> Result<Box<T>, Fault> {
        let view = self.env.read(id, view)?.ok_or_else(|| self.missing(id))?;
        Ok(Box::new(view.ok_or_else(|| wrong_kind(id, otherwise_ledger))?))
    }

    fn missing(&self, id: ChannelId) -> Error {
        let mut error = unknown_channel(id);
        if self.env.channels.directory().kept(id).is_some() {
            error.message =
                format!("channel {id} has ended and was pruned by the retention setting");
        }
        error
    }

    pub(super) fn objective(&self, id: ObjectiveId) -> Result<Box<Objective>, Fault> {
        let objective = self.env.read(id.channel, |loaded| self.explained(loaded, id))?.flatten();
        Ok(Box::new(objective.ok_or_else(|| unknown_objective(id))?))
    }

    /// An objective, with the reason added if a peer that it waits for cannot be reached.
    fn explained(&self, loaded: &LoadedChannel, id: ObjectiveId) -> Option<Objective> {
        let mut objective = loaded.objective(id)?;
        if let (Some(text), Some(waiting)) = (&mut objective.waiting_for, &loaded.plan.waiting) {
            for peer in waiting.peers() {
                text.extend(
                    self.env.transport.obstacle(*peer).map(|why| format!("; {peer}: {why}")),
                );
            }
        }
        Some(objective)
    }

    /// Gives none if the call has to wait.
    pub(super) fn wait(
        &mut self,
        call: CallId,
        params: &WaitObjective,
    ) -> Result<Option<Box<Objective>>, Fault> {
        let id = params.objective_id;
        let objective = self.objective(id)?;
        let timeout = params.timeout_ms.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
        if objective.status != ObjectiveStatus::Running || timeout == 0 {
            return Ok(Some(objective));
        }
        self.waiters.check_room()?;
        self.waiters.add(
            call,
            id.channel,
            self.env.ctx.now.saturating_add(timeout),
            Wait::Objective(id),
        );
        Ok(None)
    }

    pub(super) fn channels<T>(
        &self,
        params: &List<ChannelStatus>,
        is_ledger: bool,
        view: fn(&LoadedChannel) -> Option<T>,
    ) -> Result<Page<T>, Fault> {
        let (first, limit) = bounds(params)?;
        let rows = self.env.channels.directory().rows().iter().enumerate().skip(first).filter(
            |(_, row)| {
                row.kept.is_all()
                    && row.is_ledger == is_ledger
                    && params.status.is_none_or(|status| status == row.status)
            },
        );
        self.page(rows.map(|(place, row)| (place, row.id)), limit, view)
    }

    /// A page of objectives. The cursor of channel `n`'s opening is `2n`, and of its closing `2n + 1`.
    /// A ledger's top-ups come next, each with that cursor, a dot and its own number, as in `7.2`.
    pub(super) fn objectives(
        &self,
        params: &List<ObjectiveStatus>,
    ) -> Result<Page<Objective>, Fault> {
        let top_up = params.after.as_deref().and_then(|after| after.trim().split_once('.'));
        let after = top_up.map(|(place, _)| place.into()).or(params.after.clone());
        let (first, limit) = bounds(&List::<()> { status: None, after, limit: params.limit })?;
        let serial = top_up.map_or(Ok(0), |(_, serial)| serial.parse::<u32>());
        let serial =
            serial.map_err(|_| Error::invalid("after must be the next of an earlier page"))?;
        let after = first.checked_sub(1).map(|place| (place, serial));
        let is_wanted = |place: (usize, u32), status: Option<ObjectiveStatus>| {
            Some(place) > after
                && status.is_some()
                && (params.status.is_none() || params.status == status)
        };
        let (mut items, mut last) = (Vec::new(), (0, 0));
        let seq = self.env.storage.log.committed();
        let rows = self.env.channels.directory().rows();
        let rows = rows.iter().enumerate().skip(first.saturating_sub(1) / 2);
        for (n, row) in rows.filter(|(_, row)| row.kept.is_all()) {
            let mut places = vec![((2 * n, 0), Some(row.fund)), ((2 * n + 1, 0), row.defund)];
            if row.is_ledger && (!row.dormant || params.status != Some(ObjectiveStatus::Running)) {
                let top_ups = self.env.read(row.id, LoadedChannel::top_ups)?.into_iter().flatten();
                places.extend(top_ups.map(|(serial, status)| ((2 * n + 1, serial), Some(status))));
            }
            for (place, _) in
                places.into_iter().filter(|(place, status)| is_wanted(*place, *status))
            {
                if items.len() == limit {
                    let next = match last {
                        (place, 0) => place.to_string(),
                        (place, serial) => format!("{place}.{serial}"),
                    };
                    return Ok(Page { items, next: Some(next), seq });
                }
                let id = |loaded: &LoadedChannel| match place {
                    (place, 0) => loaded.objective_id(place % 2 == 1),
                    (_, serial) => loaded.top_up_id(serial),
                };
                items.extend(
                    self.env.read(row.id, |loaded| self.explained(loaded, id(loaded)))?.flatten(),
                );
                last = place;
            }
        }
        Ok(Page { items, next: None, seq })
    }

    fn page<T>(
        &self,
        mut places: impl Iterator<Item = (usize, ChannelId)>,
        limit: usize,
        view: fn(&LoadedChannel) -> Option<T>,
    ) -> Result<Page<T>, Fault> {
        let (mut items, mut last) = (Vec::new(), 0);
        for (place, id) in places.by_ref().take(limit) {
            items.extend(self.env.read(id, view)?.flatten());
            last = place;
        }
        let next = places.next().map(|_| last.to_string());
        Ok(Page { items, next, seq: self.env.storage.log.committed() })
    }
}
