//! Keeps secrets out of text that a server or a guest wrote, since it may quote what we sent.

use std::collections::HashSet;

use crate::Time;
use crate::boot::UserData;
use crate::text::printable;

/// This many characters in a row from a secret count as a quotation of it.
const RUN: usize = 12;
/// Anything shorter would match ordinary words.
const SHORTEST_SECRET: usize = 6;

/// `text` made printable, without any stretch of a secret.
pub(crate) fn redact(text: &str, secrets: &[&str], limit: usize) -> String {
    hide(&printable(text, limit), secrets)
}

/// `text` without any stretch of user data, but for the address of its Ignition source, which explains a stuck boot.
pub(crate) fn hide_user_data(text: &str, user_data: &str) -> String {
    match UserData::read(user_data, Time::MIN_UTC).source {
        Some(source) => hide(text, &user_data.split(&source).collect::<Vec<_>>()),
        None => hide(text, &[user_data]),
    }
}

/// `text` without any stretch of a secret, be it whole, cut short or escaped.
fn hide(text: &str, secrets: &[&str]) -> String {
    let mut hidden = vec![false; text.len()];
    for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
        let run = spelling.chars().count().min(RUN);
        if run < SHORTEST_SECRET {
            continue;
        }
        // Searching 64 kB of user data for each stretch of a console would take seconds.
        let candidates: HashSet<&str> = stretches(text, run).collect();
        let quoted: HashSet<&str> = stretches(&spelling, run).filter(|stretch| candidates.contains(stretch)).collect();
        for (i, _) in stretches(text, run).enumerate().filter(|(_, stretch)| quoted.contains(stretch)) {
            hidden.iter_mut().skip(i).take(run).for_each(|hide| *hide = true);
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

/// Each `run` characters in a row.
fn stretches(text: &str, run: usize) -> impl Iterator<Item = &str> {
    let starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    starts.clone().zip(starts.skip(run)).filter_map(|(from, to)| text.get(from..to))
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
    fn user_data_is_hidden_and_its_ignition_source_is_not() {
        let stub = r#"{"ignition":{"config":{"merge":[{"source":"https://mcs.invalid/worker?k=open-sesame-now"}]}}}"#;
        let error = r#"Get "https://mcs.invalid/worker": refused"#;
        assert_eq!(
            hide_user_data(&format!("{error}\nsent open-sesame-now"), stub),
            format!("{error}\nsent [redacted]")
        );
        assert_eq!(hide_user_data("+ join --with hunter2", "#!/bin/sh -x\njoin --with hunter2"), "+[redacted]");
    }

    #[test]
    fn other_text_is_kept() {
        assert_eq!(redact("the key is\nunknown", &["", "key", "0123456789abcdef"], 200), "the key is unknown");
    }
}
