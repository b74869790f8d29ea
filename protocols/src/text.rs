//! Removes what editors, shells and clipboards add around text, for every crate that reads input.
//!
//! Some editors start a file with a byte order mark, which then also reaches arguments and
//! variables through `$(cat FILE)`.

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `text` without the whitespace and byte order marks around it.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK)
}

/// A file's contents without a leading byte order mark, for formats in which whitespace matters.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.encode_utf8(&mut [0; 4]).as_bytes()).unwrap_or(bytes)
}
