//! Groups the Machines that need a look by their cause, worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use ibmcloud_provider::boot::{Cause, Diagnosis, Stage};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Phase, Unhealthy, Verdict};
use ibmcloud_provider::{Time, later};
use serde::Serialize;

use super::advice::Situation;
use super::clocks::Clock;
use super::report::Report;
use super::survey::Survey;
use super::upkeep::Upkeep;
use crate::diagnose::stored_machine::Manager;
use crate::health::Trouble;

const SLOW_DELETION: Duration = Duration::from_mins(10);

/// With `-o json` this is public, as are the types in it: a field may only be added.
#[derive(Serialize)]
pub(crate) struct Triage {
    pub time: Time,
    /// How many Machines there are.
    pub total: usize,
    pub groups: Vec<Group>,
    /// Why nothing is being done for any Machine.
    #[serde(rename = "notRunning")]
    pub not_running: Option<String>,
    pub unseen: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub kind: Kind,
    /// The oldest first.
    pub machines: Vec<Case>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Kind {
    pub severity: Severity,
    pub cause: String,
    pub summary: String,
    /// The summary is all that the Machines' messages say.
    #[serde(skip)]
    pub says_it_all: bool,
}

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Severity {
    /// It had joined and no longer serves, or it has been given up.
    Down,
    /// It will not join unless something is put right.
    Stuck,
    /// It has booted, and has not joined.
    Booted,
    /// It cannot be judged, or something beside the boot is wrong.
    Doubtful,
    /// It may need only time.
    UnderWay,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    pub namespace: String,
    pub name: String,
    pub managed_by: Manager,
    pub control_plane: bool,
    pub zone: Option<String>,
    pub created_at: Option<Time>,
    pub phase: Option<Phase>,
    pub verdict: Option<String>,
    pub health: Option<Trouble>,
    pub message: String,
    pub advice: Vec<String>,
    pub clocks: Vec<Clock>,
    /// The command that explains it.
    pub explain: String,
}

impl Survey<'_> {
    pub(crate) async fn triage(&self) -> anyhow::Result<Triage> {
        let look = self.look_closely().await?;
        let (total, not_running) = (look.reports.len(), look.reports.iter().find_map(|it| it.not_running.clone()));
        let cases = look.reports.into_iter().filter_map(|report| {
            let explain = self.commands.vsictl("explain", &report.machine, report.managed_by);
            Some((Kind::of(&report)?, Case::new(report, explain)))
        });
        Ok(Triage { time: self.now(), total, groups: grouped(cases), not_running, unseen: look.gaps })
    }
}

fn grouped(cases: impl Iterator<Item = (Kind, Case)>) -> Vec<Group> {
    let mut by_cause = BTreeMap::new();
    for (kind, case) in cases {
        let group = by_cause.entry((kind.severity, kind.cause.clone(), kind.summary.clone()));
        group.or_insert(Group { kind, machines: Vec::new() }).machines.push(case);
    }
    let mut groups: Vec<Group> = by_cause.into_values().collect();
    groups.iter_mut().for_each(|group| group.machines.sort_by_key(|case| (!case.control_plane, case.created_at)));
    groups.sort_by_key(|Group { kind, machines }| {
        (kind.severity, !machines.iter().any(|case| case.control_plane), Reverse(machines.len()))
    });
    groups
}

impl Kind {
    /// None for a Machine that has joined and is healthy.
    fn of(report: &Report) -> Option<Self> {
        use Severity::*;
        use Situation::Judged;
        use Verdict::*;
        let (situation, has_joined) = (report.situation, report.machine.has_joined());
        let fault = report.diagnosis.as_ref().filter(|it| it.is_fault() && matches!(situation, Judged(_)));
        let is_slow_to_go =
            report.machine.metadata.deletion_timestamp.is_some_and(|at| later(at, SLOW_DELETION) < report.now);
        let (severity, cause) = match situation {
            _ if report.unreadable.is_some() => (Doubtful, "Unreadable".into()),
            Judged(Joined) if let Some(trouble @ Trouble::NodeNotReady) = report.health => {
                (if report.has_new_node { UnderWay } else { Down }, trouble.to_string())
            }
            Judged(Joined) => return None,
            _ if let Some(fault) = fault => return Some(Self::of_console(fault, situation)),
            Judged(_) if let Some(Trouble::Unhealthy(cause)) = report.health => {
                return Some(Self::new(Stuck, cause, "Its VSI does not run, and it has not joined.", false));
            }
            _ if report.is_stuck => {
                return Some(Self::new(
                    Stuck,
                    "NoSignOfBoot",
                    "It is overdue, and nothing shows that it booted.",
                    true,
                ));
            }
            Judged(Booting) => return Some(Self::new(UnderWay, Booting, "Its deadline is still ahead.", true)),
            Judged(verdict @ EvidenceUnavailable) => (Doubtful, verdict.to_string()),
            Judged(verdict) => (Booted, verdict.to_string()),
            Situation::Upkeep(upkeep) => match upkeep {
                Upkeep::Shortage { .. } => (Stuck, WaitingForCapacity.to_string()),
                Upkeep::Down(cause) => (if has_joined { Down } else { Stuck }, cause.to_string()),
                Upkeep::NodeMissing => (Down, Unhealthy::NodeMissing.to_string()),
                Upkeep::Preempted => (Down, Unhealthy::Preempted.to_string()),
                Upkeep::PoolsFailing => (Doubtful, Trouble::PoolMembersFailing.to_string()),
                Upkeep::PoolsUpdating => (UnderWay, Trouble::PoolMembersUpdating.to_string()),
            },
            Situation::Failed => (Down, report.health.map_or("Failed".into(), |trouble| trouble.to_string())),
            Situation::NoVsi if report.is_blocked => (Stuck, "CreateFailing".into()),
            Situation::NoVsi => (UnderWay, "Provisioning".into()),
            Situation::Unreadable => (Doubtful, "InstanceUnchecked".into()),
            Situation::Unjudged => (Doubtful, "Unjudged".into()),
            Situation::Deleting if is_slow_to_go => (Doubtful, "Deleting".into()),
            Situation::Deleting | Situation::Deleted => (UnderWay, "Deleting".into()),
            Situation::Paused if has_joined => return None,
            Situation::Paused => (UnderWay, "Paused".into()),
        };
        Some(Self::new(severity, cause, &report.headline.sentence(), false))
    }

    fn of_console(fault: &Diagnosis, situation: Situation) -> Self {
        let cause = match fault.cause {
            _ if fault.pre_booted => "pre-booted",
            Cause::None | Cause::Waiting => Stage::OtherOs.as_str(),
            cause => cause.as_str(),
        };
        // Before the deadline, a fault that is the VSI's own may still pass.
        let may_pass = fault.new_vsi_helps && situation == Situation::Judged(Verdict::Booting);
        Self::new(if may_pass { Severity::Doubtful } else { Severity::Stuck }, cause, &fault.finding(), true)
    }

    fn new(severity: Severity, cause: impl ToString, summary: &str, says_it_all: bool) -> Self {
        Self { severity, cause: cause.to_string(), summary: summary.into(), says_it_all }
    }
}

impl Case {
    fn new(report: Report, explain: String) -> Self {
        let Report { namespace, name, managed_by, phase, verdict, health, message, advice, clocks, machine, .. } =
            report;
        let zone = machine.metadata.label(label::ZONE).map_or_else(|| machine.spec.provider().spec.zone, String::from);
        let (control_plane, created_at) = (machine.is_control_plane(), machine.metadata.creation_timestamp);
        let zone = Some(zone).filter(|zone| !zone.is_empty());
        Self {
            namespace,
            name,
            managed_by,
            control_plane,
            zone,
            created_at,
            phase,
            verdict,
            health,
            message,
            advice,
            clocks,
            explain,
        }
    }
}
