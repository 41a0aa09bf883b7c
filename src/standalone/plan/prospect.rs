//! What its set has in store for one Machine, for a reader who has the state and no manifests.

use std::fmt;

use ibmcloud_provider::machine::{Machine, Recovery, Unhealthy};

use super::members::Members;
use super::planner::Terms;
use super::recovery;
use crate::standalone::fleet::{Fleet, set_of};
use crate::standalone::outdated::Template;
use crate::standalone::rollout::Stage;

/// It is shown as sentences.
#[derive(Debug, Clone)]
pub(crate) enum Prospect {
    /// It is one of a rollout's old Machines. `rollout` says where that stands.
    Rolled {
        rollout: String,
    },
    /// It has lost its VSI under `recovery: replace`. `wait` says what holds that up.
    Lost {
        wait: Option<String>,
    },
    /// Its VSI is being restarted under that setting.
    MayBeLost,
    Outdated {
        set: String,
        fields: Vec<String>,
    },
}

impl Prospect {
    pub(crate) fn of(machine: &Machine, fleet: &Fleet, terms: &Terms) -> Option<Self> {
        let key = set_of(machine).filter(|_| !machine.is_deleting())?;
        let (set, members, leaving) = (fleet.sets.get(&key)?, fleet.members(), fleet.leaving());
        let [machines, leaving] = [&members, &leaving].map(|all| all.get(&key).map_or(&[][..], Vec::as_slice));
        let template = Template::new(&key.namespace, &set.spec.template.spec, None, fleet);
        let members = Members { set, template, machines, leaving, fleet, terms };

        let (fields, rollout) = (members.outdated(machine), fleet.rollouts.get(&key));
        let run = rollout.and_then(|it| it.open_run()).filter(|run| run.stage == Stage::Rolling);
        let is_old = run.is_some_and(|run| run.old.contains(machine.name()) && (run.all || !fields.is_empty()));
        let recovers = members.settings(machine).is_some_and(|it| it.recovery == Recovery::Replace)
            && machine.has_joined()
            && !recovery::is_kept(&members, machine);
        Some(match machine.unhealthy() {
            _ if is_old => Self::Rolled { rollout: rollout?.describe(&key, fleet) },
            _ if recovers && machine.loss().is_some() => {
                let wait = recovery::next(&members).filter(|step| !matches!(step, recovery::Step::Replace(..)));
                Self::Lost { wait: wait.map(|step| step.describe(machines.len())) }
            }
            Some(Unhealthy::InstanceFailed | Unhealthy::NoCapacity | Unhealthy::BeingRestarted) if recovers => {
                Self::MayBeLost
            }
            _ if !fields.is_empty() => Self::Outdated { set: key.name, fields },
            _ => return None,
        })
    }

    /// Whether the Machine is to be deleted, whatever the engine would do with it.
    pub(crate) fn is_deletion(&self) -> bool {
        matches!(self, Self::Rolled { .. } | Self::Lost { .. })
    }
}

impl fmt::Display for Prospect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RECOVERY: &str = "`recovery: replace` deletes the Machine with its VSI and volumes, and makes a new one.";
        match self {
            Self::Rolled { rollout } => write!(
                f,
                "A rollout deletes the Machine with its VSI and volumes, once enough others are in service and unless it is \
                 held. That rollout {rollout}."
            ),
            Self::Lost { wait: None } => f.write_str(RECOVERY),
            Self::Lost { wait: Some(wait) } => write!(f, "{RECOVERY} For now, {wait}."),
            Self::MayBeLost => write!(f, "If no restart helps, {RECOVERY} A hold prevents that."),
            Self::Outdated { set, fields } => {
                write!(f, "It is outdated ({}), and stays until `vsictl rollout {set}` replaces it.", fields.join(", "))
            }
        }
    }
}
