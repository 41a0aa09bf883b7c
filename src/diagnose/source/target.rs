//! What the user has asked to inspect.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::WorkQueue;

use crate::cluster::{Cluster, Nodes};
use crate::manifests::{Manifests, Sources};
use crate::standalone::{BootCheck, Guests};

/// A cluster, or a standalone state and its manifests.
pub(crate) struct Target {
    pub paths: Vec<PathBuf>,
    pub state_dir: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub must_gather: Option<PathBuf>,
    pub namespace: Option<String>,
    pub boot_check: Option<BootCheck>,
    pub clock: Arc<dyn Clock>,
}

impl Target {
    pub(crate) fn includes(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == namespace)
    }

    /// With manifests, it only holds the Nodes of a standalone fleet.
    pub(super) fn cluster(&self) -> anyhow::Result<Option<Cluster>> {
        let (kubeconfig, context) = (self.kubeconfig.as_deref(), self.context.as_deref());
        match self.paths.is_empty() {
            true => Cluster::connect_if_meant(kubeconfig, context),
            false => Cluster::connect_if_named(kubeconfig, context),
        }
    }

    pub(crate) fn manifests(&self) -> anyhow::Result<Manifests> {
        if self.paths.is_empty() {
            return Ok(Manifests::default());
        }
        let sources = Sources::new(&self.paths, self.namespace.as_deref());
        sources.load().map_err(|found| anyhow!("the manifests cannot be used:\n{found}"))
    }

    pub(crate) fn guests(&self, boot_check: &BootCheck) -> anyhow::Result<Guests> {
        let nodes = self.cluster()?.map(|cluster| Nodes::start(&cluster, self.clock.clone(), |_| {}));
        Guests::new(boot_check, nodes, Arc::new(WorkQueue::new(self.clock.clone())))
    }
}
