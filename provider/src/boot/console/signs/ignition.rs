//! Ignition's own messages.

use super::{FetchError, Sign, fetch};
use crate::boot::console::line::{Message, has};
use crate::boot::{Cause, Stage};

const LATER_STAGES: [&str; 5] = ["kargs", "disks", "mount", "files", "umount"];
/// Files and units that no image's base config has.
const FROM_CONFIG: [&str; 4] =
    ["/etc/kubernetes/", "/etc/machine-config-daemon/", "kubelet.service", "machine-config-daemon-"];

pub(super) fn read(message: &Message) -> Option<Sign> {
    let text = without_level(message.text);
    // Part of the config that a failed stage prints.
    if text.starts_with(['"', '{', '}', '[', ']']) {
        return None;
    }
    if let Some(stage) = text.strip_prefix("Stage: ") {
        return stage_named(stage).map(Sign::Ignition);
    }
    if let Some(reason) = text.strip_prefix("Ignition failed: ") {
        return Some(Sign::IgnitionFailed(cause(reason)));
    }
    if let Some(reason) =
        ["failed to fetch config: ", "failed to acquire config: "].iter().find_map(|it| text.strip_prefix(it))
    {
        // Every boot with a remote config says this, before it brings up the network.
        return if reason.contains("requires networking") {
            Some(Sign::NeedsNetwork)
        } else {
            Some(cause(reason)).filter(|cause| *cause != Cause::Emergency).map(Sign::IgnitionFailed)
        };
    }
    let stage = text.split_once(": ").and_then(|(name, _)| stage_named(name));
    if message.speaker.is_empty() && stage.is_none() && !text.starts_with("GET ") && !text.contains("config") {
        return None;
    }
    if let Some((_, request)) = text.split_once("GET ") {
        return if let Some(error) = request.strip_prefix("error: ") {
            fetch::error(error).map(Sign::FetchFailed)
        } else if let Some(status) = request.strip_prefix("result: ") {
            Some(fetch::status(status).map_or(Sign::Fetched, Sign::FetchFailed))
        } else {
            request.contains(": attempt #").then_some(Sign::Attempt)
        };
    }
    match text {
        "files: files passed" | "files passed" => Some(Sign::FilesPassed),
        "fetch: fetch passed" | "fetch passed" => Some(Sign::Ignition(Stage::Provision)),
        _ if stage == Some(Stage::Provision) && text.contains("[started] waiting for devices") => {
            Some(Sign::Waits(Stage::Provision))
        }
        _ if text.starts_with("files: ") && has(text, &FROM_CONFIG) => Some(Sign::WritesConfig),
        _ if stage == Some(Stage::Provision) => Some(Sign::Ignition(Stage::Provision)),
        _ if has(text, &["Continuing without a config", "not a config (", "provider config was empty"]) => {
            Some(Sign::NoConfig)
        }
        _ if text.starts_with("config drive") && text.ends_with("Waiting...") => Some(Sign::Waits(Stage::Fetch)),
        _ if ["error at ", "error: ", "Unable to ", "invalid "].iter().any(|start| text.starts_with(start)) => {
            (!message.speaker.is_empty() || text.starts_with("error at ")).then_some(Sign::Detail)
        }
        _ => None,
    }
}

/// Whether a message about a request comes from a stage after the fetch, which gets a file and not the config.
pub(in crate::boot::console) fn is_for_a_file(message: &Message) -> bool {
    without_level(message.text).split_once(": ").is_some_and(|(name, _)| LATER_STAGES.contains(&name))
}

/// Ignition puts a level first when it logs to stdout.
fn without_level(text: &str) -> &str {
    let levels = ["INFO : ", "DEBUG : ", "WARNING : ", "ERROR : ", "CRITICAL : "];
    levels.iter().find_map(|level| text.strip_prefix(level)).unwrap_or(text)
}

pub(super) fn stage_named(name: &str) -> Option<Stage> {
    match name {
        "fetch" | "fetch-offline" => Some(Stage::Fetch),
        _ => LATER_STAGES.contains(&name).then_some(Stage::Provision),
    }
}

/// Why Ignition gave up.
fn cause(reason: &str) -> Cause {
    const DISK: [&str; 11] = [
        "create partitions",
        "create filesystems",
        "create raids",
        "create luks",
        "failed to wait on",
        "mkfs",
        "sgdisk",
        "\"mount\"",
        "failed to mount",
        "no space left",
        "read-only file system",
    ];
    const CONFIG: [&str; 14] = [
        "config is not valid",
        "config version",
        "invalid character",
        "unexpected end of JSON",
        "not a config",
        "PEM block",
        "x509: malformed",
        "unsupported source scheme",
        "hash verification failed",
        "gzip: invalid",
        "illegal base64",
        "failed to create users",
        "failed to create units",
        "failed to create files",
    ];
    if reason.contains("fetch advertisement") {
        tang_cause(reason)
    } else if is_io_error(reason) || has(reason, &DISK) {
        Cause::Disk
    } else if has(reason, &["resource not found", "failed to fetch resource"]) {
        Cause::HttpError
    } else if has(reason, &["resource in time", "deadline exceeded"]) {
        Cause::Timeout
    } else if has(reason, &CONFIG) {
        Cause::ConfigInvalid
    } else if let Some(FetchError::Own(cause) | FetchError::Lasting(cause)) = fetch::error(reason) {
        cause
    } else {
        Cause::Emergency
    }
}

/// Clevis asks a Tang server with curl, and does not always pass on its error.
fn tang_cause(reason: &str) -> Cause {
    let reason = reason.to_lowercase();
    let causes = [
        ("could not resolve", Cause::Dns),
        ("connection refused", Cause::Refused),
        ("timed out", Cause::Timeout),
        ("no route to host", Cause::NoNetwork),
        ("network is unreachable", Cause::NoNetwork),
        ("returned error", Cause::HttpError),
    ];
    causes.into_iter().find(|(mark, _)| reason.contains(mark)).map_or(Cause::Emergency, |(_, cause)| cause)
}

pub(in crate::boot::console) fn is_io_error(text: &str) -> bool {
    text.contains("nput/output error")
}
