//! How much to ask for at once, where a provider's cap is unknown.

/// Full requests that succeed before a larger one is tried.
const SUCCESSES_BEFORE_GROWTH: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    size: u64,
    most: u64,
    successes: u32,
}

impl Span {
    pub(super) fn new(most: u64) -> Self {
        Self { size: most, most, successes: 0 }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn served(&mut self, size: u64) {
        self.successes += u32::from(size == self.size);
        if self.successes == SUCCESSES_BEFORE_GROWTH {
            (self.size, self.successes) = ((2 * size).min(self.most), 0);
        }
    }

    pub(super) fn refused(&mut self, size: u64) {
        (self.size, self.successes) = (size.div_ceil(2), 0);
    }
}
