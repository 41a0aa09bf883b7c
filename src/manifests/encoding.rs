//! Bytes to text.

use super::yaml::SyntaxError;

/// UTF-8, or UTF-16 with a byte-order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<String, SyntaxError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser takes a NUL for the end of the text, which would hide the rest of a damaged file.
    let nul =
        text.find('\0').map(|at| (at, "a NUL, so it is damaged, or is UTF-32, or UTF-16 without a byte-order mark"));
    let invalid = || text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed).map(|at| (at, "invalid bytes"));
    if let Some((at, cause)) = nul.or_else(invalid) {
        let message = format!("not {} text: it has {cause}; save it as UTF-8", encoding.name());
        return Err(SyntaxError { line: text[..at].split('\n').count(), message });
    }
    // Files that were joined with `cat` have a mark at the start of each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
