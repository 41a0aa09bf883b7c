//! Reads the Machines from a state, a cluster or a must-gather.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::Utc;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineKey};

use crate::cli::args::Namespace;
use crate::cluster::Unreadable;
use crate::diagnose::explain::{Report, Survey};
use crate::diagnose::{ClusterSource, Manager};
use crate::health::Trouble;
use crate::standalone::{Fleet, State};

pub(super) enum Source<'a> {
    State(State),
    /// For the formats that need only what is stored. It calls neither the cloud nor a guest.
    Cluster(ClusterSource),
    Survey(Box<Survey<'a>>),
}

/// The Machines at one moment.
#[derive(Default)]
pub(super) struct Reading {
    /// It holds only the Machines that are wanted.
    pub fleet: Fleet,
    /// The other Machines of the namespace.
    pub others: BTreeMap<MachineKey, Arc<Machine>>,
    /// What some of the fleet's Machines lack.
    pub unreadable: BTreeMap<MachineKey, Unreadable>,
    /// What a look has found that the Machine does not store.
    pub opinions: BTreeMap<MachineKey, Report>,
    /// What that lacks.
    pub gaps: Vec<String>,
    /// The fields in which each outdated Machine of a state is.
    pub outdated: BTreeMap<MachineKey, Vec<String>>,
    pub time: Time,
}

impl Source<'_> {
    pub(super) async fn read(
        &self,
        namespace: &Namespace,
        wanted: impl Fn(&Machine) -> bool,
        earlier: &Fleet,
    ) -> anyhow::Result<Reading> {
        let mut reading = Reading { time: Utc::now(), ..Reading::default() };
        match self {
            Self::State(state) => {
                reading.fleet = state.fleet_after(earlier)?;
                reading.fleet.machines.retain(|key, _| namespace.includes(&key.namespace));
                reading.others = reading.fleet.machines.extract_if(.., |_, machine| !wanted(machine)).collect();
                let fields = reading.fleet.machines.iter().map(|(key, it)| (key.clone(), reading.fleet.outdated(it)));
                reading.outdated = fields.filter(|(_, fields)| !fields.is_empty()).collect();
            }
            Self::Cluster(cluster) => {
                for parsed in cluster.machines().await? {
                    match parsed.known() {
                        machine if wanted(machine) => reading.add(machine, parsed.unreadable()),
                        machine => drop(reading.others.insert(machine.key(), machine.clone())),
                    }
                }
            }
            Self::Survey(survey) => {
                let others = RefCell::new(BTreeMap::new());
                let sort = |machine: &Machine| {
                    let is_wanted = wanted(machine);
                    others.borrow_mut().extend((!is_wanted).then(|| (machine.key(), Arc::new(machine.clone()))));
                    is_wanted
                };
                let look = survey.look(sort).await?;
                (reading.gaps, reading.time, reading.others) = (look.gaps, survey.now(), others.take());
                for report in look.reports {
                    reading.add(&report.machine, report.unreadable.as_ref());
                    let is_news =
                        report.managed_by != Manager::Controller || report.health == Some(Trouble::NodeNotReady);
                    if is_news && report.unreadable.is_none() {
                        reading.opinions.insert(report.machine.key(), report);
                    }
                }
            }
        }
        Ok(reading)
    }
}

impl Reading {
    /// The Machine as it is stored, with `status.outdated` if it is.
    pub(super) fn item<'a>(&self, machine: &'a Machine) -> Cow<'a, Machine> {
        let mut item = Cow::Borrowed(machine);
        if let Some(fields) = self.outdated.get(&machine.key()) {
            item.to_mut().status.other.insert("outdated".into(), fields.clone().into());
        }
        item
    }

    fn add(&mut self, machine: &Arc<Machine>, unreadable: Option<&Unreadable>) {
        self.fleet.machines.insert(machine.key(), machine.clone());
        self.unreadable.extend(unreadable.map(|unreadable| (machine.key(), unreadable.clone())));
    }

    /// The Machines of the namespace, wanted or not.
    pub(super) fn all(&self) -> impl Iterator<Item = &Machine> {
        self.fleet.machines.values().chain(self.others.values()).map(Arc::as_ref)
    }
}
