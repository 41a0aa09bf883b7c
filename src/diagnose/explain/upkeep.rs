//! The situations that are no failure of a boot: a shortage, a VSI that is down, a lost Node, pre-emption and pools.

use ibmcloud_provider::lifecycle::{Reason, Remedy};
use ibmcloud_provider::machine::names::{condition, label};
use ibmcloud_provider::machine::{Machine, Restart, Unhealthy, Verdict};
use ibmcloud_provider::stamp;

use super::advice::Headline;
use super::live::Live;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::stored_machine::{Manager, after_preemption};
use crate::diagnose::{fallback, go};
use crate::health::{self, Trouble};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Upkeep {
    /// `is_too_late` once a guest that started would get no certificate.
    Shortage {
        is_too_late: bool,
    },
    Down(Unhealthy),
    NodeMissing,
    Preempted,
    PoolsFailing,
    PoolsUpdating,
}

impl Upkeep {
    /// None where the verdict says more, as the boot watch goes on with a VSI that has not booted.
    pub(super) fn of(machine: &Machine) -> Option<Self> {
        let verdict = machine.verdict();
        let heads = machine.waiting_on() == Some(condition::INSTANCE_RUNNING) || health::boot_is_put_off(machine);
        Some(match Trouble::of(machine) {
            Some(Trouble::Unhealthy(cause)) if health::is_in_shortage(machine) && !health::awaits_room(machine) => {
                Self::Down(cause)
            }
            _ if health::is_in_shortage(machine) || verdict == Some(Verdict::WaitingForCapacity) => {
                Self::Shortage { is_too_late: verdict == Some(Verdict::ApprovalWindowClosed) }
            }
            Some(Trouble::Unhealthy(Unhealthy::NodeMissing)) => Self::NodeMissing,
            Some(Trouble::Unhealthy(cause)) if heads => Self::Down(cause),
            Some(Trouble::PoolMembersFailing) if machine.has_joined() => Self::PoolsFailing,
            Some(Trouble::PoolMembersUpdating) if machine.has_joined() => Self::PoolsUpdating,
            _ => return None,
        })
    }

    pub(super) fn headline(self) -> Headline {
        match self {
            Self::Shortage { is_too_late: false } => {
                Headline::of(Verdict::WaitingForCapacity, "there is no room for its VSI")
            }
            Self::Shortage { is_too_late: true } => Headline::of(
                Verdict::ApprovalWindowClosed,
                "there was no room for its VSI, and it is now too old to be approved",
            ),
            Self::Down(cause @ Unhealthy::BeingRestarted) => {
                Headline::of(cause, "its VSI is being stopped and started")
            }
            Self::Down(cause) => Headline::of(cause, "its VSI does not run"),
            Self::NodeMissing => Headline::of(Unhealthy::NodeMissing, "it had joined, and its Node has gone"),
            Self::Preempted => Headline::of(Unhealthy::Preempted, "IBM Cloud has taken its spot VSI back"),
            Self::PoolsFailing => {
                Headline::of(Trouble::PoolMembersFailing, "it has joined, and a change to its pools fails")
            }
            Self::PoolsUpdating => {
                Headline::of(Trouble::PoolMembersUpdating, "it has joined, and its pools are being changed")
            }
        }
    }

    /// What this provider does if nobody steps in. `restarts` if it is to start the VSI again.
    pub(super) fn next_step(self, machine: &Machine, manager: Manager, restarts: bool) -> &'static str {
        match self {
            Self::Shortage { .. } if restarts => {
                "The same VSI is stopped and started until there is room, with pauses of up to 5 minutes. Its \
                 replacement stays unspent, and its deadline counts from the start that succeeds."
            }
            Self::Down(_) if restarts => {
                "The VSI is stopped and started, a few times at most. A restart deletes nothing."
            }
            Self::Shortage { .. } | Self::Down(_) => "Nothing: the VSI is kept as it is.",
            Self::NodeMissing => "Nothing: the VSI is kept, and the Machine is healthy again once its Node is back.",
            Self::Preempted => after_preemption(machine, manager),
            Self::PoolsFailing => "The change is tried again within 30 seconds. The VSI is kept.",
            Self::PoolsUpdating => "Each change is made once the load balancer has finished the last.",
        }
    }

    /// What to do first, and what else. `delete` is the command that deletes the Machine.
    pub(super) fn advice(
        self,
        machine: &Machine,
        manager: Manager,
        restarts: bool,
        delete: &str,
    ) -> (String, Option<String>) {
        let is_rebuilt = manager == Manager::Standalone || machine.set_name().is_some();
        let renew = match is_rebuilt {
            _ if machine.is_control_plane() => {
                "follow OpenShift's procedure for replacing a control-plane Machine".into()
            }
            true => format!("get a new Machine in its place: `{delete}`"),
            false => format!("delete the Machine, and create it anew, as no MachineSet will: `{delete}`"),
        };
        let otherwise = |when: &str| Some(format!("{when}, {renew}"));
        let (first, then) = match self {
            Self::Shortage { is_too_late: true } => ("Choose a profile or a zone that has room.", otherwise("Then")),
            Self::Shortage { .. } | Self::Down(_)
                if health::open_restart(machine).is_some_and(|it| it.failure.is_some()) =>
            {
                ("If the request named above keeps failing, put its cause right, such as the API key's roles.", None)
            }
            Self::Shortage { .. } if restarts => (
                "Wait for room. Nothing is wrong with the guest, and a new VSI would find no room either.",
                Some("If it cannot wait, list other profiles in its `fallbackProfiles`, or use another zone.".into()),
            ),
            Self::Shortage { .. } => (
                "Start the VSI in IBM Cloud once there is room, after a stop if it has failed.",
                otherwise("To use another profile or zone"),
            ),
            Self::Down(_) if restarts => ("Nothing yet.", otherwise("If the restarts do not help")),
            Self::Down(Unhealthy::InstanceChanging | Unhealthy::BeingRestarted) => {
                ("Nothing yet. If it lasts, look at the VSI in IBM Cloud.", None)
            }
            Self::Down(_) => (
                "Put right any cause that IBM names above, and start the VSI in IBM Cloud, after a stop if it has failed.",
                otherwise("If it does not come back"),
            ),
            Self::NodeMissing => (
                "Restart the guest's kubelet or reboot the VSI, and the Node registers again.",
                otherwise("If the guest is lost"),
            ),
            Self::Preempted if machine.set_name().is_some() => ("Nothing.", otherwise("If it stays")),
            Self::Preempted => ("Put spot Machines in a MachineSet, which recycles them.", otherwise("For now")),
            Self::PoolsFailing => (
                "Put right what is named above: the names in `loadBalancerPoolMembers`, the load balancer's state, or \
                 the API key's access to it.",
                None,
            ),
            Self::PoolsUpdating => ("Nothing yet.", None),
        };
        (first.into(), then)
    }
}

/// Whether the provider is to start the VSI again. Its flags may not be this command's, so what it stored comes first.
pub(super) fn restarts(machine: &Machine, manager: Manager, preview: Option<&Assessment>) -> bool {
    use Remedy::{GaveUp, LeftStopped, NoHelp, Suspended};
    let is_ruled_out = matches!(
        preview.and_then(|preview| preview.reasons.get(condition::INSTANCE_RUNNING)),
        Some(Reason::NotRunning { remedy: Some(GaveUp | LeftStopped | NoHelp | Suspended), .. })
    );
    let has_tries =
        |restart: &Restart| restart.shortage || restart.is_under_way() || restart.tries < Restart::MOST_TRIES;
    manager != Manager::GoProvider
        && machine.verdict() != Some(Verdict::ApprovalWindowClosed)
        && health::open_restart(machine).is_some_and(has_tries)
        && health::is_in_shortage(machine) == health::awaits_room(machine)
        && !is_ruled_out
}

/// What is known of the VSI's profile, class and restarts.
pub(super) fn facts(machine: &Machine, manager: Manager, live: &Live) -> Vec<String> {
    let (vsi, spec) = (live.vsi.as_ref().and_then(Option::as_ref), machine.spec.provider().spec);
    let is_spot = vsi.map_or(machine.metadata.labels.contains_key(label::INTERRUPTIBLE), |vsi| vsi.spot);
    let tried = health::open_restart(machine).and_then(|restart| restart.began);
    let ignored = go::ignored_fields(&spec).filter(|_| manager == Manager::GoProvider);
    let facts = [
        fallback::in_use(machine, vsi)
            .map(|it| format!("It has the fallback profile {it}, in place of {}.", spec.profile)),
        is_spot.then(|| "It is a spot VSI, which IBM Cloud may take back at any time.".into()),
        tried.map(|at| format!("The last try at starting it began at {}.", stamp(at))),
    ];
    facts.into_iter().flatten().chain(ignored.map(|field| format!("The Go provider ignores its {field}."))).collect()
}
