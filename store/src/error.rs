/// A store that cannot be opened, read or written. It is the one fault that stops a node.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Io(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
}
