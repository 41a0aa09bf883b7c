//! A Machine's history. Events expire within hours, so the Machine's own times fill in.

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::Instance;
use ibmcloud_provider::machine::names::{condition, provider_condition};
use ibmcloud_provider::machine::{BootSign, Machine, Record, SignSource, Verdict};
use serde::Serialize;

use crate::diagnose::stored_machine::StoredMachine;
use crate::standalone::PastEvent;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Entry {
    pub time: Time,
    pub warning: bool,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Milestone {
    MachineCreated,
    VsiCreated,
    SignOfBoot,
}

/// The few times that a picture has room for, oldest first.
pub(super) fn milestones(machine: &Machine, record: &Record) -> Vec<(Time, Milestone)> {
    let times = [
        (machine.metadata.creation_timestamp, Milestone::MachineCreated),
        (record.replacement.as_ref().and_then(|old| old.old_created_at), Milestone::VsiCreated),
        (record.vsi.as_ref().map(|vsi| vsi.created_at), Milestone::VsiCreated),
        (record.boot.as_ref().map(|sign| sign.at), Milestone::SignOfBoot),
    ];
    let mut known: Vec<_> = times.into_iter().filter_map(|(time, milestone)| Some((time?, milestone))).collect();
    known.sort_by_key(|(time, _)| *time);
    known.dedup();
    known
}

/// Oldest first. `record` may know more than the stored one.
pub(super) fn of(stored: &StoredMachine, record: &Record, vsi: Option<&Instance>) -> Vec<Entry> {
    let mut facts: Vec<(Option<Time>, String)> = Vec::new();
    let machine = stored.machine.as_deref();
    facts.push((machine.and_then(|machine| machine.metadata.creation_timestamp), "The Machine was created.".into()));

    let old = record.replacement.as_ref();
    let created = (stored.evidence.iter().map(|kept| (&kept.instance_id, kept.created_at)))
        .chain(old.and_then(|old| Some((&old.old_vsi, old.old_created_at?))))
        .chain(record.vsi.as_ref().map(|vsi| (&vsi.id, vsi.created_at)))
        .chain(vsi.map(|vsi| (&vsi.id, vsi.created_at)));
    let created: std::collections::BTreeMap<_, _> = created.collect();
    // These events only repeat the facts, and a successor's reads as if the Machine were new.
    let redundant = [("Added", machine.is_some()), ("Create", !created.is_empty())];
    let is_new = |event: &&PastEvent| !redundant.iter().any(|(reason, known)| *known && event.reason == *reason);
    facts.extend(created.into_iter().map(|(id, time)| (Some(time), format!("VSI {id} was created."))));
    facts.extend(stored.evidence.iter().map(|kept| {
        (Some(kept.taken_at), format!("Evidence was kept of VSI {}, which was {}.", kept.instance_id, kept.status))
    }));
    facts.extend(record.boot.as_ref().map(|sign| (Some(sign.at), describe(sign))));
    facts.push((record.started_at, "The VSI ran after a restart.".into()));
    facts.push((record.joined_at, "It joined.".into()));
    facts.extend(machine.into_iter().flat_map(|machine| stored_facts(machine, &stored.events)));

    let dated = facts.into_iter().filter_map(|(time, message)| Some(Entry { time: time?, warning: false, message }));
    let events = stored.events.iter().filter(is_new).map(|PastEvent { time, warning, reason, message }| Entry {
        time: *time,
        warning: *warning,
        message: format!("{reason}: {message}"),
    });
    let mut entries: Vec<Entry> = dated.chain(events).collect();
    entries.sort_by_key(|entry| entry.time.timestamp());
    entries.dedup_by(|later, earlier| later.message == earlier.message);
    entries
}

/// What was done. This never comes from a preview, whose decisions have not been carried out.
fn stored_facts(machine: &Machine, events: &[PastEvent]) -> Vec<(Option<Time>, String)> {
    let record = machine.record().unwrap_or_default();
    let mut facts = vec![
        (machine.metadata.deletion_timestamp, "The Machine's deletion was asked for.".into()),
        (record.deletion.map(|deletion| deletion.since), "The VSI's deletion was asked for.".into()),
        (record.missing_since, "IBM Cloud first answered that it has no such VSI.".into()),
    ];
    let replacement = machine.status.provider_status.condition(provider_condition::REPLACEMENT);
    facts.push((replacement.and_then(|stage| stage.last_transition_time), "Its one replacement began.".into()));
    if let Some(joined) = machine.status.unmet(condition::NODE_JOINED)
        && machine.verdict() != Some(Verdict::Booting)
        && !events.iter().any(|event| event.reason == joined.reason)
    {
        facts.push((joined.last_transition_time, format!("The verdict {} was stored.", joined.reason)));
    }
    facts
}

pub(super) fn describe(sign: &BootSign) -> String {
    match sign.source {
        SignSource::Node => format!("Node {} registered.", sign.node),
        SignSource::Csr => format!("The kubelet asked for a certificate as {}.", sign.node),
        SignSource::Console => "The console showed that the guest had booted.".into(),
        SignSource::Probe => "The guest answered the probe.".into(),
        _ => "The Machine's status showed a sign of boot.".into(),
    }
}
