//! Keeps secrets out of text that a server wrote, since it may quote our request.

use crate::text::printable;

/// This many characters in a row from a secret count as a quotation of it.
const RUN: usize = 12;
/// Anything shorter would match ordinary words.
const SHORTEST_SECRET: usize = 6;

/// `text` made printable, without any stretch of a secret, be it whole, cut short or escaped.
pub(super) fn redact(text: &str, secrets: &[&str], limit: usize) -> String {
    let text = printable(text, limit);
    let starts: Vec<usize> = text.char_indices().map(|(start, _)| start).chain([text.len()]).collect();
    let mut hidden = vec![false; starts.len()];
    for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
        let run = spelling.chars().count().min(RUN);
        if run < SHORTEST_SECRET {
            continue;
        }
        for (i, (&from, &to)) in starts.iter().zip(starts.iter().skip(run)).enumerate() {
            if text.get(from..to).is_some_and(|stretch| spelling.contains(stretch)) {
                hidden.iter_mut().skip(i).take(run).for_each(|hide| *hide = true);
            }
        }
    }
    let mut clean = String::new();
    for (c, hide) in text.chars().zip(hidden) {
        match hide {
            false => clean.push(c),
            true if clean.ends_with("[redacted]") => {}
            true => clean.push_str("[redacted]"),
        }
    }
    clean
}

fn spellings(secret: &str) -> [String; 3] {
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
