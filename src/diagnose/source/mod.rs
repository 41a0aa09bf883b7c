//! Where the objects come from. A new source is one file that implements [`Source`], chosen in [`Target::source`].

mod cluster;
mod gathered;
mod live;
mod standalone;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineSet, Settings};

pub(crate) use self::cluster::ClusterSource;
pub(super) use self::standalone::FleetObjects;
use self::standalone::StandaloneSource;
pub(crate) use self::target::Target;
use super::inspector::Inspector;
use super::samples::Samples;
use super::stored_machine::StoredMachine;
use crate::cluster::Parsed;
use crate::controller::autoscaler::Autoscaler;
use crate::controller::health_check::HealthCheck;
use crate::manifests::DEFAULT_NAMESPACE;
use crate::standalone::{State, settings_from};

/// The others who may delete a Machine that does not join.
#[derive(Default)]
pub(super) struct Neighbours {
    pub checks: Vec<HealthCheck>,
    pub sets: Vec<Arc<MachineSet>>,
    pub autoscaler: Autoscaler,
    /// What could not be read.
    pub gaps: Vec<String>,
}

#[async_trait(?Send)]
pub(super) trait Source {
    /// The time that the objects are of.
    fn now(&self) -> Time;

    /// False for a must-gather.
    fn is_live(&self) -> bool {
        true
    }

    /// The Machines of every namespace.
    async fn all_machines(&self) -> anyhow::Result<Vec<Parsed<Machine>>>;

    async fn sets(&self) -> anyhow::Result<Vec<Arc<MachineSet>>>;

    /// The Machine with its events, its evidence and who manages it. `local` holds what `watch` has sampled.
    async fn stored_machine(&self, name: &str, local: Option<Samples>) -> anyhow::Result<StoredMachine>;

    /// Every Machine that exists, with only as much of its history as a verdict needs.
    async fn stored_fleet(&self, local: Option<Samples>) -> anyhow::Result<Vec<StoredMachine>>;

    async fn neighbours(&self) -> Neighbours {
        Neighbours::default()
    }

    /// An engine over this source's [`Objects`](super::host::Objects).
    fn inspector(&self, settings: Settings) -> anyhow::Result<Inspector>;

    /// One that judges as this source's provider would, given these flags.
    async fn judge(&self, flags: &BTreeMap<String, String>) -> anyhow::Result<Inspector> {
        self.inspector(settings_from(flags)?)
    }
}

impl Target {
    pub(super) fn source(&self) -> anyhow::Result<Box<dyn Source + '_>> {
        Ok(match self.cluster_source()? {
            Some(cluster) => Box::new(cluster),
            None => Box::new(StandaloneSource { state: State::read_only(&self.state_dir)?, target: self }),
        })
    }

    /// The cluster whose Machines are meant. With manifests, a cluster only holds the Nodes of a standalone fleet.
    pub(crate) fn cluster_source(&self) -> anyhow::Result<Option<ClusterSource>> {
        let namespace = self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        if let Some(path) = &self.must_gather {
            return gathered::open(path, namespace).map(Some);
        }
        let cluster = if self.paths.is_empty() { self.cluster()? } else { None };
        Ok(cluster.map(|cluster| ClusterSource::new(cluster, namespace, self.clock.clone())))
    }
}
