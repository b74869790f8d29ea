//! Reading a payment channel from the store, which holds its signatures without the hashes that
//! they sign.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Payment;

impl Serialize for Payment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Payment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut payment = Self::deserialize(deserializer)?;
        if payment.is_sound() {
            payment.bind_signatures();
        }
        Ok(payment)
    }
}

impl Payment {
    fn bind_signatures(&mut self) {
        let [proposed, funded] = [0, 1].map(|turn| self.opening_state(turn));
        self.proposed.round.bind(self.id, &proposed);
        self.funded.round.bind(self.id, &funded);
        let last = self.finale.as_ref().map(|finale| self.final_state(finale.paid));
        if let Some((finale, state)) = self.finale.as_mut().zip(last) {
            finale.relay.round.bind(self.id, &state);
        }
    }
}
