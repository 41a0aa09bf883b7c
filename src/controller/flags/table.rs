//! Every flag, with its help and its effect.

use std::time::Duration;

use ibmcloud_provider::machine::{Settings, parse_duration};

use super::Flags;
use super::syntax::boolean;

/// Each flag's name, what the help calls its value (a switch has none), and its help.
pub(super) const FLAGS: &[(&str, &str, &str)] = &[
    ("namespace", "NAME", "Manage this namespace only (default: all)"),
    ("kubeconfig", "PATH", "The cluster (default: KUBECONFIG, or else the pod's service account)"),
    ("feature-gates", "NAME=BOOL,...", "Only MachineAPIMigration has an effect"),
    ("max-concurrent-reconciles", "N", "How many Machines are worked on at once (default 64)"),
    ("poll-interval", "DURATION", "How often a booting VSI is read (default 30s)"),
    ("leader-elect", "", "Work only while holding the lease"),
    ("leader-elect-resource-namespace", "NAME", "Where the lease is (default: the pod's namespace)"),
    ("leader-elect-lease-duration", "DURATION", "How long others wait for a silent leader (default 120s)"),
    ("leader-elect-renew-deadline", "DURATION", "When a leader that cannot renew exits (default 11/12 of that)"),
    ("leader-elect-retry-period", "DURATION", "How often the lease is renewed or tried (default 2/11 of that)"),
    ("health-addr", "ADDRESS", "Serves /healthz and /readyz; 0 for none (default :9440)"),
    ("metrics-bind-address", "ADDRESS", "Serves /metrics; 0 for none (default :8081)"),
    ("v", "LEVEL", "4 adds debug lines, and 5 trace lines (default 0)"),
    ("log-format", "FORMAT", "text or json (default text)"),
    ("version", "", "Print the version and exit"),
    ("help", "", "Print this and exit"),
    ("h", "", "The same"),
];

/// klog's flags, which some release of the Go provider accepts. Logs always go to standard error.
pub(super) const IGNORED_SWITCHES: &[&str] = &[
    "add_dir_header",
    "alsologtostderr",
    "legacy_stderr_threshold_behavior",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
pub(super) const IGNORED_VALUES: &[&str] = &[
    "alsologtostderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "vmodule",
];

/// Each flag's name, and whether it is a switch.
pub(super) fn known() -> Vec<(&'static str, bool)> {
    let with_value = Settings::NAMES.iter().chain(IGNORED_VALUES).map(|name| (*name, false));
    let switches = IGNORED_SWITCHES.iter().map(|name| (*name, true));
    FLAGS.iter().map(|(name, value, _)| (*name, value.is_empty())).chain(with_value).chain(switches).collect()
}

pub(super) fn apply(flags: &mut Flags, name: &str, text: &str) -> Result<(), String> {
    match name {
        "namespace" => flags.namespace = namespace(text)?,
        "kubeconfig" => flags.kubeconfig = (!text.is_empty()).then(|| text.into()),
        "feature-gates" => feature_gates(flags, text)?,
        "max-concurrent-reconciles" => {
            flags.workers = text.parse().ok().filter(|count| *count >= 1).ok_or("must be a whole number, 1 or more")?;
        }
        "poll-interval" => flags.options.poll_interval = duration(text)?,
        "leader-elect" => flags.leader_elect = boolean(text)?,
        "leader-elect-resource-namespace" => flags.lease_namespace = namespace(text)?,
        "leader-elect-lease-duration" => flags.lease_duration = duration(text)?,
        "leader-elect-renew-deadline" => flags.renew_deadline = Some(duration(text)?),
        "leader-elect-retry-period" => flags.retry_period = Some(duration(text)?),
        "health-addr" => flags.health_address = text.parse()?,
        "metrics-bind-address" => flags.metrics_address = text.parse()?,
        "v" => flags.verbosity = text.parse().map_err(|_| "must be a whole number")?,
        "log-format" => flags.log_format = text.parse()?,
        "version" => flags.version = boolean(text)?,
        "help" | "h" => flags.help = true,
        _ if IGNORED_SWITCHES.contains(&name) => _ = boolean(text)?,
        _ if IGNORED_VALUES.contains(&name) => {}
        _ => flags.options.settings.set(name, text).map_err(|problem| problem.message)?,
    }
    Ok(())
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).ok().filter(|duration| *duration >= Duration::from_millis(10));
    duration.ok_or("must be a duration of 10ms or more, such as 90s or 2m".into())
}

/// The name becomes part of a URL.
fn namespace(text: &str) -> Result<Option<String>, String> {
    if text.len() > 63 || !text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return Err("must be the name of a namespace".into());
    }
    Ok((!text.is_empty()).then(|| text.into()))
}

fn feature_gates(flags: &mut Flags, text: &str) -> Result<(), String> {
    for gate in text.split(',').filter(|gate| !gate.trim().is_empty()) {
        let (name, value) = gate.split_once('=').ok_or("must be a list such as A=true,B=false")?;
        let on = boolean(value.trim()).map_err(|expected| format!("each gate {expected}"))?;
        match name.trim() {
            "MachineAPIMigration" => flags.options.migration_gate = on,
            other => flags.unknown_gates.push(other.into()),
        }
    }
    Ok(())
}
