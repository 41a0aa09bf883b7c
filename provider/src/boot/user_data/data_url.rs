//! `data:` URLs by Ignition's rules, which are stricter than a browser's.

use base64::Engine as _;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

const TYPES: [&str; 9] = ["text", "image", "audio", "video", "application", "message", "multipart", "x-", "X-"];

/// Go needs the padding, and does not mind stray bits before it.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

pub(super) fn base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text).ok()
}

/// The bytes in a data URL, or what is wrong with it.
pub(super) fn decode(url: &str) -> Result<Vec<u8>, &'static str> {
    let rest = url.strip_prefix("data:").ok_or("must start with data: in lower case")?;
    let header = split_outside_quotes(rest, ',').next().unwrap_or_default();
    let payload = rest.get(header.len() + 1..).ok_or("is a data URL without a comma before its data")?;
    let media_type = header.strip_suffix(";base64");
    if !is_media_type(media_type.unwrap_or(header)) {
        Err("is a data URL with a malformed media type; data:;base64, is a valid start")
    } else if media_type.is_some() {
        base64(payload).ok_or("is a data URL whose data is not standard, padded base64")
    } else if payload.contains(|c: char| !c.is_ascii_graphic() || "<>#\"{}|\\^[]`".contains(c)) {
        Err("is a data URL with a character that must be percent-encoded, such as a space, a quote or a brace")
    } else if has_bad_escape(payload) {
        Err("is a data URL with a % that two hex digits do not follow")
    } else {
        Ok(percent_encoding::percent_decode_str(payload).collect())
    }
}

pub(super) fn has_bad_escape(text: &str) -> bool {
    text.split('%').skip(1).any(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() < 2)
}

fn is_media_type(text: &str) -> bool {
    let is_token = |text: &str| text.chars().all(|c| c.is_ascii_graphic() && !"()<>@,;:\\\"/[]?=".contains(c));
    let is_type = |(kind, subtype): (&str, &str)| {
        TYPES.iter().any(|known| kind.starts_with(known)) && is_token(kind) && is_token(subtype)
    };
    let is_parameter = |(name, value): (&str, &str)| {
        !name.is_empty() && is_token(name) && !value.is_empty() && (is_token(value) || value.starts_with('"'))
    };
    let mut parts = split_outside_quotes(text, ';');
    parts.next().is_some_and(|first| first.is_empty() || first.split_once('/').is_some_and(is_type))
        && parts.all(|part| part.split_once('=').is_some_and(is_parameter))
}

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    text.split(move |c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == separator && !quoted
    })
}
