//! A fleet as it is or would be, and what can be seen of its guests. Nothing here has a state to write to.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context as _;
use chrono::SubsecRound as _;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey};
use ibmcloud_provider::{Clock, Time};

use super::endpoints::cluster_objection;
use super::host::witnesses;
use super::prober::{Guest, Prober};
use super::run::{NODES_NEED_A_CLUSTER, check_nodes};
use super::{Action, BootCheck, Change, Fleet, Permits, Subject, import};
use crate::cluster::{Cluster, Nodes};
use crate::manifests::Kind;

/// The boot check and the Nodes, for a command that looks once.
pub struct Guests {
    boot_check: BootCheck,
    prober: Option<Prober>,
    nodes: Option<Nodes>,
}

impl Guests {
    pub fn new(boot_check: &BootCheck, cluster: Option<&Cluster>, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let unheard = Arc::new(WorkQueue::new(clock.clone()));
        Ok(Self {
            boot_check: boot_check.clone(),
            prober: Prober::new(boot_check, unheard).context("cannot set up the boot check")?,
            nodes: cluster.map(|cluster| Nodes::start(cluster, clock, |_| {})),
        })
    }

    /// Fails where the loop would refuse to start with this cluster.
    pub async fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.boot_check != BootCheck::Nodes || self.nodes.is_some(), NODES_NEED_A_CLUSTER);
        check_nodes(self.nodes.as_ref(), &self.boot_check).await
    }

    /// Why the loop would refuse to run `fleet` with this cluster, or with none.
    pub fn objection(&self, fleet: &Fleet, permits: Permits) -> Option<String> {
        cluster_objection(fleet, self.nodes.as_ref(), permits)
    }

    /// What can be seen of a guest. A probe is always waited for, as there is no later look to bring its result.
    pub async fn guest_evidence(&self, fleet: &Fleet, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut guest_evidence = match &self.nodes {
            Some(nodes) => nodes.guest_evidence(query).await?,
            None => GuestEvidence::default(),
        };
        let prober = self.prober.as_ref().filter(|_| !query.machine.is_deleting());
        if let (Some(prober), Some(address), Some(instance)) = (prober, query.address, query.instance_ids.first()) {
            let witnesses = if query.fresh { witnesses(fleet, query.machine) } else { Vec::new() };
            guest_evidence.probe = Some(prober.fresh(Guest::new(query.machine, instance, address), &witnesses).await?);
        }
        Ok(guest_evidence)
    }
}

/// A fleet after a plan's changes.
#[derive(Debug)]
pub struct Rehearsal {
    pub fleet: Fleet,
    /// Each Machine that would be added, changed or deleted.
    pub touched: BTreeMap<MachineKey, Touch>,
}

/// Why a Machine of a [`Rehearsal`] is not as it is stored.
#[derive(Debug)]
pub struct Touch {
    pub why: String,
    /// How many Machines it stands for: a set's new ones are alike, and get their names only when they are added.
    pub count: usize,
}

impl Rehearsal {
    /// Makes `changes` to a copy of `fleet`. `adopted` has the names of the VSIs that each addition takes over.
    pub fn of(fleet: &Fleet, changes: &[Change], adopted: &BTreeMap<Subject, Vec<String>>, now: Time) -> Self {
        let (mut this, now) = (Self { fleet: fleet.clone(), touched: BTreeMap::new() }, now.trunc_subsecs(0));
        for Change { subject, action, why } in changes {
            let key = &subject.key;
            match action {
                Action::AddMachine(machine) | Action::UpdateMachine(machine) | Action::MoveMachine(machine) => {
                    this.put((**machine).clone(), why, 1, now);
                }
                Action::AddSet(set) | Action::UpdateSet(set) => {
                    this.fleet.sets.insert(key.clone(), Arc::new((**set).clone()));
                }
                Action::Grow(count) => {
                    let Some(set) = this.fleet.sets.get(key).cloned() else { continue };
                    let (names, why) = (adopted.get(subject).map_or(&[][..], Vec::as_slice), format!("for {subject}"));
                    names.iter().for_each(|name| this.put(import::new_member(&set, name), &why, 1, now));
                    if *count > names.len() {
                        let unnamed = import::new_member(&set, &format!("{}-xxxxx", key.name));
                        this.put(unnamed, &why, count - names.len(), now);
                    }
                }
                Action::Prune if subject.kind == Kind::MachineSet => drop(this.fleet.sets.remove(key)),
                Action::Retire | Action::Prune => {
                    let Some(mut machine) = fleet.machines.get(key).map(|stored| (**stored).clone()) else { continue };
                    machine.metadata.deletion_timestamp.get_or_insert(now);
                    this.put(machine, why, 1, now);
                }
                Action::Displace => drop(this.fleet.machines.remove(key)),
                Action::Forget => {}
            }
        }
        this
    }

    fn put(&mut self, mut machine: Machine, why: &str, count: usize, now: Time) {
        machine.metadata.creation_timestamp.get_or_insert(now);
        self.touched.insert(machine.key(), Touch { why: why.into(), count });
        self.fleet.machines.insert(machine.key(), machine.into());
    }
}
