//! Reading a payment channel from the store, which holds its signatures without the hashes that
//! they sign.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PaymentChannel;

impl Serialize for PaymentChannel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for PaymentChannel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut payment = Self::deserialize(deserializer)?;
        if payment.is_sound() {
            payment.bind_signatures();
        }
        Ok(payment)
    }
}

impl PaymentChannel {
    fn bind_signatures(&mut self) {
        let [proposed, funded] = [0, 1].map(|turn| self.opening_state(turn));
        self.proposed.signatures.bind(self.id, &proposed);
        self.funded.signatures.bind(self.id, &funded);
        let last =
            self.final_state.as_ref().map(|final_state| self.closing_state(final_state.paid));
        if let Some((final_state, state)) = self.final_state.as_mut().zip(last) {
            final_state.relay.signatures.bind(self.id, &state);
        }
    }
}
