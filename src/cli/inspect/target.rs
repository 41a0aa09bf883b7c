//! The flags that say what to inspect: a cluster, or a standalone state and its manifests.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use clap::ValueHint;
use ibmcloud_provider::SystemClock;
use ibmcloud_provider::lifecycle::{Joining, Options, WorkQueue};
use ibmcloud_provider::machine::Settings;

use super::{ClusterReader, Inspector, ReadOnlyConnector, ReadOnlyHost, Source};
use crate::cli::args::{Cluster, Namespace, StateDir};
use crate::manifests::{Manifests, Sources};
use crate::standalone::{BootCheck, Guests, State};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Target {
    /// The manifests of a standalone fleet, as for reconcile; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub state: StateDir,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub namespace: Namespace,
}

impl ClusterReader {
    pub(in crate::cli) fn connect(cluster: &Cluster, namespace: &Namespace) -> anyhow::Result<Option<Self>> {
        Ok(cluster.connect()?.map(|cluster| Self::new(cluster, namespace.in_cluster())))
    }

    /// The options of a controller with these settings.
    pub(in crate::cli) fn options(settings: Settings) -> Options {
        let mut options = Options::new(Joining::NodeLink);
        // Without the gate no Machine has the field that it governs.
        (options.settings, options.migration_gate) = (settings, true);
        options
    }

    pub(in crate::cli) fn inspector(&self, settings: Settings) -> anyhow::Result<Inspector> {
        let host = self.host(Arc::new(WorkQueue::new(Arc::new(SystemClock))));
        Ok(Inspector::new(host, ReadOnlyConnector::new()?, Self::options(settings)))
    }
}

impl Target {
    /// The cluster whose Machines are meant. With manifests, a cluster only holds the Nodes of a standalone fleet.
    pub(in crate::cli) fn reader(&self) -> anyhow::Result<Option<ClusterReader>> {
        if self.paths.is_empty() { ClusterReader::connect(&self.cluster, &self.namespace) } else { Ok(None) }
    }

    pub(in crate::cli) fn source(&self) -> anyhow::Result<Source> {
        Ok(match self.reader()? {
            Some(reader) => Source::Cluster(reader),
            None => Source::State(State::read_only(&self.state.dir)?),
        })
    }

    pub(in crate::cli) fn manifests(&self) -> anyhow::Result<Manifests> {
        if self.paths.is_empty() {
            return Ok(Manifests::default());
        }
        let sources = Sources::new(&self.paths, self.namespace.namespace.as_deref());
        sources.load().map_err(|found| anyhow!("the manifests cannot be used:\n{found}"))
    }

    pub(in crate::cli) fn guests(&self, boot_check: &BootCheck) -> anyhow::Result<Guests> {
        Guests::new(boot_check, self.cluster.connect()?.as_ref(), Arc::new(SystemClock))
    }

    /// An inspector of `source`. A state is judged against the endpoints that it was run against.
    pub(in crate::cli) fn inspector(
        &self,
        source: &Source,
        boot_check: &BootCheck,
        settings: Settings,
    ) -> anyhow::Result<Inspector> {
        let state = match source {
            Source::Cluster(reader) => return reader.inspector(settings),
            Source::State(state) => state,
        };
        let host = ReadOnlyHost::of_fleet(state.fleet()?, self.manifests()?, self.guests(boot_check)?);
        let mut options = Options::new(boot_check.joining());
        options.settings = settings;
        Ok(Inspector::new(host, ReadOnlyConnector::new()?, options))
    }
}
