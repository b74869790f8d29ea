//! anvil and the published contracts, from their pinned npm packages.
