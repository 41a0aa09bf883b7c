//! Bytes of a console, as one line of plain text.

use crate::text::is_invisible;

/// A longer line is cut, so that a guest cannot make us hold more.
pub(super) const LINE_BYTES: usize = 1024;
const ESC: char = '\x1b';

/// `bytes` without escapes and control characters, and with single spaces. Secrets are still in it.
pub(super) fn plain(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut line = String::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(c) = rest.next() {
        if c == ESC {
            rest = after_escape(rest.as_str()).chars();
        } else if c.is_ascii_graphic() || !(c.is_whitespace() || is_invisible(c)) {
            line.push(c);
        } else if !line.is_empty() && !line.ends_with(' ') {
            line.push(' ');
        }
    }
    if line.len() > LINE_BYTES {
        line.truncate(line.floor_char_boundary(LINE_BYTES));
        cut_last_word(&mut line);
    }
    line.truncate(line.trim_end().len());
    line
}

/// Half of a word may be half of a secret, without the part by which it is known for one.
pub(super) fn cut_last_word(line: &mut String) {
    line.truncate(line.rfind(' ').map_or(0, |space| space + 1));
    line.push('…');
}

/// What follows the sequence that an escape began.
///
/// A terminal's parser lets a stray escape swallow the rest of the line. Line noise could then hide a sign of boot, or
/// the label of a secret, so only whole sequences are dropped.
fn after_escape(rest: &str) -> &str {
    let after = if let Some(control) = rest.strip_prefix('[') {
        let last = control.trim_start_matches(|c| matches!(c, '0'..='?' | '!'));
        Some(last.strip_prefix(|c| matches!(c, '@'..='~')).unwrap_or(last))
    } else if rest.starts_with([']', 'P']) {
        let end = rest.trim_start_matches(|c| c != ESC && c != '\x07');
        end.strip_prefix('\x07').or_else(|| end.strip_prefix("\x1b\\"))
    } else if let Some(charset) = rest.strip_prefix(['(', ')']) {
        charset.strip_prefix(['B', '0'])
    } else {
        rest.strip_prefix(['M', 'c', '7', '8', '=', '>']).filter(|after| after.is_empty() || after.starts_with(ESC))
    };
    after.unwrap_or(rest)
}

/// At most `limit` characters. The middle goes, because an error names its subject first and its reason last.
pub(super) fn shorten(line: &str, limit: usize) -> String {
    let count = line.chars().count();
    if count <= limit {
        return line.into();
    }
    // Half a digest names no image.
    let digest_end = line.split_once("@sha256:").map(|(name, _)| name.chars().count() + "@sha256:".len() + 64);
    let head = digest_end.filter(|end| *end <= limit * 3 / 4).unwrap_or_default().max(limit / 2);
    line.chars().take(head).chain(['…']).chain(line.chars().skip(count + head + 1 - limit)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_sequences_go_and_a_stray_escape_swallows_nothing() {
        for (raw, cleaned) in [
            ("[\x1b[0;32m  OK  \x1b[0m] Started", "[ OK ] Started"),
            ("\x1bM", ""),
            ("\x1bc\x1b[?7l\x1b[2JSeaBIOS", "SeaBIOS"),
            ("\x1b]8;;file://x\x07link\x1b]8;;\x1b\\ on", "link on"),
            ("a stray \x1bescape", "a stray escape"),
            ("\x1b]0;title files passed", "]0;title files passed"),
            ("a\0b\u{9d}c\u{202e}d", "a b c d"),
        ] {
            assert_eq!(plain(raw.as_bytes()), cleaned);
        }
    }

    #[test]
    fn a_long_line_keeps_both_ends() {
        assert_eq!(shorten("aébcdéf", 5), "aé…éf");
        assert_eq!(shorten("aébcd", 5), "aébcd");
        let image = format!("{}.invalid/a@sha256:{}", "r".repeat(100), "0f".repeat(32));
        let short = shorten(&format!("{image}: {} denied", "x ".repeat(200)), 300);
        assert!(short.starts_with(&image) && short.ends_with("denied") && short.chars().count() == 300);
    }
}
