//! For each situation that the engine can leave a Machine in, what a person can do and what follows if nobody does.

use std::fmt;

use ibmcloud_provider::Time;
use ibmcloud_provider::boot::Diagnosis;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineState, Verdict};
use serde::{Serialize, Serializer};

use super::detail::Detail;
use super::upkeep::Upkeep;
use crate::diagnose::commands::Commands;
use crate::diagnose::stored_machine::Manager;

/// What an explanation is headed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Situation {
    Deleted,
    Paused,
    Deleting,
    Failed,
    /// The provider cannot read the VSI.
    Unreadable,
    NoVsi,
    Upkeep(Upkeep),
    Judged(Verdict),
    Unjudged,
}

/// A verdict or a cause, if the situation has one, and what it means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Headline {
    term: Option<String>,
    meaning: &'static str,
}

impl Headline {
    pub(super) fn of(term: impl ToString, meaning: &'static str) -> Self {
        Self { term: Some(term.to_string()), meaning }
    }

    pub(super) fn plain(meaning: &'static str) -> Self {
        Self { term: None, meaning }
    }

    pub(super) fn sentence(&self) -> String {
        let mut letters = self.meaning.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
    }
}

impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.term {
            Some(term) => write!(f, "{term} ({})", self.meaning),
            None => f.write_str(self.meaning),
        }
    }
}

impl Serialize for Headline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// When the verdict on a Machine that is booting or held gives way to another.
pub(super) fn ends_at(machine: &Machine) -> Option<Time> {
    match (machine.state(), machine.verdict()?) {
        (MachineState::Booting { deadline, .. }, Verdict::Booting) => deadline,
        (MachineState::Booting { held_until, .. }, Verdict::ReplacementHeld) => held_until,
        _ => None,
    }
}

impl Situation {
    pub(super) fn of(machine: &Machine) -> Self {
        use MachineState::*;
        let vsi = &machine.status.provider_status;
        match machine.state() {
            Paused => Self::Paused,
            Deleting(_) => Self::Deleting,
            Failed if machine.was_preempted() => Self::Upkeep(Upkeep::Preempted),
            Failed => Self::Failed,
            DamagedRecord(_) if machine.is_deleting() => Self::Deleting,
            DamagedRecord(_) | Invalid(_) if machine.has_failed() => Self::Failed,
            _ if machine.status.is(condition::INSTANCE_EXISTS, "Unknown") => Self::Unreadable,
            Provisioning => Self::NoVsi,
            _ if vsi.creation_is_failing() || vsi.instance_id.is_none() => Self::NoVsi,
            Booting { .. } | Joined { .. } if let Some(upkeep) = Upkeep::of(machine) => Self::Upkeep(upkeep),
            DamagedRecord(_) | Invalid(_) | Booting { .. } | Replacing { .. } | Joined { .. } => {
                let joined = machine.has_joined().then_some(Verdict::Joined);
                machine.verdict().or(joined).map_or(Self::Unjudged, Self::Judged)
            }
        }
    }

    /// Whether its verdict is one of those for a VSI that is overdue and has shown no sign of boot.
    pub(super) fn is_stuck(self) -> bool {
        use Verdict::*;
        let Self::Judged(verdict) = self else { return false };
        matches!(
            verdict,
            Replacing
                | ReplacementExhausted
                | ReplacementDisabled
                | ApprovalWindowClosed
                | ReplacementHeld
                | ReplacementBlocked
        )
    }

    pub(super) fn headline(self) -> Headline {
        use Verdict::*;
        let Self::Judged(verdict) = self else {
            return Headline::plain(match self {
                Self::Upkeep(upkeep) => return upkeep.headline(),
                Self::Deleted => "it has been deleted",
                Self::Paused => "it is paused, as Cluster API is in charge",
                Self::Deleting => "it is being deleted",
                Self::Failed => "it has failed",
                Self::Unreadable => "its VSI cannot be checked",
                Self::NoVsi => "it has no VSI",
                Self::Judged(_) | Self::Unjudged => "it has not joined, and there is no verdict on why",
            });
        };
        let meaning = match verdict {
            Joined => "it has booted and joined",
            Booting => "no sign of boot yet, and the deadline is ahead",
            Replacing => "its VSI is stuck, and gets its one replacement",
            NodeNotLinked => "its Node exists and is not linked to it",
            AwaitingCertificateApproval => "it has booted, and waits for its certificate",
            NodeNameMismatch => "it has booted under a name that is not approved",
            IgnitedButNotJoined => "it is past Ignition, and has not joined",
            EvidenceUnavailable => "it is overdue, and cannot be judged",
            ReplacementExhausted => "the replacement is stuck too",
            ReplacementDisabled => "it is stuck, and is not one to be replaced",
            ApprovalWindowClosed => "it is stuck, and too old for a new VSI to be approved",
            ReplacementHeld => "it is stuck, and its replacement is held back",
            ReplacementBlocked => "it is stuck, and no successor can be built",
            _ => "it has not joined",
        };
        Headline::of(verdict, meaning)
    }

    /// What this provider does if nobody steps in.
    pub(super) fn next_step(self, detail: Detail, machine: &Machine, manager: Manager) -> &'static str {
        use Verdict::*;
        match self {
            Self::Upkeep(upkeep) => upkeep.next_step(machine, manager, detail == Detail::Restarts),
            Self::Judged(ReplacementHeld) if detail == Detail::LastingCause => {
                "The VSI is kept, and the replacement saved, until its user data, image or profile changes, another \
                 Machine of its cohort joins, or it is retried."
            }
            Self::Judged(EvidenceUnavailable) if detail == Detail::OutOfReach => {
                "Nothing is replaced or counted as joined until a guest answers or refuses, or its console is heard."
            }
            Self::Deleted => "Nothing. What was kept of it goes after seven days.",
            Self::Paused => "Nothing, until status.authoritativeAPI is MachineAPI again.",
            Self::Deleting => "The deletion is tried until the VSI is gone. Only then does the Machine go.",
            Self::Failed => "Nothing, until the Machine is deleted.",
            Self::Unreadable | Self::Judged(EvidenceUnavailable) => {
                "It is tried again within 30 seconds. Nothing is deleted meanwhile."
            }
            Self::NoVsi => "The VSI is created within 30 seconds of nothing being in the way.",
            Self::Judged(Joined) => "Nothing. The boot watch never replaces a Machine that has joined.",
            Self::Judged(Booting) => "Without a sign of boot by then, the VSI is overdue, and may be replaced once.",
            Self::Judged(Replacing) => "Once the old VSI is gone, its successor is created and has a new deadline.",
            Self::Judged(ReplacementHeld) => {
                "The VSI is replaced when the hold ends, unless it boots first. A cohort's hold ends 5 minutes after \
                 another of its Machines joins, or when this one's turn for a trial comes."
            }
            Self::Judged(ReplacementBlocked) => "The VSI is replaced within 30 seconds of the cause being gone.",
            Self::Judged(_) => "Nothing: the VSI is kept, and counts as joined if it ever does.",
            Self::Unjudged => "The next pass gives a verdict.",
        }
    }
}

impl Commands {
    pub(super) fn advise_on_link(&self) -> String {
        format!("Compare the Node's providerID and address with the Machine's: `{}`", self.oc("get nodes -o wide"))
    }

    pub(super) fn advise_on_request(&self) -> String {
        format!("Find the request, and check that it is this machine's: `{}`", self.oc("get csr"))
    }

    /// What to do, the most useful first. `is_stopped` if no provider is running.
    pub(super) fn advise(
        &self,
        (situation, detail): (Situation, Detail),
        machine: &Machine,
        diagnosis: Option<&Diagnosis>,
        manager: Manager,
        is_stopped: bool,
    ) -> Vec<String> {
        use Situation::*;
        use Verdict::*;
        let delete = self.delete(machine, manager);
        let successor = match (manager, machine.set_name()) {
            _ if machine.is_control_plane() => {
                "Before you delete a control-plane Machine, read OpenShift's procedure for it"
            }
            (Manager::Standalone, _) | (_, Some(_)) => "Then get a new Machine in its place",
            _ => "Then delete the Machine, and create it anew, as no MachineSet will",
        };
        let renew = format!("{successor}: `{delete}`");
        let hold = format!("To keep this VSI for debugging: `{}`", self.hold(machine, manager));
        let hold = (manager != Manager::GoProvider).then_some(hold);
        let retry = |when: &str| {
            let retry = self.vsictl("retry", machine, manager);
            (manager != Manager::GoProvider).then(|| format!("{when}: `{retry}`"))
        };
        let mend = diagnosis.map(Diagnosis::advice).filter(|advice| !advice.is_empty());
        let find_cause = mend.unwrap_or(
            "Put right what the console or IBM names. Failing that, check the subnet's way to the Ignition source.",
        );
        let is_lasting = diagnosis.is_some_and(|diagnosis| diagnosis.is_fault() && !diagnosis.new_vsi_helps);
        let has_fault = diagnosis.is_some_and(Diagnosis::is_fault);
        let (first, then) = match situation {
            Upkeep(upkeep) => upkeep.advice(machine, manager, detail == Detail::Restarts, &delete),
            Deleted => ("Nothing. What is known of it is below.".into(), None),
            Paused => ("Look at the Cluster API Machine of this name.".into(), None),
            Deleting => (
                "If this lasts, remove the cause named above. Leave the finalizer: without it the VSI is left behind."
                    .into(),
                None,
            ),
            Failed => ("Put right the cause named above.".into(), Some(renew)),
            Judged(EvidenceUnavailable) if detail == Detail::OutOfReach => (
                "Let this host reach the guests' ports, or give the API key the Console Administrator role.".into(),
                Some("Or stop watching boots, with `vsictl reconcile --boot-check none`.".into()),
            ),
            Judged(EvidenceUnavailable) if detail == Detail::Stuck => (find_cause.into(), None),
            Unreadable | Judged(EvidenceUnavailable) => (
                "Restore what could not be read, which is named above. Do not delete the Machine for this.".into(),
                None,
            ),
            NoVsi => ("If a cause is named above, put it right. No restart is needed.".into(), None),
            Judged(Joined) if machine.waiting_for().is_some() => ("Put right what is named above.".into(), None),
            Judged(Joined) => ("Nothing.".into(), None),
            Judged(Booting) if is_lasting || (manager == Manager::GoProvider && has_fault) => (find_cause.into(), hold),
            Judged(Booting) => ("Nothing yet.".into(), hold),
            Judged(Replacing) if manager == Manager::GoProvider => (find_cause.into(), None),
            Judged(Replacing) => {
                ("Nothing yet. If the successor sticks too, look at the old VSI's console.".into(), None)
            }
            Judged(NodeNotLinked) => (self.advise_on_link(), None),
            Judged(AwaitingCertificateApproval) => (
                self.advise_on_request(),
                Some(format!("If it is pending, approve it: `{}`", self.oc("adm certificate approve NAME"))),
            ),
            Judged(NodeNameMismatch) => (
                "Correct the guest's host name, which DHCP or DNS usually gives it. A new VSI would not help.".into(),
                None,
            ),
            Judged(IgnitedButNotJoined) => match (mend, detail) {
                (Some(mend), _) => (mend.into(), None),
                (None, Detail::Answered { kubelet: true }) => (
                    format!("Its kubelet runs. If it does not join in a few minutes, look for its request: `{}`", self.oc("get csr")),
                    Some("If there is none, check its way to the API server. A new VSI would not help.".into()),
                ),
                (None, _) => (
                    "A healthy guest takes some minutes from here. If it lasts, log in to the guest, and read \
                     `journalctl -b` for what keeps it out."
                        .into(),
                    (detail == Detail::Answered { kubelet: false } && diagnosis.is_none()).then(|| {
                        format!("If it refuses the cluster's SSH key, it may have booted without a config. {renew}")
                    }),
                ),
            },
            Judged(ReplacementHeld) if detail == Detail::LastingCause => {
                (find_cause.into(), retry("If the repair changes neither its user data, image nor profile, follow it with"))
            }
            Judged(ReplacementHeld) if has_fault => {
                (find_cause.into(), retry("Once that is done, to replace the VSI without waiting"))
            }
            Judged(ReplacementHeld) if detail == Detail::TimedHold => (
                "If someone set the hold, ask them. Otherwise wait for it to end.".into(),
                retry("To lift it, and replace the VSI now"),
            ),
            Judged(ReplacementHeld) => (
                "Others are stuck too, so repair what they share: the Ignition source, the image or the zone's network."
                    .into(),
                retry("To replace this VSI without waiting for its turn"),
            ),
            Judged(ReplacementExhausted) => (
                find_cause.into(),
                Some(retry("Then let it have one more VSI").map_or(renew, |retry| format!("{retry}. Or delete the Machine: `{delete}`"))),
            ),
            Judged(WaitingForCapacity) => ("Wait for room, or use another profile or zone.".into(), None),
            Judged(ReplacementBlocked) => ("Supply what is named above, and the replacement goes ahead.".into(), hold),
            Judged(_) => (find_cause.into(), Some(renew)),
            Unjudged => ("Supply what could not be had, which is listed below, and ask again.".into(), None),
        };
        let who = if manager == Manager::Standalone { "`vsictl reconcile`" } else { "the controller" };
        let start = (is_stopped && situation != Judged(Joined)).then(|| format!("Start {who}: it is not running."));
        // Waiting is no advice while nothing runs.
        let is_to_wait = detail == Detail::Restarts
            || situation == Upkeep(self::Upkeep::PoolsUpdating)
            || (!is_lasting && matches!(situation, Judged(Booting | Replacing)));
        let first = (start.is_none() || !is_to_wait).then_some(first);
        [start, first, then].into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::machine::names::annotation;
    use ibmcloud_provider::machine::{NodeRef, Phase};
    use ibmcloud_provider::testkit;

    use super::*;

    #[test]
    fn a_join_or_a_failure_still_shows_on_a_machine_that_no_pass_can_work_on() {
        let breakages: [fn(&mut Machine); 2] = [
            |machine| machine.metadata.labels.clear(),
            |machine| _ = machine.metadata.annotations.insert(annotation::RECORD.into(), "{x".into()),
        ];
        for breakage in breakages {
            let mut machine = testkit::machine("a");
            machine.status.provider_status.instance_id = Some("id".into());
            machine.status.node_ref = Some(NodeRef::new("a"));
            breakage(&mut machine);
            assert_eq!(Situation::of(&machine), Situation::Judged(Verdict::Joined));

            machine.status.phase = Some(Phase::Failed);
            assert_eq!(Situation::of(&machine), Situation::Failed);
        }
    }
}
