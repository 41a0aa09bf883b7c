//! Keeps secrets out of text that a server or a guest wrote, since it may quote what we sent.

use std::collections::HashSet;

use crate::text::printable;

pub(crate) const REDACTED: &str = "[redacted]";
/// This many characters in a row from a secret count as a quotation of it.
const RUN: usize = 12;
/// Anything shorter would match ordinary words.
const MIN_SECRET_LEN: usize = 6;

/// `text` made printable, without any part of a secret.
pub(crate) fn redact(text: &str, secrets: &[&str], limit: usize) -> String {
    hide(&printable(text, limit), secrets)
}

/// `text` without any part of a secret, whether whole, truncated or escaped.
pub(crate) fn hide(text: &str, secrets: &[&str]) -> String {
    let mut hidden = vec![false; text.len()];
    for encoding in secrets.iter().flat_map(|secret| encodings(secret)) {
        let run = encoding.chars().count().min(RUN);
        if run < MIN_SECRET_LEN {
            continue;
        }
        // Searching 64 kB of user data for each window of a console would take seconds.
        let candidates: HashSet<&str> = windows(text, run).collect();
        let quoted: HashSet<&str> = windows(&encoding, run).filter(|window| candidates.contains(window)).collect();
        for (i, _) in windows(text, run).enumerate().filter(|(_, window)| quoted.contains(window)) {
            hidden.iter_mut().skip(i).take(run).for_each(|hide| *hide = true);
        }
    }
    let mut clean = String::new();
    for (c, hide) in text.chars().zip(hidden) {
        match hide {
            false => clean.push(c),
            true if clean.ends_with(REDACTED) => {}
            true => clean.push_str(REDACTED),
        }
    }
    clean
}

/// Each `run` characters in a row.
fn windows(text: &str, run: usize) -> impl Iterator<Item = &str> {
    let starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    starts.clone().zip(starts.skip(run)).filter_map(|(from, to)| text.get(from..to))
}

fn encodings(secret: &str) -> [String; 3] {
    let in_json = serde_json::Value::from(secret).to_string();
    let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [printable(secret, usize::MAX), in_json.trim_matches('"').to_owned(), in_form]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_cut_short_or_escaped() {
        let secret = r#"{"user":"é","pw":"hunter2"}"#;
        for echo in [secret, r#"{"user":"é","pw":"hunt"#, r#"{\"user\":\"é\",\"pw\":\"hunter2\"}"#] {
            assert_eq!(redact(&format!("bad value {echo} here"), &[secret], 200), "bad value [redacted] here");
        }
    }

    #[test]
    fn other_text_is_kept() {
        assert_eq!(redact("the key is\nunknown", &["", "key", "0123456789abcdef"], 200), "the key is unknown");
    }
}
