//! A built-in model of the adjudicator.
