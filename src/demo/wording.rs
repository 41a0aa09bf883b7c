//! The loop's own messages, made short enough to follow as they go by.

use std::fmt;
use std::time::Duration;

use chrono::DateTime;
use ibmcloud_provider::machine::names::condition::NODE_JOINED;
use ibmcloud_provider::machine::{Machine, Verdict};
use ibmcloud_provider::{Time, between};

/// Such as `15m05s`.
pub(super) fn minutes(elapsed: Duration) -> String {
    format!("{}m{:02}s", elapsed.as_secs() / 60, elapsed.as_secs() % 60)
}

/// A Machine's state in one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Label {
    New,
    Waiting,
    Verdict(Verdict),
    Deleting,
    Gone,
    /// A rollout's, while it does not go on.
    Halted,
    /// No state, but the verb of a change to the fleet.
    Change(&'static str),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Verdict(verdict) => write!(f, "{verdict}"),
            Self::Change(verb) => f.write_str(verb),
            other => write!(f, "{other:?}"),
        }
    }
}

/// A Machine's label and status message. None while it has no message.
pub(super) fn status(machine: &Machine, removed: bool) -> Option<(Label, String)> {
    let (state, message) = match (machine.verdict(), machine.waiting_for()) {
        _ if removed => (Label::Gone, "Its VSI is gone, so the Machine is released."),
        (_, message) if machine.is_deleting() => (Label::Deleting, message?),
        (Some(Verdict::Joined), _) => {
            (Label::Verdict(Verdict::Joined), &*machine.status.condition(NODE_JOINED)?.message)
        }
        (Some(verdict), message) => (Label::Verdict(verdict), message?),
        (None, message) => (Label::Waiting, message?),
    };
    Some((state, message.into()))
}

/// `message` with its times counted from `start`, and only the end of each id.
pub(super) fn shorten(message: &str, start: Time) -> String {
    let shorten = |word: &str| {
        let core = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        if let Ok(time) = DateTime::parse_from_rfc3339(core) {
            word.replace(core, &minutes(between(start, time.to_utc())))
        } else if core.len() >= 36 && core.chars().all(|c| c.is_ascii_hexdigit() || c == '-' || c == '_') {
            word.replace(core, &format!("..{}", core.get(core.len() - 6..).unwrap_or(core)))
        } else {
            word.into()
        }
    };
    message.split_whitespace().map(shorten).collect::<Vec<_>>().join(" ")
}

/// `text` in lines of at most `width`, where its words allow. All but the first are indented by `indent`, which counts.
pub(super) fn wrap(text: &str, indent: usize, width: usize) -> String {
    let options = textwrap::Options::new(width.saturating_sub(indent)).break_words(false);
    textwrap::wrap(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        .join(&format!("\n{:indent$}", ""))
}
