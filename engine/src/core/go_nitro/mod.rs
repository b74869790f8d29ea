//! Translates between the channels' messages and go-nitro's.

mod inbound;
mod outbound;

use nitro_protocols::{Address, ChannelId};

use super::{Core, post::Post};
use crate::{
    api::{Error, ErrorKind},
    go_nitro::Courier,
};

impl Core {
    fn courier(&mut self) -> Option<&mut Courier> {
        if let Post::GoNitro(courier) = &mut self.delivery { Some(courier) } else { None }
    }

    /// go-nitro's messages do not say which ledger funds a hop.
    pub(super) fn check_only_ledger(&self, peer: Address) -> Result<(), Error> {
        match self.live.ledgers_with(peer).next() {
            Some(ledger) if !self.config.network.dialect().is_native() => {
                let id = ledger.id();
                let message = format!(
                    "go-nitro's dialect allows one ledger with a peer, and {id} has not ended"
                );
                Err(Error::new(ErrorKind::WrongStatus, message).with("channelId", id))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_forceable(&self, id: ChannelId) -> Result<(), Error> {
        let payment = self.live.get(id).and_then(|slot| slot.channel().as_payment());
        if payment.is_some_and(|payment| !payment.is_enforceable()) {
            return Err(Error::invalid(
                "in go-nitro's dialect a payment channel cannot be settled on chain: close it \
                 without force",
            ));
        }
        Ok(())
    }
}
