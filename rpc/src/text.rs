//! Shortens text from outside before an error quotes it.

/// Errors repeat a caller's text, which may be as long as its request.
pub(crate) const QUOTED_CHARS: usize = 300;

pub(crate) fn clip(text: &str) -> &str {
    text.char_indices().nth(QUOTED_CHARS).map_or(text, |(end, _)| &text[..end])
}
