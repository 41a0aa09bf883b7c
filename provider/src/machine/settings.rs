//! The boot watch's settings: flags give the defaults, and annotations override them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::names::annotation;
use super::{Problem, is_dns_label, parse_duration};
use crate::Time;
use crate::text::nearest;

const SHORTEST_DEADLINE: Duration = Duration::from_secs(60);
const MOST_PORTS: usize = 8;

/// The settings in force for one Machine.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How long after its creation a VSI that shows no sign of boot is overdue.
    pub boot_deadline: Duration,
    /// Which overdue VSIs are replaced.
    pub replacement: ReplacementMode,
    /// What happens when the successor is overdue too.
    pub on_exhausted: OnExhausted,
    /// How many replacements of one cohort may be on trial at once.
    pub trial_slots: u32,
    /// Until when an overdue VSI is kept for debugging.
    pub hold_until: Option<Time>,
    /// A domain under which the Machine's name is also published as `InternalDNS`.
    pub node_domain: Option<String>,
    /// The ports on which a guest is probed. By default they are those of sshd and the kubelet.
    pub probe_ports: Vec<u16>,
    /// Whether a guest's serial console is listened to.
    pub console: bool,
    /// What is done about a VSI that the cloud has failed or stopped.
    pub recovery: Recovery,
}

/// What is done about a VSI that the cloud has failed or stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// The status says so.
    Report,
    /// It is also stopped and started, a few times at most.
    Restart,
    /// The same, and a standalone set follows a Machine whose VSI is [lost](super::Loss) with a new one.
    Replace,
}

/// Which overdue VSIs are replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplacementMode {
    /// Those whose user data fetches a remote Ignition config, and those that never ran.
    Auto,
    /// Whatever their user data.
    Always,
    /// None: they are only reported.
    Disabled,
}

/// What happens when a successor is overdue too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnExhausted {
    /// The Machine stays as it is.
    Keep,
    /// The Machine's phase becomes `Failed`, so that a MachineHealthCheck takes over.
    Fail,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            boot_deadline: Duration::from_secs(15 * 60),
            replacement: ReplacementMode::Auto,
            on_exhausted: OnExhausted::Keep,
            trial_slots: 3,
            hold_until: None,
            node_domain: None,
            probe_ports: vec![22, 10250],
            console: true,
            recovery: Recovery::Report,
        }
    }
}

impl Settings {
    /// The end of the hold, if one is in force at `now`.
    pub fn hold_at(&self, now: Time) -> Option<Time> {
        self.hold_until.filter(|until| now < *until)
    }

    /// Each is the name of a flag and, after `ibmcloud-provider/`, of an annotation.
    pub const NAMES: &[&str] = &[
        "boot-deadline",
        "replacement",
        "on-exhausted",
        "trial-slots",
        "hold-until",
        "node-domain",
        "probe-ports",
        "console",
        "recovery",
    ];

    /// Changes the setting called `name`, or says why `value` will not do.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        self.try_set(name, value.trim()).map_err(|message| Problem::new(name, message))
    }

    fn try_set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let wrong = |expected: &str| format!("must be {expected}, not {value:?}");
        let unless_none = Some(value).filter(|value| !matches!(*value, "" | "none"));
        match name {
            "boot-deadline" => {
                let deadline = parse_duration(value).ok().filter(|deadline| *deadline >= SHORTEST_DEADLINE);
                self.boot_deadline = deadline.ok_or_else(|| wrong("a duration of 1m or more"))?;
            }
            "replacement" => {
                self.replacement = match value {
                    "auto" => ReplacementMode::Auto,
                    "always" => ReplacementMode::Always,
                    "disabled" => ReplacementMode::Disabled,
                    _ => return Err(wrong("auto, always or disabled")),
                }
            }
            "on-exhausted" => {
                self.on_exhausted = match value {
                    "keep" => OnExhausted::Keep,
                    "fail" => OnExhausted::Fail,
                    _ => return Err(wrong("keep or fail")),
                }
            }
            "recovery" => {
                self.recovery = match value {
                    "report" => Recovery::Report,
                    "restart" => Recovery::Restart,
                    "replace" => Recovery::Replace,
                    _ => return Err(wrong("report, restart or replace")),
                }
            }
            "trial-slots" => {
                let slots = value.parse().ok().filter(|slots| *slots >= 1);
                self.trial_slots = slots.ok_or_else(|| wrong("a whole number, 1 or more"))?;
            }
            "hold-until" => {
                let time = unless_none.map(str::parse).transpose();
                self.hold_until = time.map_err(|_| wrong("a time such as 2027-01-31T18:00:00Z"))?;
            }
            "node-domain" => {
                let domain = unless_none.map(|domain| domain.trim_matches('.').to_lowercase());
                if domain.as_ref().is_some_and(|domain| !domain.split('.').all(is_dns_label)) {
                    return Err(wrong("a DNS domain"));
                }
                self.node_domain = domain;
            }
            "probe-ports" => {
                let port = |port: &str| port.trim().parse().ok().filter(|port| *port != 0);
                let ports: Option<BTreeSet<u16>> =
                    if value == "none" { Some(BTreeSet::new()) } else { value.split(',').map(port).collect() };
                let ports = ports.filter(|ports| ports.len() <= MOST_PORTS);
                let expected = format!("none, or up to {MOST_PORTS} ports such as 22,10250");
                self.probe_ports = ports.ok_or_else(|| wrong(&expected))?.into_iter().collect();
            }
            // Tools that read YAML 1.1 turn a bare `off` into `false`.
            "console" => {
                self.console = match value {
                    "on" | "true" => true,
                    "off" | "false" => false,
                    _ => return Err(wrong("on or off")),
                }
            }
            "retry" => return Err(wrong("the id of the VSI to replace, as `vsictl retry` sets it")),
            _ => {
                let hint = nearest(name, Self::NAMES.iter().copied()).map(|near| format!("; did you mean {near}?"));
                return Err(format!("is not a setting{}", hint.unwrap_or_default()));
            }
        }
        Ok(())
    }

    /// These settings under each layer of annotations in turn, and the annotations that could not be read.
    ///
    /// An unknown name counts as unreadable: it may be a misspelt request to keep a server.
    pub fn overridden_by(&self, layers: &[&BTreeMap<String, String>]) -> (Self, Vec<Problem>) {
        let ours = layers.iter().copied().flatten().filter(|(key, value)| match key.as_str() {
            annotation::RECORD => false,
            annotation::RETRY => !is_like_an_id(value),
            _ => true,
        });
        let winners: BTreeMap<&str, &String> =
            ours.filter_map(|(key, value)| Some((key.strip_prefix(annotation::PREFIX)?, value))).collect();
        let mut settings = self.clone();
        let problems = winners.into_iter().filter_map(|(name, value)| {
            let message = settings.try_set(name, value.trim()).err()?;
            Some(Problem::new(format!("{}{name}", annotation::PREFIX), message))
        });
        let problems = problems.collect();
        (settings, problems)
    }

    /// Whether these settings keep, at some time, an unjoined VSI that `other` would replace.
    pub fn keeps_more_than(&self, other: &Self) -> bool {
        let disabled = |settings: &Self| settings.replacement == ReplacementMode::Disabled;
        let waits_longer = self.hold_until > other.hold_until || self.boot_deadline > other.boot_deadline;
        let sees_more =
            (self.console && !other.console) || self.probe_ports.iter().any(|port| !other.probe_ports.contains(port));
        !disabled(other) && (disabled(self) || waits_longer || sees_more)
    }
}

/// The id of an earlier VSI is no fault, but a `true` or a `1` would be ignored in silence.
fn is_like_an_id(value: &str) -> bool {
    value.contains(['_', '-']) && value.contains(|c: char| c.is_ascii_digit())
}
