//! The flag that reads a must-gather in place of a cluster.

use std::path::PathBuf;

use clap::ValueHint;

use crate::diagnose::Target;

#[derive(Debug, Clone, clap::Args)]
pub(super) struct MustGather {
    /// A directory or .tar.gz from `oc adm must-gather` or `oc adm inspect`, judged as of the time of gathering
    #[arg(long = "must-gather", id = "must_gather", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    #[arg(conflicts_with_all = ["kubeconfig", "context"])]
    path: Option<PathBuf>,
}

impl MustGather {
    pub(super) fn onto(self, target: Target) -> anyhow::Result<Target> {
        anyhow::ensure!(
            self.path.is_none() || target.paths.is_empty(),
            "-f is for a standalone fleet, and not for a must-gather"
        );
        Ok(Target { must_gather: self.path, ..target })
    }
}
