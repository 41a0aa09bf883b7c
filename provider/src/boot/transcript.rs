//! What a serial console printed, cleaned and read for what Ignition did.

use super::UserData;
use crate::Time;
use crate::redact::{REDACTED, hide};
use crate::text::printable;

const TAIL_BYTES: usize = 16 * 1024;
const LINE_CHARS: usize = 500;
/// Begins a colour code or a cursor movement.
const CSI: &str = "\x1b[";

/// `Ignition finished successfully` is not among these: it ends every stage, so a stuck machine has printed it too.
const APPLIED: [&str; 2] = ["files passed", "Ignition: user-provided config was applied"];
/// A guest that was given no config reaches a login prompt too.
const NO_CONFIG: [&str; 2] = ["Continuing without a config", "no config provided by user"];
const ERRORS: [&str; 4] = ["GET error:", "GET result:", "failed to fetch config:", "Ignition failed:"];
/// What follows one of these is a secret.
const SECRET_LABELS: [&str; 7] = ["bearer", "authorization", "token", "password", "secret", "apikey", "api_key"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Transcript {
    /// The last lines, without control characters and tokens.
    pub tail: String,
    /// Ignition applied a config.
    pub ignited: bool,
    /// Ignition's last error, unless it went on to succeed.
    pub last_error: Option<String>,
}

impl Transcript {
    pub(crate) fn read(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let lines: Vec<String> = text.split(['\n', '\r']).map(clean).filter(|line| !line.is_empty()).collect();
        let shows = |marks: &[&str]| lines.iter().any(|line| marks.iter().any(|mark| line.contains(mark)));
        let banner = shows(&["Ignition: ran on"]) || lines.iter().any(|line| line.ends_with(" login:"));
        let last_result = lines.iter().rev().find_map(|line| {
            let start = ERRORS.iter().chain(&NO_CONFIG).filter_map(|mark| line.find(mark)).min()?;
            line.get(start..)
        });
        let mut size = 0;
        let fits = |line: &&String| {
            size += line.len() + 1;
            size <= TAIL_BYTES
        };
        let mut tail: Vec<&str> = lines.iter().rev().take_while(fits).map(String::as_str).collect();
        tail.reverse();
        Self {
            tail: tail.join("\n"),
            ignited: (shows(&APPLIED) || banner) && !shows(&NO_CONFIG),
            last_error: last_result.filter(|word| !word.starts_with("GET result: OK")).map(|word| printable(word, 300)),
        }
    }

    /// Ignition prints a config that fails, and a script may print itself.
    pub(crate) fn without(self, user_data: &str) -> Self {
        let last_error = self.last_error.map(|error| hide_user_data(&error, user_data));
        Self { tail: hide_user_data(&self.tail, user_data), last_error, ..self }
    }

    pub(crate) fn summary(&self) -> String {
        match &self.last_error {
            _ if self.ignited => "The console shows that Ignition ran.".into(),
            Some(error) => format!("Ignition's last error on the console: {}.", error.trim_end_matches('.')),
            None if self.tail.is_empty() => "The console was silent, which proves nothing.".into(),
            None => "The console showed neither an error nor a success of Ignition.".into(),
        }
    }
}

/// `text` without any part of the user data except the address of its Ignition source, which explains a stuck boot.
pub(crate) fn hide_user_data(text: &str, user_data: &str) -> String {
    match UserData::read(user_data, Time::MIN_UTC).source {
        Some(source) => hide(text, &user_data.split(&source).collect::<Vec<_>>()),
        None => hide(text, &[user_data]),
    }
}

/// Drops colour codes and the like whole: blanking the escape alone would leave `[0m` inside a word.
fn strip_escapes(line: &str) -> String {
    // anstream would join the words around a control character, and let a stray escape swallow what follows it.
    // Line noise could then hide a sign of boot, or the label of a secret.
    let parts = line.split(CSI).map(|part| part.replace('\x1b', "").replace(char::is_control, " "));
    anstream::adapter::strip_str(&parts.collect::<Vec<_>>().join(CSI)).to_string()
}

fn clean(line: &str) -> String {
    let mut labelled = false;
    let words: Vec<String> = printable(&strip_escapes(line), usize::MAX)
        .split(' ')
        .map(|word| {
            let label = is_secret_label(word) || (labelled && word.eq_ignore_ascii_case("basic"));
            let hide = std::mem::replace(&mut labelled, label) && !label;
            if hide { REDACTED.into() } else { redact(word) }
        })
        .collect();
    printable(&words.join(" "), LINE_CHARS)
}

fn is_secret_label(word: &str) -> bool {
    let lower = word.to_lowercase();
    let bare = lower.trim_end_matches(|c: char| !c.is_alphanumeric());
    // A bare word, as in "the token expired", labels nothing.
    let introduces = bare.len() < lower.len() || bare.ends_with("bearer");
    introduces && SECRET_LABELS.iter().any(|label| bare.ends_with(label))
}

/// Hides a URL's credentials and query, the value in `token=…`, and any long opaque run.
fn redact(word: &str) -> String {
    let mut word = word.to_owned();
    if let Some((scheme, rest)) = word.split_once("://") {
        let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, "?[redacted]"));
        word = format!("{scheme}://{}{query}", place.rsplit_once('@').map_or(place, |(_, host)| host));
    } else if let Some((label, value)) = word.match_indices(['=', ':']).find_map(|(at, _)| {
        word.split_at_checked(at + 1)
            .filter(|(label, value)| is_secret_label(label) && value.chars().any(char::is_alphanumeric))
    }) {
        // `Authorization:Bearer` only introduces the secret.
        return if is_secret_label(value) { word } else { format!("{label}{REDACTED}") };
    }
    let opaque = |c: char| c.is_ascii_alphanumeric() || "+_-=".contains(c);
    let runs: Vec<&str> = word.split(|c| !opaque(c)).filter(|run| looks_random(run)).collect();
    runs.into_iter().fold(word.clone(), |word, run| word.replace(run, REDACTED))
}

/// Host names and unit names are long too, but are short words joined by hyphens, in one letter case.
fn looks_random(run: &str) -> bool {
    let has = |test: fn(&char) -> bool| run.chars().any(|c| test(&c));
    let mixed = has(char::is_ascii_uppercase) && has(char::is_ascii_lowercase) && has(char::is_ascii_digit);
    let hex = run.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (run.len() >= 20 && mixed) || (run.len() >= 32 && (hex || !run.contains('-')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Transcript {
        Transcript::read(text.as_bytes())
    }

    #[test]
    fn only_an_applied_config_counts_as_ignited() {
        for (text, ignited) in [
            ("ignition[1]: files: \x1b[0;32mfiles\x1b[0m passed", true),
            ("Ignition: user-provided config was applied", true),
            ("Ignition: ran on 2030/01/01 (this boot)", true),
            ("worker-0 login: ", true),
            ("Ignition finished successfully\nGET result: OK\nfetch passed", false),
            ("Ignition: no config provided by user\nlocalhost login: ", false),
            ("Continuing without a config...\nfiles passed", false),
            ("", false),
        ] {
            assert_eq!(read(text).ignited, ignited, "{text:?}");
        }
    }

    #[test]
    fn the_last_error_is_reported_unless_a_fetch_succeeded_after_it() {
        let errors =
            "[1.0] ignition[1]: GET error: refused\r\n[2.0] ignition[1]: GET result: Internal Server Error\r\n";
        assert_eq!(read(errors).summary(), "Ignition's last error on the console: GET result: Internal Server Error.");
        assert_eq!(read(&format!("{errors}GET result: OK")).last_error, None);
        assert_eq!(read(&format!("{errors}files passed")).summary(), "The console shows that Ignition ran.");
        assert!(read("Stage: fetch").summary().contains("neither"));
    }

    #[test]
    fn secrets_are_hidden_and_what_helps_is_not() {
        for (line, cleaned) in [
            ("GET https://u:p@host:22623/config?t=1", "GET https://host:22623/config?[redacted]"),
            ("Authorization: Bearer abc", "Authorization: Bearer [redacted]"),
            ("Authorization: Basic dTpw", "Authorization: Basic [redacted]"),
            ("map[Authorization:[Bearer abc]]", "map[Authorization:[Bearer [redacted]"),
            ("ro api_key=abc quiet", "ro api_key=[redacted] quiet"),
            (r#"{"password": "abc"}"#, r#"{"password": [redacted]"#),
            ("got eyJhbGciOiJSUzI1NiIsInR5cCI6.x", "got [redacted].x"),
            ("got abcdefghijklmnopqrstuvwxyz234567", "got [redacted]"),
            ("a stray \x1bescape", "a stray escape"),
            ("got 0123456789abcdef0123456789abcdef", "got [redacted]"),
            ("got 01234567-89ab-cdef-0123-456789abcdef", "got [redacted]"),
        ] {
            assert_eq!(read(line).tail, cleaned);
        }
        for line in [
            "Reached target Basic System.",
            "the token expired",
            "IPv6 on CPU0_RESERVED_FOR_KERNEL",
            "demo-x7k2p-database-worker-us-south-1-abcde login:",
            "dial tcp 10.0.0.4:22623: connect: network is unreachable",
            "NetworkManagerWaitOnline started",
        ] {
            assert_eq!(read(line).tail, line);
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
    fn line_noise_swallows_nothing() {
        for noise in ["\x1b]0;title", "\x1bP", "\x1bX", "\x1b", "\x1b[1;\n", "\u{9d}", "\0"] {
            assert!(read(&format!("{noise}files passed")).ignited, "{noise:?}");
            assert!(read(&format!("{noise}\nfiles passed")).ignited, "{noise:?}");
        }
        assert_eq!(read("\x1btoken=abc Bearer\0abc").tail, "token=[redacted] Bearer [redacted]");
    }

    #[test]
    fn the_tail_is_the_last_whole_lines_that_fit() {
        let text: String = (0..5000).map(|i| format!("line {i:04}\n")).collect();
        let tail = read(&text).tail;
        assert_eq!((tail.lines().next(), tail.lines().last()), (Some("line 3362"), Some("line 4999")));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_give_bounded_text_without_control_characters(
            pieces in prop::collection::vec(prop_oneof![
                prop::collection::vec(any::<u8>(), 0..20),
                "(\x1b\\[|GET error:|://|token=|[?@:= é\n]|Bearer ){0,6}".prop_map(String::into_bytes),
            ], 0..60),
        ) {
            let transcript = Transcript::read(&pieces.concat());
            prop_assert!(transcript.tail.len() <= TAIL_BYTES);
            prop_assert!(!transcript.tail.replace('\n', "").contains(char::is_control));
            prop_assert!(!transcript.summary().contains(char::is_control));
        }
    }
}
