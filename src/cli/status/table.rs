//! The Machines as a table.

use std::collections::BTreeMap;

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, MachineKey, Phase};

use super::reading::Reading;
use crate::diagnose::explain::Report;
use crate::diagnose::unreadable_message;
use crate::health::Trouble;
use crate::output::{self, Table, age};
use crate::standalone::{Fleet, is_settled};

pub(super) struct Rows {
    wide: bool,
    with_namespace: bool,
    table: Table,
    /// The rows on the screen, with a fixed age, because growing older is no change.
    shown: BTreeMap<MachineKey, Vec<String>>,
}

impl Rows {
    pub(super) fn new(wide: bool, fleet: &Fleet) -> Self {
        let [first, last] = [fleet.machines.keys().next(), fleet.machines.keys().next_back()];
        let with_namespace = first.map(|key| &key.namespace) != last.map(|key| &key.namespace);
        Self { wide, with_namespace, table: Table::default(), shown: BTreeMap::new() }
    }

    /// Prints every row, or those that differ since `earlier`.
    pub(super) fn print(&mut self, reading: &Reading, earlier: Option<&Fleet>) -> anyhow::Result<()> {
        let fleet = &reading.fleet;
        let earlier = earlier.into_iter().flat_map(|earlier| earlier.machines.iter());
        let gone = earlier.filter(|(key, _)| !fleet.machines.contains_key(key));
        let mut rows: Vec<Vec<String>> = Vec::new();
        for (key, machine) in fleet.machines.iter().chain(gone) {
            let values = |columns: Vec<(&str, String)>| columns.into_iter().map(|(_, value)| value).collect::<Vec<_>>();
            let columns = self.columns(reading, machine, reading.time);
            if self.shown.is_empty() {
                rows.push(columns.iter().map(|(title, _)| (*title).into()).collect());
            }
            let ageless = values(self.columns(reading, machine, Time::MIN_UTC));
            if self.shown.insert(key.clone(), ageless.clone()) != Some(ageless) {
                rows.push(values(columns));
            }
        }
        if rows.is_empty() { Ok(()) } else { output::line(self.table.render(rows)) }
    }

    fn columns(&self, reading: &Reading, machine: &Machine, now: Time) -> Vec<(&'static str, String)> {
        let (fleet, unreadable) = (&reading.fleet, reading.unreadable.get(&machine.key()).map(unreadable_message));
        let text = |value: Option<&str>| value.unwrap_or("-").to_owned();
        let (status, vsi) = (&machine.status, &machine.status.provider_status);
        let is_gone = !fleet.machines.contains_key(&machine.key());
        let phase = if machine.is_deleting() { Some(Phase::Deleting) } else { status.phase };
        let outdated =
            reading.outdated.get(&machine.key()).map(|fields| format!("It is outdated: {}.", fields.join(", ")));
        let (verdict, trouble, is_well, vsi_status, message) = match reading.opinions.get(&machine.key()) {
            Some(report @ Report { verdict, health, message, vsi_status, .. }) => {
                let is_well = report.is_well();
                let message = if is_well { machine.waiting_for() } else { Some(message.as_str()) };
                (verdict.clone(), *health, is_well, vsi_status, message)
            }
            None => {
                let verdict = machine.verdict().map(|verdict| verdict.to_string());
                (verdict, Trouble::of(machine), is_settled(machine), &vsi.instance_state, machine.waiting_for())
            }
        };
        let message = unreadable.as_deref().or(message).into_iter().chain(outdated.as_deref()).filter(|_| !is_gone);
        let spec = machine.spec.provider().spec;
        let health = trouble.map(|it| it.to_string()).or_else(|| is_well.then(|| "OK".into()));
        let phase = match is_gone {
            true if reading.others.contains_key(&machine.key()) => Some("Unselected".into()),
            true => Some("Deleted".into()),
            false => phase.map(|phase| phase.to_string()),
        };
        let (wide, always) = (self.wide, true);
        let columns = [
            (self.with_namespace, "NAMESPACE", machine.metadata.namespace.clone()),
            (always, "NAME", machine.name().into()),
            (always, "PHASE", text(phase.as_deref())),
            (always, "BOOT", text(verdict.as_deref())),
            (always, "HEALTH", text(health.as_deref().filter(|_| !is_gone))),
            (always, "VSI", text(vsi_status.as_deref().filter(|_| !is_gone))),
            (always, "ADDRESS", text(status.internal_ip())),
            (always, "AGE", text(machine.metadata.creation_timestamp.map(|born| age(born, now)).as_deref())),
            (wide, "SET", text(machine.set_name())),
            (wide, "ZONE", text(machine.metadata.label(label::ZONE).or(Some(&spec.zone)))),
            (wide, "PROFILE", text(machine.metadata.label(label::INSTANCE_TYPE).or(Some(&spec.profile)))),
            (wide, "NODE", text(status.node_ref.as_ref().map(|node| node.name.as_str()))),
            (wide, "ID", text(vsi.instance_id.as_deref())),
            (always, "MESSAGE", message.collect::<Vec<_>>().join(" ")),
        ];
        columns.into_iter().filter(|(shown, ..)| *shown).map(|(_, title, value)| (title, value)).collect()
    }
}
