//! A set's rollout, as the state keeps it. It is stored as JSON, so a field or a variant may only be added.
//!
//! `vsictl rollout` stores a request. The loop turns that into a run, as only it knows whether the stored template is
//! the one in the files. `plan::rolling` decides each step.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::ensure;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fleet::{Fleet, set_of};
use super::progress::status_line;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rollout {
    pub request: Option<Request>,
    /// The present run, or else the last.
    pub run: Option<Run>,
    /// Why it does not go on. This ends with its cause.
    pub halt: Option<Halt>,
}

/// A limit that is left out stays as it is in an open run, and is the default in a new one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    /// It tells one request from the next.
    pub at: Time,
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub all: bool,
}

/// The replacement of a fixed list of Machines by ones of a fixed template, so that it always ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    pub limits: Limits,
    /// Current Machines go too.
    pub all: bool,
    pub provider_spec: Value,
    /// The fingerprint.
    pub user_data: Option<String>,
    /// The names of the Machines to replace.
    pub old: BTreeSet<String>,
    /// Those of the set's other Machines at the start. Any further one is a newcomer.
    pub kept: BTreeSet<String>,
    /// How many Machines above `replicas` an earlier, higher surge has left. They are rolled, and not scaled down.
    #[serde(default)]
    pub extra: usize,
    pub stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    Rolling,
    /// The newcomers that the set has no use for are being removed.
    Cancelling,
    /// The same, as the template has changed.
    Abandoning,
    Done,
    Cancelled,
    Abandoned,
    /// A stage of a newer release. It counts as over.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub cause: HaltCause,
    /// The name of the Machine that it is about.
    pub machine: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HaltCause {
    /// A newcomer does not come into service.
    Newcomer,
    /// Another Machine is not in service, so none can be spared.
    OutOfService,
    /// The next to go is held, or has a setting that cannot be read.
    Held,
    /// Both limits come to 0.
    NoRoom,
    /// The set has left the manifests.
    Unlisted,
    /// The files cannot be used. Whoever broke them may be trying to stop it.
    FilesRefused,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Limits {
    pub max_surge: Amount,
    pub max_unavailable: Amount,
}

/// A number of Machines, or a share of `replicas`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Amount {
    Count(u32),
    Percent(u32),
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = match text.trim().strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        amount.ok_or("must be a whole number such as 2, or a percentage from 0% to 100%")
    }
}

impl Limits {
    /// It rounds up, as in Kubernetes.
    pub(crate) fn surge(self, replicas: usize) -> usize {
        match self.max_surge {
            Amount::Count(count) => count as usize,
            Amount::Percent(share) => (replicas * share as usize).div_ceil(100),
        }
    }

    /// It rounds down, as in Kubernetes.
    pub(crate) fn unavailable(self, replicas: usize) -> usize {
        match self.max_unavailable {
            Amount::Count(count) => count as usize,
            Amount::Percent(share) => replicas * share as usize / 100,
        }
    }

    /// Whether a Machine can be neither added nor spared.
    pub(crate) fn leave_no_room(self, replicas: usize) -> bool {
        replicas > 0 && self.surge(replicas) == 0 && self.unavailable(replicas) == 0
    }
}

impl Request {
    /// Its limits, on top of those of the run that it would go on with.
    pub(crate) fn limits(&self, run: Option<&Run>) -> Limits {
        let default = Limits { max_surge: Amount::Count(1), max_unavailable: Amount::Count(0) };
        let before = run.filter(|run| run.stage == Stage::Rolling).map_or(default, |run| run.limits);
        Limits {
            max_surge: self.max_surge.unwrap_or(before.max_surge),
            max_unavailable: self.max_unavailable.unwrap_or(before.max_unavailable),
        }
    }
}

impl Run {
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Rolling | Stage::Cancelling | Stage::Abandoning)
    }

    pub(crate) fn is_newcomer(&self, machine: &Machine) -> bool {
        !self.old.contains(machine.name()) && !self.kept.contains(machine.name())
    }

    /// How many of the old Machines of `set` are gone, and have a successor that has joined.
    pub(crate) fn replaced(&self, set: &MachineKey, fleet: &Fleet) -> usize {
        if self.stage == Stage::Done {
            // Any that is left has become current by itself.
            return self.old.len();
        }
        let is_successor =
            |it: &&Arc<Machine>| set_of(it).as_ref() == Some(set) && self.is_newcomer(it) && it.has_joined();
        let gone = self.old.iter().filter(|name| named(fleet, set, name).is_none()).count();
        gone.min(fleet.machines.values().filter(is_successor).count())
    }
}

fn named<'a>(fleet: &'a Fleet, set: &MachineKey, name: &str) -> Option<&'a Machine> {
    fleet.machines.get(&MachineKey { namespace: set.namespace.clone(), name: name.into() }).map(|machine| &**machine)
}

impl Rollout {
    pub(crate) fn open_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.is_open())
    }

    /// Whether the loop has something left to do for it.
    pub(crate) fn is_open(&self) -> bool {
        self.request.is_some() || self.open_run().is_some()
    }

    /// The rollout of `set` once `asked` is added to any request that the loop has not taken up yet.
    pub(crate) fn with_request(self, asked: Request, set: &MachineSet) -> anyhow::Result<Self> {
        ensure!(
            !set.spec.template.metadata.is_control_plane(),
            "machineset/{} is of the control plane, whose Machines must be replaced one by one with their etcd members",
            set.metadata.name
        );
        let earlier = self.request.as_ref();
        let request = Request {
            at: asked.at,
            max_surge: asked.max_surge.or(earlier.and_then(|it| it.max_surge)),
            max_unavailable: asked.max_unavailable.or(earlier.and_then(|it| it.max_unavailable)),
            all: asked.all || earlier.is_some_and(|it| it.all),
        };
        let replicas = set.replicas() as usize;
        ensure!(
            !request.limits(self.open_run()).leave_no_room(replicas),
            "--max-surge and --max-unavailable both come to 0 of {replicas} replicas, so no Machine could be replaced"
        );
        Ok(Self { request: Some(request), halt: None, ..self })
    }

    pub(crate) fn cancel(&mut self) {
        // Whoever waits for the request must not take the last run's end for its own.
        self.run.take_if(|run| !run.is_open() && self.request.is_some());
        (self.request, self.halt) = (None, None);
        self.run.iter_mut().filter(|run| run.stage == Stage::Rolling).for_each(|run| run.stage = Stage::Cancelling);
    }

    /// Where it stands, as a clause about the rollout of `set`.
    pub(crate) fn describe(&self, set: &MachineKey, fleet: &Fleet) -> String {
        let Some(run) = self.run.as_ref().filter(|run| run.is_open() || self.request.is_none()) else {
            return match (&self.halt, &self.request) {
                (Some(halt), _) => format!("is halted: {halt}"),
                (None, Some(_)) => "is waiting to begin".into(),
                (None, None) => "was cancelled before it began".into(),
            };
        };
        let count = format!("{} of {} replaced", run.replaced(set, fleet), run.old.len());
        match (&self.halt, run.stage) {
            (Some(halt), _) => format!("is halted with {count}: {halt}"),
            (_, Stage::Rolling) => format!("is under way, with {count}"),
            (_, Stage::Cancelling) => format!("is being cancelled, with {count}"),
            (_, Stage::Abandoning) => {
                format!("is being given up with {count}, as the template or its user data has changed")
            }
            (_, Stage::Done) if run.old.is_empty() => "has nothing to do, as no Machine is outdated".into(),
            (_, Stage::Done) => format!("is done, with {count}"),
            (_, Stage::Cancelled) => format!("was cancelled, with {count}"),
            (_, Stage::Abandoned) => format!("was given up with {count}, as the template or its user data has changed"),
            (_, Stage::Other) => "is in a stage that this release does not know".into(),
        }
    }

    /// The same as a message. One about a halt goes on with the Machine's diagnosis, and what to do.
    pub(crate) fn explain(&self, set: &MachineKey, fleet: &Fleet) -> String {
        let mut lines = vec![format!("the rollout of machineset/{} {}", set.name, self.describe(set, fleet))];
        if let Some(Halt { cause, machine }) = &self.halt {
            let machine = machine.as_ref().and_then(|name| named(fleet, set, name));
            lines.extend(machine.map(|it| format!("machine/{}: {}", it.name(), status_line(it))));
            let command = format!("vsictl rollout {}", set.name);
            let can_cancel = self.open_run().is_none_or(|run| run.stage == Stage::Rolling);
            let remedy = match cause {
                HaltCause::Newcomer => format!(
                    "No old Machine is deleted unless that one comes into service. Put the old template back, which \
                     removes the new Machines that have not joined, or mend the template and run `{command}` again"
                ),
                HaltCause::OutOfService if !can_cancel => "Repair or delete that Machine".into(),
                HaltCause::OutOfService => "Repair or delete that Machine, or raise --max-unavailable".into(),
                HaltCause::Held => "The rollout goes on when the hold ends or the setting is corrected".into(),
                HaltCause::NoRoom => "Run the command again with a higher --max-surge".into(),
                HaltCause::Unlisted => "The rollout goes on when the set is back".into(),
                HaltCause::FilesRefused => {
                    "The loop's log says why, and the rollout goes on once they are mended".into()
                }
                HaltCause::Other => "A newer vsictl says more".into(),
            };
            lines.push(remedy + &if can_cancel { format!(". `{command} --cancel` stops it.") } else { ".".into() });
        }
        lines.join("\n")
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.machine.as_deref().unwrap_or_default();
        match self.cause {
            HaltCause::Newcomer => write!(f, "the new machine/{name} has not come into service"),
            HaltCause::OutOfService => write!(f, "machine/{name} is not in service, so no other can be spared"),
            HaltCause::Held => write!(f, "machine/{name} is held, or has a setting that cannot be read"),
            HaltCause::NoRoom => f.write_str("--max-surge and --max-unavailable both come to 0"),
            HaltCause::Unlisted => f.write_str("the set is not in the manifests"),
            HaltCause::FilesRefused => f.write_str("the loop has refused the manifests as they are now"),
            HaltCause::Other => f.write_str("this release does not know the cause"),
        }
    }
}
