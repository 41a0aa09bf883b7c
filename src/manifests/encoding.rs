//! Bytes to text, whichever way an editor or a shell saved them.

use super::yaml::SyntaxError;

/// UTF-8 or UTF-16, with or without a byte-order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<String, SyntaxError> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map(str::to_owned)
            .map_err(|error| 1 + bytes.iter().take(error.valid_up_to()).filter(|byte| **byte == b'\n').count()),
    };
    // The parser takes a NUL for the end of the text, which would hide the rest of a damaged file.
    let text =
        text.and_then(|text| text.split('\n').position(|line| line.contains('\0')).map_or(Ok(text), |i| Err(i + 1)));
    let text =
        text.map_err(|line| SyntaxError { line, message: "not UTF-8 or UTF-16 text; save it as UTF-8".into() })?;
    // Files that were joined with `cat` have a mark at the start of each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

/// The text, or the line on which it breaks off.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let mut units = char::decode_utf16(pairs.iter().copied().map(unit)).peekable();
    let text: String = std::iter::from_fn(|| units.next_if(Result::is_ok)?.ok()).collect();
    if units.peek().is_none() && odd_byte.is_empty() { Ok(text) } else { Err(text.split('\n').count()) }
}
