//! The explanation as data.

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::{Evidence, Probe};
use ibmcloud_provider::machine::names::{condition, provider_condition};
use ibmcloud_provider::machine::{Machine, Phase, Record, Verdict};
use serde::Serialize;

use super::advice::{Commands, Situation};
use super::dossier::{Dossier, Manager};
use super::live::Live;
use super::timeline::{self, Entry};
use crate::cli::inspect::go::Forecast;
use crate::cli::inspect::{Look, left_alone, stamp, vsi_id};
use crate::cluster::Unreadable;

/// With `-o json` this is public: a field may only be added.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub namespace: String,
    pub name: String,
    pub exists: bool,
    pub managed_by: Manager,
    pub phase: Option<Phase>,
    pub verdict: Option<String>,
    pub headline: String,
    pub message: String,
    pub instance_id: Option<String>,
    pub advice: Vec<String>,
    pub next: Vec<Next>,
    pub timeline: Vec<Entry>,
    pub seen: Vec<String>,
    pub unseen: Vec<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Serialize)]
pub(super) struct Next {
    pub time: Option<Time>,
    pub message: String,
}

/// The last time in one of the engine's messages. A deadline is told from there, as the flags that set it are not stored.
pub(super) fn time_in(message: &str) -> Option<Time> {
    message.rsplit(' ').find_map(|word| word.trim_end_matches(['.', ',', ':']).parse().ok())
}

impl Report {
    pub(super) fn new(dossier: Dossier, live: Live, commands: &Commands, now: Time) -> Self {
        let mut absent = Machine::default();
        (absent.metadata.namespace, absent.metadata.name) = (dossier.key.namespace.clone(), dossier.key.name.clone());
        let mut stored = dossier.machine.as_deref().cloned().unwrap_or(absent);
        let is_gos = dossier.manager == Manager::GoProvider;
        if is_gos {
            // One that is left from before a swap back is never updated.
            stored.status.conditions.retain(|found| found.kind != condition::NODE_JOINED);
        }
        // Our own controller may have other flags and rights than this command, so its stored word counts.
        let computed = live.look.as_ref().filter(|_| is_gos);
        let judged = computed.map_or(&stored, |look| &look.after);
        let situation = if dossier.machine.is_some() { Situation::of(judged) } else { Situation::Deleted };
        // What holds up the Go provider's own create or drain is in what it stored.
        let knows_better =
            |look: &&Look| stored.waiting_for().is_none() || (look.instance.is_some() && !stored.is_deleting());
        let message = computed.filter(knows_better).map_or_else(|| stored_message(&stored).into(), Look::finding);
        let overruled = computed.filter(|_| situation != Situation::Judged(Verdict::Booting));
        let record = judged.record().unwrap_or_default();

        let mut advice = commands.advise(situation, judged, dossier.manager);
        if live.go.and_then(|go| go.time()).is_some() && overruled.is_some_and(Look::keeps_vsi) {
            advice.push("No hold or annotation of this provider stops the Go provider: mind its time below.".into());
        }
        if let Some(vsi) = live.vsi.as_ref().filter(|_| situation == Situation::Judged(Verdict::Joined))
            && vsi.as_ref().is_none_or(|vsi| vsi.status != InstanceStatus::Running)
        {
            let status = vsi.as_ref().map_or("not found", |vsi| vsi.status.as_str());
            advice =
                vec![format!("Its VSI is {status} now. Look at it in IBM Cloud: nothing here starts or replaces it.")];
        }
        let halt = dossier.halt.as_ref().filter(|_| dossier.machine.is_some());
        if halt.is_some() && !matches!(situation, Situation::Judged(Verdict::Joined)) {
            let who = if dossier.manager == Manager::Standalone { "`vsictl reconcile`" } else { "the controller" };
            advice.retain(|line| !line.starts_with("Nothing"));
            advice.insert(0, format!("Start {who}: it is not running."));
        }
        let mut next =
            Vec::from_iter(halt.map(|halt| Next::untimed(format!("Nothing for now: {halt}. Once that changes:"))));
        match &live.go {
            Some(go) => {
                next.push(Next { time: go.time(), message: go.to_string() });
                next.extend(
                    overruled
                        .filter(|look| look.blindness.is_none())
                        .map(|look| Next::untimed(format!("This provider would {}.", look.would()))),
                );
            }
            None => next.extend(our_next(situation, &message, &stored, &live, now)),
        }
        next.extend(live.at_deadline.as_ref().filter(|then| then.blindness.is_none()).and_then(|then| {
            let (verdict, would) = (then.after.verdict()?, then.would());
            let message = format!("As things stand, at its deadline this provider would {would} ({verdict}).");
            Some(Next { time: time_in(&live.look.as_ref()?.finding()), message })
        }));

        let (seen, unseen) = weigh(&dossier, &live, &stored, &record, &message);
        let headline = match situation {
            Situation::Judged(Verdict::Replacing) if is_gos => "Replacing (its VSI is stuck)".into(),
            _ => situation.headline(),
        };
        let report = Self {
            exists: dossier.machine.is_some(),
            managed_by: dossier.manager,
            phase: if stored.is_deleting() { Some(Phase::Deleting) } else { stored.status.phase },
            verdict: judged.verdict().map(|verdict| verdict.to_string()),
            instance_id: vsi_id(&stored),
            timeline: timeline::of(&dossier, &record, live.vsi.as_ref().and_then(Option::as_ref)),
            namespace: dossier.key.namespace,
            name: dossier.key.name,
            evidence: dossier.evidence,
            headline,
            message,
            advice,
            next,
            seen,
            unseen,
        };
        match &dossier.unreadable {
            Some(unreadable) => report.of_unreadable(unreadable, live.go),
            None => report,
        }
    }

    /// What is stored still shows, but no pass follows from it.
    fn of_unreadable(self, unreadable: &Unreadable, go: Option<Forecast>) -> Self {
        let next = go.map(|go| Next { time: go.time(), message: go.to_string() });
        Self {
            headline: "it cannot be read whole".into(),
            message: left_alone(unreadable),
            advice: vec!["Correct or remove that value with `oc edit`; under status, add --subresource=status.".into()],
            next: vec![next.unwrap_or_else(|| Next::untimed("Nothing until then, not even its deletion.".into()))],
            ..self
        }
    }
}

impl Next {
    fn untimed(message: String) -> Self {
        Self { time: None, message }
    }
}

fn stored_message(machine: &Machine) -> &str {
    let joined = machine.status.condition(condition::NODE_JOINED).map(|joined| joined.message.as_str());
    machine.waiting_for().or(joined).unwrap_or_default()
}

fn our_next(situation: Situation, message: &str, stored: &Machine, live: &Live, now: Time) -> Vec<Next> {
    let time = match situation {
        Situation::Judged(Verdict::Booting) => time_in(message),
        Situation::Judged(Verdict::ReplacementHeld) => time_in(message).filter(|time| *time > now),
        _ => None,
    };
    let is_foreseen = time.is_some() && live.at_deadline.as_ref().is_some_and(|then| then.blindness.is_none());
    let mut next = Vec::from_iter((!is_foreseen).then(|| Next { time, message: situation.sequel().into() }));
    if let Some(look) = live.look.as_ref().filter(|look| look.blindness.is_none())
        && (look.intention.is_some() || Situation::of(&look.after) != Situation::of(stored))
    {
        let verdict = look.after.verdict().map(|verdict| format!("{verdict}: ")).unwrap_or_default();
        let caveat = "With this command's settings and rights, which may not be the provider's";
        next.push(Next::untimed(format!("{caveat}, a pass now would {}. {verdict}{}", look.would(), look.finding())));
    }
    next
}

/// The evidence that was seen, and the evidence that could not be had.
fn weigh(
    dossier: &Dossier,
    live: &Live,
    stored: &Machine,
    record: &Record,
    message: &str,
) -> (Vec<String>, Vec<String>) {
    let (mut seen, mut unseen) = (Vec::new(), [&live.gaps[..], &dossier.gaps].concat());
    let (id, status) = (vsi_id(stored), &stored.status);
    seen.extend(id.as_ref().map(|id| match &live.vsi {
        Some(Some(vsi)) => {
            let address = vsi.address.map(|address| format!(" at {address}")).unwrap_or_default();
            let reasons: String = vsi.reasons.iter().map(|reason| format!(" IBM says {reason}.")).collect();
            format!("VSI {id} is {} now{address} ({} in {}).{reasons}", vsi.status, vsi.profile, vsi.zone)
        }
        Some(None) => format!("IBM Cloud answers now that it has no VSI {id}."),
        None => {
            let address = status.internal_ip().map(|address| format!(" at {address}")).unwrap_or_default();
            let state = status.provider_status.instance_state.as_deref().unwrap_or("of unknown status");
            format!("VSI {id} was last stored as {state}{address}.")
        }
    }));
    let replaced = status.provider_status.condition(provider_condition::REPLACEMENT);
    if replaced.is_some_and(|stage| stage.reason == provider_condition::COMPLETED) {
        seen.push("That VSI is already the Machine's one replacement.".into());
    }
    seen.extend(
        record.boot.as_ref().map(|sign| format!("Sign of boot at {}: {}", stamp(sign.at), timeline::describe(sign))),
    );

    if let Some(guest_evidence) = live.guest_evidence.as_ref().filter(|_| id.is_some()) {
        seen.extend(guest_evidence.nodes.iter().map(|node| {
            let owner = node.provider_id.as_deref().unwrap_or("none");
            format!("Node {} exists since {}, with providerID {owner}.", node.name, stamp(node.created_at))
        }));
        let requests = guest_evidence.requests.last();
        let is_the_sign = |time| record.boot.as_ref().is_some_and(|sign| sign.at == time);
        seen.extend(
            requests
                .filter(|csr| !is_the_sign(csr.created_at))
                .map(|csr| format!("A CSR of {} asks for the name {}.", stamp(csr.created_at), csr.node)),
        );
        if dossier.manager != Manager::Standalone && guest_evidence.nodes.is_empty() {
            seen.push("No Node has its name, VSI or address.".into());
            if requests.is_none() && !guest_evidence.requests_forbidden {
                seen.push("No bootstrap CSR asks for its name.".into());
            }
        }
        unseen.extend(guest_evidence.requests_forbidden.then(|| "CSRs: this user may not list them.".into()));
        seen.extend(guest_evidence.probe.as_ref().map(|probe| match probe {
            Probe::Failed(how) | Probe::WitnessesFailedToo(how) => format!("The boot check fails now: {how}."),
            _ => "The boot check passes now.".into(),
        }));
    }

    for kept in &dossier.evidence {
        let reasons: String = kept.status_reasons.iter().map(|reason| format!(" IBM said {reason}.")).collect();
        let (id, summary) = (&kept.instance_id, &kept.summary);
        if kept.console.is_empty() {
            unseen.push(format!("VSI {id}: {summary}"));
            seen.extend((!reasons.is_empty()).then(|| format!("VSI {id} was {}.{reasons}", kept.status)));
        } else {
            seen.push(format!("VSI {id}: {summary}{reasons}"));
        }
    }
    let is_sampled = dossier.evidence.iter().any(|kept| Some(&kept.instance_id) == id.as_ref());
    let has_joined = status.node_ref.is_some() || stored.verdict() == Some(Verdict::Joined);
    if id.is_some() && !is_sampled && !has_joined {
        match (&record.console, dossier.manager) {
            (Some(note), _) => seen.push(format!("The console at {}: {}", stamp(note.at), note.summary)),
            (None, Manager::GoProvider) => {
                unseen.push("The console: the Go provider samples none. `vsictl watch` does, while it runs.".into());
            }
            (None, _) => unseen.push("The console: it is sampled only from shortly before the deadline.".into()),
        }
    }
    unseen.extend(live.look.as_ref().and_then(|look| look.blindness.clone()).filter(|_| live.go.is_none()));
    let amiss = status.conditions.iter().filter(|found| found.severity == "Warning" && found.message != message);
    let amiss = amiss.filter(|found| found.reason != "InstanceNotCreated");
    seen.extend(amiss.map(|found| format!("Condition {} ({}): {}", found.kind, found.reason, found.message)));
    (seen, unseen)
}
