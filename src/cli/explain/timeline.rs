//! A Machine's history. Events expire within hours, so the Machine's own times fill in.

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::Instance;
use ibmcloud_provider::machine::names::{condition, provider_condition};
use ibmcloud_provider::machine::{BootSign, Machine, Record, Verdict};
use serde::Serialize;

use super::dossier::Dossier;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Entry {
    pub time: Time,
    pub warning: bool,
    pub message: String,
}

impl Entry {
    pub(super) fn event(time: Time, warning: bool, reason: &str, message: &str) -> Self {
        Self { time, warning, message: format!("{reason}: {message}") }
    }
}

/// Oldest first. `record` may know more than the stored one.
pub(super) fn of(dossier: &Dossier, record: &Record, vsi: Option<&Instance>) -> Vec<Entry> {
    let mut facts: Vec<(Option<Time>, String)> = Vec::new();
    let machine = dossier.machine.as_deref();
    facts.push((machine.and_then(|machine| machine.metadata.creation_timestamp), "The Machine was created.".into()));

    let old = record.replacement.as_ref();
    let births = (dossier.evidence.iter().map(|kept| (&kept.instance_id, kept.created_at)))
        .chain(old.and_then(|old| Some((&old.old_vsi, old.old_created_at?))))
        .chain(record.vsi.as_ref().map(|vsi| (&vsi.id, vsi.created_at)))
        .chain(vsi.map(|vsi| (&vsi.id, vsi.created_at)));
    let births: std::collections::BTreeMap<_, _> = births.collect();
    // These events say no more than the facts do, and the one for a successor seems to speak of a new Machine.
    let retold = [("Added:", machine.is_some()), ("Create:", !births.is_empty())];
    let is_news = |event: &&Entry| !retold.iter().any(|(reason, told)| *told && event.message.starts_with(reason));
    facts.extend(births.into_iter().map(|(id, time)| (Some(time), format!("VSI {id} was created."))));
    facts.extend(dossier.evidence.iter().map(|kept| {
        (Some(kept.taken_at), format!("Evidence was kept of VSI {}, which was {}.", kept.instance_id, kept.status))
    }));
    facts.extend(record.boot.as_ref().map(|sign| (Some(sign.at), describe(sign))));
    facts.push((record.joined_at, "It joined.".into()));
    facts.extend(machine.into_iter().flat_map(|machine| stored_facts(machine, &dossier.events)));

    let dated = facts.into_iter().filter_map(|(time, message)| Some(Entry { time: time?, warning: false, message }));
    let mut entries: Vec<Entry> = dated.chain(dossier.events.iter().filter(is_news).cloned()).collect();
    entries.sort_by_key(|entry| entry.time.timestamp());
    entries.dedup_by(|later, earlier| later.message == earlier.message);
    entries
}

/// What was done. This never comes from a preview, whose decisions have not been carried out.
fn stored_facts(machine: &Machine, events: &[Entry]) -> Vec<(Option<Time>, String)> {
    let record = machine.record().unwrap_or_default();
    let mut facts = vec![
        (machine.metadata.deletion_timestamp, "The Machine's deletion was asked for.".into()),
        (record.deletion.map(|deletion| deletion.since), "The VSI's deletion was asked for.".into()),
        (record.missing_since, "IBM Cloud first answered that it has no such VSI.".into()),
    ];
    let replacement = machine.status.provider_status.condition(provider_condition::REPLACEMENT);
    facts.push((replacement.and_then(|stage| stage.last_transition_time), "Its one replacement began.".into()));
    if let Some(joined) = machine.status.condition(condition::NODE_JOINED).filter(|joined| !joined.is_true())
        && machine.verdict() != Some(Verdict::Booting)
        && !events.iter().any(|event| event.message.starts_with(&joined.reason))
    {
        facts.push((joined.last_transition_time, format!("The verdict {} was stored.", joined.reason)));
    }
    facts
}

pub(super) fn describe(sign: &BootSign) -> String {
    match sign.source.as_str() {
        "node" => format!("Node {} registered.", sign.node),
        "csr" => format!("The kubelet asked for a certificate as {}.", sign.node),
        _ => "The console showed that Ignition had run.".into(),
    }
}
