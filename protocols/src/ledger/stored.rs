//! Reading a ledger from the store, which holds its signatures without the hashes that they sign.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Ledger;
use crate::state::VariablePart;

impl Serialize for Ledger {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Ledger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut ledger = Self::deserialize(deserializer)?;
        if ledger.is_sound() {
            ledger.bind_signatures();
        }
        Ok(ledger)
    }
}

impl Ledger {
    /// The states that `signatures`, `funded` and `final_signatures` are gathered on.
    fn signed_states(&self) -> [VariablePart; 3] {
        [self.variable_part(&self.state), self.variable_part(&self.opening(1)), self.final_state()]
    }

    /// Binds each stored set to its state. Older records may hold a signature beside a state that
    /// has changed since, so a ledger that has not ended checks every signature.
    fn bind_signatures(&mut self) {
        let states = self.signed_states();
        let sets = [&mut self.signatures, &mut self.funded, &mut self.final_signatures];
        for (set, state) in sets.into_iter().zip(&states) {
            match self.life.phase.has_ended() {
                true => set.bind(self.id, state),
                false => set.bind_checked(&self.fixed, state),
            }
        }
    }

    /// Whether no state has changed under its signatures.
    pub(super) fn signatures_fit(&self) -> bool {
        let sets = [&self.signatures, &self.funded, &self.final_signatures];
        sets.into_iter().zip(self.signed_states()).all(|(set, state)| set.fits(&state))
    }
}
