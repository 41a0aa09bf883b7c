//! All that is stored of one Machine, which may be gone.

use std::sync::Arc;

use anyhow::anyhow;
use ibmcloud_provider::boot::Diagnosis;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, MachineKey, Record};
use ibmcloud_provider::text::nearest;
use serde::Serialize;

use super::go::{self, Leader};
use super::inspector::vsi_id;
use super::other_platform;
use super::samples::Sample;
use crate::cluster::{RecordedEvent, Unreadable};
use crate::standalone::{PastEvent, Prospect};

/// Which program manages a Machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Manager {
    Standalone,
    Controller,
    GoProvider,
    /// That of another platform.
    OtherProvider,
}

impl Manager {
    pub(crate) fn in_cluster(machine: &Machine, leader: Option<&Leader>) -> Self {
        match go::is_in_charge(machine, leader) {
            _ if other_platform::owns(machine) => Self::OtherProvider,
            true => Self::GoProvider,
            false => Self::Controller,
        }
    }
}

pub(crate) struct StoredMachine {
    pub key: MachineKey,
    pub machine: Option<Arc<Machine>>,
    /// What `machine` lacks.
    pub unreadable: Option<Unreadable>,
    pub manager: Manager,
    /// Why nothing is being done for any Machine.
    pub not_running: Option<String>,
    /// What a standalone set has in store for it.
    pub prospect: Option<Prospect>,
    pub events: Vec<PastEvent>,
    /// Oldest first.
    pub evidence: Vec<Evidence>,
    /// The record with which `watch` judged the present VSI.
    pub watched_record: Option<String>,
    /// Whether this command has tried the console itself.
    pub has_listened: bool,
    /// What it heard there, if that tells more than what is stored.
    pub heard: Option<Diagnosis>,
    /// What could not be read.
    pub gaps: Vec<String>,
}

impl StoredMachine {
    /// The Machine with what was just heard, and with the record of `watch` where the Go provider keeps none.
    pub(super) fn as_watched(&self) -> Option<Arc<Machine>> {
        let mut machine = self.machine.clone()?;
        if let Some(record) = self.watched_record.clone().filter(|_| self.manager == Manager::GoProvider) {
            Arc::make_mut(&mut machine).metadata.annotations.insert(annotation::RECORD.into(), record);
        }
        if let Some((heard, log)) = self.heard.clone().zip(self.evidence.last()) {
            Arc::make_mut(&mut machine).note_console(heard, log.taken_at);
        }
        Some(machine)
    }

    /// The record, unless it is of another VSI than the present one.
    pub(super) fn record(&self) -> Option<Record> {
        let machine = self.as_watched()?;
        machine.record().ok().filter(|record| record.vsi.as_ref().map(|vsi| &vsi.id) == vsi_id(&machine).as_ref())
    }

    /// What the console of the present VSI has shown and still holds. For a deleted Machine, that of its last VSI.
    pub(super) fn diagnosis(&self) -> Option<Diagnosis> {
        let Some(machine) = &self.machine else { return self.evidence.last()?.diagnosis.clone() };
        let (record, id) = (self.record().unwrap_or_default(), vsi_id(machine)?);
        match record.standing_diagnosis() {
            // A join outdates any fault.
            standing if machine.has_joined() => standing.filter(|it| it.ignited && !it.is_fault()).cloned(),
            None if record.boot.is_none() => {
                self.evidence.iter().rfind(|kept| kept.instance_id == id)?.diagnosis.clone()
            }
            standing => standing.cloned(),
        }
    }
}

/// The record of the present VSI that tells most, of those that a `watch` left here or in events.
pub(super) fn watched_record(machine: &Machine, samples: &[Sample], events: &[RecordedEvent]) -> Option<String> {
    let present = vsi_id(machine)?;
    let sampled = samples.iter().filter(|it| it.evidence.instance_id == present).filter_map(|it| it.record.as_ref());
    let texts = sampled.chain(events.iter().filter_map(|event| event.record.as_ref()));
    let weighed = texts.filter_map(|text| {
        let mut trial = machine.clone();
        trial.metadata.annotations.insert(annotation::RECORD.into(), text.clone());
        let record = trial.record().ok().filter(|record| record.vsi.as_ref().is_some_and(|vsi| vsi.id == present))?;
        let heard_at = record.console.filter(|note| note.diagnosis.is_some()).map(|note| note.at);
        Some(((record.boot.is_some(), heard_at), text))
    });
    weighed.max_by_key(|(weight, _)| *weight).map(|(_, text)| text.clone())
}

/// What to say of a Machine that cannot be read whole.
pub(crate) fn unreadable_message(unreadable: &Unreadable) -> String {
    match unreadable {
        Unreadable::Fields(_) => format!("Its {unreadable}, so this provider does nothing for it."),
        Unreadable::Copy(_) => format!("Its {unreadable}, so it is not judged."),
    }
}

/// What becomes of a Machine that was pre-empted.
pub(super) fn after_preemption(machine: &Machine, manager: Manager) -> &'static str {
    match (manager, machine.set_name()) {
        (Manager::Standalone, Some(_)) => "Its set deletes it, and makes a new Machine.",
        (Manager::Standalone, None) => "It stays Failed until it is deleted, as it belongs to no MachineSet.",
        (_, Some(_)) => "OpenShift's health check for spot Machines deletes it, and its set makes a new one.",
        (_, None) => "It stays Failed until it is deleted, and no MachineSet makes a new one.",
    }
}

/// People remember a part of a name, such as its last five letters or its set, as often as they mistype one.
pub(super) fn unknown<'a>(place: &str, name: &str, names: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let names: std::collections::BTreeSet<&str> = names.collect();
    let mut near: Vec<&str> = names.iter().copied().filter(|known| known.contains(name)).take(5).collect();
    if near.is_empty() {
        near.extend(nearest(name, names));
    }
    let hint = if near.is_empty() {
        format!("`{} status` lists them", crate::program::name())
    } else {
        format!("did you mean {}?", near.join(" or "))
    };
    anyhow!("{place} has no Machine called {name}, and nothing kept of one; {hint}")
}
