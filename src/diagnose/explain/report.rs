//! The explanation as data.

use std::sync::Arc;

use ibmcloud_provider::Time;
use ibmcloud_provider::boot::{Answers, Diagnosis};
use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Phase, Unhealthy, Verdict};
use serde::Serialize;

use super::advice::{Headline, Situation, ends_at};
use super::clocks::{self, Clock};
use super::detail::Detail;
use super::evidence;
use super::live::Live;
use super::timeline::{self, Entry, Milestone};
use super::upkeep::Upkeep;
use crate::cluster::Unreadable;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::commands::Commands;
use crate::diagnose::go::Forecast;
use crate::diagnose::inspector::vsi_id;
use crate::diagnose::pools::{self, Place};
use crate::diagnose::source::Neighbours;
use crate::diagnose::stored_machine::{Manager, StoredMachine, unreadable_message};
use crate::health::Trouble;
use crate::standalone::Prospect;

/// With `-o json` this is public: a field may only be added.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub namespace: String,
    pub name: String,
    pub exists: bool,
    pub managed_by: Manager,
    pub phase: Option<Phase>,
    pub verdict: Option<String>,
    pub health: Option<Trouble>,
    pub pool_members: Vec<Place>,
    pub headline: Headline,
    pub message: String,
    pub instance_id: Option<String>,
    /// The command adds it to the JSON, in the form of `vsictl diagnose`.
    #[serde(skip)]
    pub diagnosis: Option<Diagnosis>,
    /// The last probe behind the verdict.
    pub probe: Answers,
    pub advice: Vec<String>,
    pub next: Vec<Next>,
    pub clocks: Vec<Clock>,
    pub timeline: Vec<Entry>,
    #[serde(skip)]
    pub milestones: Vec<(Time, Milestone)>,
    pub seen: Vec<String>,
    pub unseen: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// The time of the report.
    #[serde(skip)]
    pub now: Time,
    /// As it is stored. That of a deleted Machine has only its name.
    #[serde(skip)]
    pub machine: Arc<Machine>,
    #[serde(skip)]
    pub unreadable: Option<Unreadable>,
    /// The VSI's status, as freshly as it is known.
    #[serde(skip)]
    pub vsi_status: Option<String>,
    #[serde(skip)]
    pub(super) situation: Situation,
    /// It is overdue, and has shown no sign of boot.
    #[serde(skip)]
    pub(super) is_stuck: bool,
    /// It lacks a VSI, and something is in the way of one.
    #[serde(skip)]
    pub(super) is_blocked: bool,
    /// Its Node is not ready, and is young enough for that to be normal.
    #[serde(skip)]
    pub(super) has_new_node: bool,
    #[serde(skip)]
    pub(super) not_running: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Next {
    pub time: Option<Time>,
    pub message: String,
    /// Set if `message` is the Go provider's forecast, which names its own time.
    #[serde(skip)]
    pub forecast: Option<Forecast>,
}

impl Report {
    pub(super) fn new(
        stored: StoredMachine,
        live: Live,
        neighbours: &Neighbours,
        commands: &Commands,
        now: Time,
    ) -> Self {
        let mut absent = Machine::default();
        (absent.metadata.namespace, absent.metadata.name) = (stored.key.namespace.clone(), stored.key.name.clone());
        let mut machine = stored.machine.as_deref().cloned().unwrap_or(absent);
        let go_in_charge = stored.manager == Manager::GoProvider;
        if go_in_charge {
            // Those that are left from before a swap back are never updated.
            use condition::{INSTANCE_RUNNING, NODE_EXISTS, NODE_JOINED, POOL_MEMBERS_APPLIED};
            let stale = [NODE_JOINED, INSTANCE_RUNNING, NODE_EXISTS, POOL_MEMBERS_APPLIED];
            machine.status.conditions.retain(|found| !stale.contains(&found.kind.as_str()));
        }
        // Our own controller may have other flags and rights than this command, so its stored verdict wins.
        let computed = live.assessment.as_ref().filter(|_| go_in_charge);
        let judged = computed.map_or(&machine, |assessment| &assessment.machine);
        let situation = if stored.machine.is_some() { Situation::of(judged) } else { Situation::Deleted };
        // What holds up the Go provider's own create or drain is in what it stored.
        let is_more_specific = |assessment: &&Assessment| {
            machine.waiting_for().is_none() || (assessment.instance.is_some() && !machine.is_deleting())
        };
        let message =
            computed.filter(is_more_specific).map_or_else(|| stored_message(&machine).into(), Assessment::finding);
        let overruled = computed.filter(|_| situation != Situation::Judged(Verdict::Booting));
        let record = if computed.is_some() { judged.record().ok() } else { stored.record().or(judged.record().ok()) };
        let record = record.unwrap_or_default();
        let detail = Detail::of(judged, &record, stored.manager, live.assessment.as_ref());
        // A sign that only this look has found outdates a diagnosis too.
        let diagnosis = stored.diagnosis().filter(|_| record.boot.is_none() || record.standing_diagnosis().is_some());
        let diagnosis = stored.heard.clone().or(diagnosis);
        let is_stuck = situation.is_stuck() || detail == Detail::Stuck;

        let not_running = stored.not_running.as_ref().filter(|_| stored.machine.is_some());
        let mut advice =
            commands.advise((situation, detail), judged, diagnosis.as_ref(), stored.manager, not_running.is_some());
        let vsi_status = match (&live.vsi, computed.filter(|assessment| !assessment.is_offline)) {
            (Some(read), _) => read.as_ref().map(|vsi| vsi.status.to_string()),
            (None, Some(assessment)) => assessment.instance.as_ref().map(|vsi| vsi.status.to_string()),
            (None, None) => machine.status.provider_status.instance_state.clone(),
        };
        if live.go.and_then(|go| go.time()).is_some() && overruled.is_some_and(Assessment::keeps_vsi) {
            advice.push("No hold or annotation of this provider stops the Go provider: mind its clock.".into());
        }
        if let Some(vsi) = live.vsi.as_ref().filter(|_| situation == Situation::Judged(Verdict::Joined))
            && vsi.as_ref().is_none_or(|vsi| vsi.status != InstanceStatus::Running)
        {
            let status = vsi.as_ref().map_or("not found", |vsi| vsi.status.as_str());
            advice = vec![format!("Its VSI is {status} now. Look at it in IBM Cloud: nothing here replaces it.")];
        }
        if go_in_charge && matches!(situation, Situation::Upkeep(Upkeep::PoolsFailing | Upkeep::PoolsUpdating)) {
            advice = vec!["Keep its pools by hand for as long as the Go provider is in charge.".into()];
        }
        let mut next =
            Vec::from_iter(not_running.map(|why| Next::untimed(format!("Nothing for now: {why}. Once that changes:"))));
        match &live.go {
            Some(go) => {
                next.push(Next::of_go(*go));
                next.extend(
                    overruled
                        .filter(|assessment| assessment.inconclusive.is_none())
                        .map(|assessment| Next::untimed(format!("This provider would {}.", assessment.would()))),
                );
            }
            None if stored.prospect.as_ref().is_some_and(Prospect::is_deletion) => {}
            None => next.extend(our_next((situation, detail), &machine, stored.manager, &live, now)),
        }
        next.extend(stored.prospect.as_ref().map(|prospect| Next::untimed(prospect.to_string())));
        next.extend(live.at_deadline.as_ref().filter(|then| then.inconclusive.is_none()).and_then(|then| {
            let (verdict, would) = (then.machine.verdict()?, then.would());
            let message = format!("As things stand, at its deadline this provider would {would} ({verdict}).");
            Some(Next { time: ends_at(&live.assessment.as_ref()?.machine), ..Next::untimed(message) })
        }));

        let (seen, mut unseen) = evidence::list(&stored, &live, &machine, &record, &message);
        let clocks = clocks::of((&machine, judged, &record), stored.manager, live.go, neighbours);
        let clocks = if stored.machine.is_some() { clocks } else { Vec::new() };
        unseen.extend(neighbours.gaps.iter().filter(|_| !clocks.is_empty()).cloned());
        let headline = match situation {
            Situation::Judged(Verdict::Replacing) if go_in_charge => {
                Headline::of(Verdict::Replacing, "its VSI is stuck")
            }
            Situation::Judged(verdict) if detail == Detail::Stuck => {
                Headline::of(verdict, "it is overdue, and nothing shows that it booted")
            }
            Situation::Failed if let Some(cause @ Unhealthy::InstanceMissing) = judged.unhealthy() => {
                Headline::of(cause, "IBM Cloud no longer has its VSI")
            }
            _ => situation.headline(),
        };
        // A preview that finds no VSI ends before it has said so.
        let joined_under_go =
            (computed.is_some() && machine.has_joined() && !machine.is_deleting()).then_some(Verdict::Joined);
        let report = Self {
            exists: stored.machine.is_some(),
            managed_by: stored.manager,
            phase: if machine.is_deleting() { Some(Phase::Deleting) } else { machine.status.phase },
            verdict: judged.verdict().or(joined_under_go).map(|verdict| verdict.to_string()),
            health: Trouble::of(judged),
            pool_members: pools::places(&machine),
            instance_id: vsi_id(&machine),
            timeline: timeline::of(&stored, &record, live.vsi.as_ref().and_then(Option::as_ref)),
            milestones: timeline::milestones(&machine, &record),
            is_blocked: machine.status.provider_status.creation_is_failing()
                || computed.is_some_and(|it| it.is_blocked()),
            not_running: not_running.cloned(),
            unreadable: stored.unreadable.clone(),
            vsi_status,
            has_new_node: false,
            machine: stored.machine.unwrap_or_else(|| machine.into()),
            namespace: stored.key.namespace,
            name: stored.key.name,
            evidence: stored.evidence,
            diagnosis,
            probe: record.probe,
            situation,
            is_stuck,
            clocks,
            headline,
            message,
            advice,
            next,
            seen,
            unseen,
            now,
        };
        match (&stored.unreadable, &live.other_platform) {
            (Some(unreadable), _) => report.of_unreadable(unreadable, live.go),
            (None, Some(finding)) => report
                .of_other_platform(finding, [&live.gaps[..], &stored.gaps].concat(), commands)
                .with_hints(&live, stored.has_listened, commands),
            (None, None) => report.with_hints(&live, stored.has_listened, commands),
        }
    }

    /// Whether it has joined, and nothing is wrong or in doubt.
    pub(crate) fn is_well(&self) -> bool {
        self.situation == Situation::Judged(Verdict::Joined) && self.health.is_none()
    }

    /// What is stored still shows, but no pass follows from it.
    fn of_unreadable(self, unreadable: &Unreadable, go: Option<Forecast>) -> Self {
        let (headline, message) = (Headline::plain("it cannot be read whole"), unreadable_message(unreadable));
        if let Unreadable::Copy(_) = unreadable {
            let advice = vec!["Read or repair its file in the gather, or gather again.".into()];
            return Self { headline, message, advice, next: Vec::new(), ..self };
        }
        let next = go.map(Next::of_go);
        Self {
            headline,
            message,
            advice: vec!["Correct or remove that value with `oc edit`; under status, add --subresource=status.".into()],
            next: vec![next.unwrap_or_else(|| Next::untimed("Nothing until then, not even its deletion.".into()))],
            ..self
        }
    }
}

impl Next {
    fn untimed(message: String) -> Self {
        Self { time: None, message, forecast: None }
    }

    fn of_go(forecast: Forecast) -> Self {
        Self { time: forecast.time(), message: forecast.to_string(), forecast: Some(forecast) }
    }
}

fn stored_message(machine: &Machine) -> &str {
    machine.waiting_for().or(machine.message(condition::NODE_JOINED)).unwrap_or_default()
}

fn our_next(
    (situation, detail): (Situation, Detail),
    machine: &Machine,
    manager: Manager,
    live: &Live,
    now: Time,
) -> Vec<Next> {
    let time = match situation {
        Situation::Judged(Verdict::Booting) => ends_at(machine),
        Situation::Judged(Verdict::ReplacementHeld) => ends_at(machine).filter(|time| *time > now),
        _ => None,
    };
    let has_deadline_preview =
        time.is_some() && live.at_deadline.as_ref().is_some_and(|then| then.inconclusive.is_none());
    let mut next = Vec::from_iter(
        (!has_deadline_preview)
            .then(|| Next { time, ..Next::untimed(situation.next_step(detail, machine, manager).into()) }),
    );
    if let Some(assessment) = live.assessment.as_ref().filter(|assessment| assessment.inconclusive.is_none())
        && (assessment.action().is_some() || Situation::of(&assessment.machine) != Situation::of(machine))
    {
        let verdict = assessment.machine.verdict().map(|verdict| format!("{verdict}: ")).unwrap_or_default();
        let caveat = "With this command's settings and rights, which may not be the provider's";
        next.push(Next::untimed(format!(
            "{caveat}, a pass now would {}. {verdict}{}",
            assessment.would(),
            assessment.finding()
        )));
    }
    next
}
