//! The lines of the provider's log that add to a Machine's timeline, whichever provider wrote them.

use std::io::{self, Read};

use ibmcloud_provider::text::printable;
use ibmcloud_provider::{Time, stamp};
use serde::Deserialize;

use super::history::{Entry, History};
use super::lines::each_line;
use crate::cluster::RecordedEvent;

const MAX_LINE_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 253;
/// For a line that has no reason of its own.
const REASON: &str = "Log";

/// How the Go provider's info lines begin that mark a step. It prints the rest at each pass.
const GO_STEPS: [&str; 12] = [
    "created instance",
    "provider id set at machine spec",
    "machine status is \"",
    "machine delete call made successfully",
    "machine replacement now in progress",
    "machine replacement failed",
    "setting machine's status to Provisioning for replacement",
    "reconciling machine triggers delete",
    "not draining machine",
    "not deleting machine",
    "deleting node",
    "machine deletion successful",
];
/// Its errors that are none, and one that it logs again in other words.
const GO_NOISE: [&str; 3] = ["requeue in: ", "has not been given to the machine yet", "error occured while creating"];

#[derive(Debug, PartialEq, Eq)]
struct Line<'a> {
    machine: &'a str,
    warning: bool,
    reason: &'a str,
    message: String,
}

/// Returns the time of the last line.
pub(super) fn read(content: &mut dyn Read, root: usize, history: &mut History) -> io::Result<Option<Time>> {
    let mut last = String::new();
    each_line(content, MAX_LINE_BYTES, |line| {
        // The kubelet puts the time first. klog's own has no year.
        let Some((time, text)) = line.trim_end().split_once(' ') else { return };
        time.clone_into(&mut last);
        let json = text.starts_with('{').then(|| serde_json::from_str::<JsonLine>(text).ok()).flatten();
        let line = json.as_ref().map_or_else(|| klog_line(text).or_else(|| text_line(text)), JsonLine::line);
        let Some(line) = line.filter(|line| is_name(line.machine)) else { return };
        let Ok(at) = time.parse() else { return };
        let event = RecordedEvent {
            subject: line.machine.into(),
            at,
            source: "log".into(),
            warning: line.warning,
            reason: printable(line.reason, 128),
            message: printable(&line.message, 1024),
            ..RecordedEvent::default()
        };
        let likeness = (event.reason.clone(), if line.warning { without_ids(&event.message) } else { line.message });
        history.add(root, event, likeness);
    })?;
    Ok(last.parse().ok())
}

/// `entry` as an event, unless one of the Machine's `events` says as much.
pub(super) fn as_event(entry: Entry, events: &[RecordedEvent]) -> Option<RecordedEvent> {
    let Entry { mut event, last, count, .. } = entry;
    let is_told = |told: &RecordedEvent| {
        (told.at - event.at).num_seconds().abs() <= 2
            && !told.message.is_empty()
            && event.message.ends_with(&told.message)
    };
    if count == 1 && events.iter().any(is_told) {
        return None;
    }
    if count > 1 {
        event.message = format!("{} ({count} times, the last at {})", event.message, stamp(last));
    }
    Some(event)
}

fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || matches!(byte, b'-' | b'.');
    (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// An error that comes again has another trace id, port or time in it. Short numbers, such as a status, count.
fn without_ids(message: &str) -> String {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.len() <= 3 || !word.contains(|c: char| c.is_ascii_digit())).collect()
}

/// `W0817 19:56:48.123456       1 reconciler.go:279] NAME: text`
fn klog_line(text: &str) -> Option<Line<'_>> {
    let (header, rest) = text.split_once("] ").filter(|(header, _)| header.contains(".go:"))?;
    let (machine, message) = rest.split_once(": ")?;
    let warning = header.starts_with(['W', 'E', 'F']);
    let tells = match warning {
        true => !GO_NOISE.iter().any(|noise| message.contains(noise)),
        false => GO_STEPS.iter().any(|step| message.starts_with(step)),
    };
    tells.then(|| Line { machine, warning, reason: REASON, message: message.into() })
}

/// `2026-08-17T19:56:48.123456Z  WARN text machine=NAMESPACE/NAME reason=Reason`, or with `error=text` at its end.
fn text_line(text: &str) -> Option<Line<'_>> {
    let (level, rest) = text.split_once(' ')?.1.trim_start().split_once(' ')?;
    let warning = is_warning(level)?;
    let (message, fields) = rest.rsplit_once(" machine=")?;
    let (key, field) = fields.split_once(' ').unwrap_or((fields, ""));
    own_line(warning, message, key, field.strip_prefix("reason="), field.strip_prefix("error="))
}

/// What `--log-format=json` writes.
#[derive(Deserialize)]
struct JsonLine {
    level: String,
    message: String,
    machine: String,
    reason: Option<String>,
    error: Option<String>,
}

impl JsonLine {
    fn line(&self) -> Option<Line<'_>> {
        own_line(is_warning(&self.level)?, &self.message, &self.machine, self.reason.as_deref(), self.error.as_deref())
    }
}

/// None for the levels below info.
fn is_warning(level: &str) -> Option<bool> {
    match level {
        "INFO" => Some(false),
        "WARN" | "ERROR" => Some(true),
        _ => None,
    }
}

fn own_line<'a>(
    warning: bool,
    message: &str,
    key: &'a str,
    reason: Option<&'a str>,
    error: Option<&str>,
) -> Option<Line<'a>> {
    let message = error.map_or_else(|| message.into(), |error| format!("{message}: {error}"));
    Some(Line { machine: key.split_once('/')?.1, warning, reason: reason.unwrap_or(REASON), message })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(lines: &[&str]) -> Vec<String> {
        let stamped = lines.iter().enumerate().map(|(n, line)| format!("2026-08-17T10:00:{n:02}.5Z {line}\n"));
        let mut history = History::default();
        read(&mut stamped.collect::<String>().as_bytes(), 0, &mut history).unwrap();
        let events = history.of_roots(&[0]).into_values().flatten().filter_map(|entry| as_event(entry, &[]));
        events.map(|event| format!("{} {} {}: {}", event.subject, event.warning, event.reason, event.message)).collect()
    }

    #[test]
    fn of_the_go_providers_lines_only_steps_and_real_errors_are_kept() {
        let found = timeline(&[
            "I0817 10:00:00.1       1 controller.go:173] a: reconciling Machine",
            "E0817 10:00:00.1       1 actuator.go:66] a error: over quota, trace 4f1c-99ab",
            "W0817 10:00:00.1       1 controller.go:426] a: failed to create machine: over quota, trace 4f1c-99ab",
            "W0817 10:00:00.1       1 controller.go:426] a: failed to create machine: over quota, trace 77e0-1b2c",
            "W0817 10:00:00.1       1 controller.go:426] a: failed to create machine: requeue in: 20s",
            "I0817 10:00:00.1       1 reconciler.go:338] a: provider id set at machine spec: ibm://x/0717_1111",
            "I0817 10:00:00.1       1 reconciler.go:338] a: provider id set at machine spec: ibm://x/0717_2222",
            "E0817 10:00:00.1       1 leaderelection.go:1] error retrieving resource lock: timeout",
        ]);
        let expected = [
            "a true Log: failed to create machine: over quota, trace 4f1c-99ab (2 times, the last at 2026-08-17T10:00:03Z)",
            "a false Log: provider id set at machine spec: ibm://x/0717_1111",
            "a false Log: provider id set at machine spec: ibm://x/0717_2222",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn our_own_lines_are_read_as_the_logger_writes_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logger = || tracing_subscriber::fmt().with_writer(file.as_file().try_clone().unwrap()).with_target(false);
        let log = |name: &str| {
            let (machine, reason, error) = (format!("ns/{name}"), "BootOverdue", "no answer");
            tracing::warn!(%machine, %reason, "It is late.");
            tracing::warn!(%machine, %error, "the pass failed");
            tracing::info!(namespace = "ns", "starting");
        };
        tracing::subscriber::with_default(logger().with_ansi(false).finish(), || log("a"));
        tracing::subscriber::with_default(logger().json().flatten_event(true).finish(), || log("b"));

        let written = std::fs::read_to_string(file.path()).unwrap();
        let lines = |name| {
            [format!("{name} true BootOverdue: It is late."), format!("{name} true Log: the pass failed: no answer")]
        };
        assert_eq!(timeline(&written.lines().collect::<Vec<_>>()), [lines("a"), lines("b")].concat());
    }
}
