//! Values that must never be shown or stored, and text that must never be acted on.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use mock_ibmcloud::{Change, Reason};
use serde_json::json;

// Plain words, so that no rule about what looks random can hide them.
pub const API_KEY: &str = "marker-key/open+sesame-please";
pub const USER_DATA_MARKER: &str = "correct-horse-battery-staple";
pub const IGNITION_SOURCE: &str = "https://ignition.invalid:22623/config/worker";
/// It would clear a terminal, set its title, forge a line, and reverse what follows.
pub const HOSTILE: &str = "\x1b[2J\x1b]0;title\x07\u{9b}1m\r\nforged\u{202e} you sent";

pub fn marked_user_data() -> String {
    let source = json!({"source": IGNITION_SOURCE, "httpHeaders": [{"name": "Pass", "value": USER_DATA_MARKER}]});
    json!({"ignition": {"version": "3.2.0", "config": {"merge": [source]}}}).to_string()
}

/// A guest whose console quotes its user data.
pub fn telling_console() -> Change {
    let error = format!("ignition[1]: GET error: Get \"{IGNITION_SOURCE}\": connection refused {USER_DATA_MARKER}");
    Change::ConsoleText(format!("{HOSTILE}\r\nFull config: {}\r\n{error}\r\n", marked_user_data()))
}

/// A VSI whose reason for being stopped quotes its user data.
pub fn telling_status() -> Change {
    Change::StatusBecause("stopped".into(), Reason::new(HOSTILE, &format!("{HOSTILE} {}", marked_user_data())))
}

/// Fails if `text` holds 14 characters in a row of any of `secrets`, be it plain, in a form or in base64.
#[track_caller]
pub fn assert_hidden<'a>(secrets: impl IntoIterator<Item = &'a str>, text: &str) {
    let spell = |secret: &str| {
        let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        // Where it lies in longer data decides its base64.
        let encoded = [0, 1, 2].map(|skipped| BASE64_STANDARD.encode(&secret[skipped..]));
        encoded.into_iter().chain([secret.to_owned(), in_form])
    };
    let spellings: Vec<String> = secrets.into_iter().flat_map(spell).collect();
    let stretches: HashSet<&[u8]> = spellings.iter().flat_map(|spelling| spelling.as_bytes().windows(14)).collect();
    for line in text.lines().collect::<HashSet<_>>() {
        let shown = line.as_bytes().windows(14).find(|stretch| stretches.contains(stretch));
        assert_eq!(shown.map(String::from_utf8_lossy), None, "it shows in {line:?}");
    }
}

/// Fails if [`HOSTILE`] has reached `text` with any of its effects.
#[track_caller]
pub fn assert_is_text(text: &str) {
    for line in text.split('\n') {
        assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}') && !line.starts_with("forged"), "{line:?}");
    }
}
