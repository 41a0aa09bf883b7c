//! Reasons to refuse manifests or a cluster that can be found without asking the cloud.

mod endpoints;
mod manifests;

pub(super) use endpoints::cluster_mismatch;
pub use manifests::{Permits, preflight};
