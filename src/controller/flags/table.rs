//! Every flag, with its help and its effect.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use ibmcloud_provider::machine::{Settings, parse_duration};

use super::Flags;
use super::syntax::boolean;

type Effect = fn(&mut Flags, &str) -> Result<(), String>;

pub(super) struct Flag {
    pub name: &'static str,
    /// What the help calls its value. A switch has none.
    pub value: &'static str,
    pub help: &'static str,
    pub effect: Effect,
}

const fn flag(name: &'static str, value: &'static str, help: &'static str, effect: Effect) -> Flag {
    Flag { name, value, help, effect }
}

pub(super) const FLAGS: &[Flag] = &[
    flag("namespace", "NAME", "Manage this namespace only (default: all)", |flags, text| {
        namespace(text).map(|name| flags.namespace = name)
    }),
    flag(
        "kubeconfig",
        "PATH",
        "The cluster (default: KUBECONFIG, or else the pod's service account)",
        |flags, text| {
            flags.kubeconfig = (!text.is_empty()).then(|| text.into());
            Ok(())
        },
    ),
    flag("feature-gates", "NAME=BOOL,...", "Only MachineAPIMigration has an effect", feature_gates),
    flag("max-concurrent-reconciles", "N", "How many Machines are worked on at once (default 32)", |flags, text| {
        let workers = text.parse().ok().filter(|workers| *workers >= 1);
        workers.map(|workers| flags.workers = workers).ok_or("must be a whole number, 1 or more".into())
    }),
    flag("poll-interval", "DURATION", "How often a booting VSI is read (default 30s)", |flags, text| {
        duration(text).map(|interval| flags.options.poll_interval = interval)
    }),
    flag("leader-elect", "", "Work only while holding the lease", |flags, text| {
        boolean(text).map(|on| flags.leader_elect = on)
    }),
    flag(
        "leader-elect-resource-namespace",
        "NAME",
        "Where the lease is (default: the pod's namespace)",
        |flags, text| namespace(text).map(|name| flags.lease_namespace = name),
    ),
    flag(
        "leader-elect-lease-duration",
        "DURATION",
        "How long others wait for a silent leader (default 120s)",
        |flags, text| duration(text).map(|time| flags.lease_duration = time),
    ),
    flag(
        "leader-elect-renew-deadline",
        "DURATION",
        "When a leader that cannot renew exits (default 11/12 of that)",
        |flags, text| duration(text).map(|time| flags.renew_deadline = Some(time)),
    ),
    flag(
        "leader-elect-retry-period",
        "DURATION",
        "How often the lease is renewed or tried (default 2/11 of that)",
        |flags, text| duration(text).map(|time| flags.retry_period = Some(time)),
    ),
    flag("health-addr", "ADDRESS", "Serves /healthz and /readyz; 0 for none (default :9440)", |flags, text| {
        parsed(text).map(|address| flags.health_address = address)
    }),
    flag("metrics-bind-address", "ADDRESS", "Serves /metrics; 0 for none (default :8081)", |flags, text| {
        parsed(text).map(|address| flags.metrics_address = address)
    }),
    flag("v", "LEVEL", "4 adds debug lines, and 5 trace lines (default 0)", |flags, text| {
        text.parse().map(|level| flags.verbosity = level).map_err(|_| "must be a whole number".into())
    }),
    flag("log-format", "FORMAT", "text or json (default text)", |flags, text| {
        parsed(text).map(|format| flags.log_format = format)
    }),
    flag("version", "", "Print the version and exit", |flags, text| boolean(text).map(|on| flags.version = on)),
    flag("help", "", "Print this and exit", help),
    flag("h", "", "The same", help),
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
    FLAGS.iter().map(|flag| (flag.name, flag.value.is_empty())).chain(with_value).chain(switches).collect()
}

pub(super) fn apply(flags: &mut Flags, name: &str, value: &str) -> Result<(), String> {
    match FLAGS.iter().find(|flag| flag.name == name) {
        Some(flag) => (flag.effect)(flags, value),
        None if IGNORED_SWITCHES.contains(&name) => boolean(value).map(drop),
        None if IGNORED_VALUES.contains(&name) => Ok(()),
        None => flags.options.settings.set(name, value).map_err(|problem| problem.message),
    }
}

fn help(flags: &mut Flags, _: &str) -> Result<(), String> {
    flags.help = true;
    Ok(())
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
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
