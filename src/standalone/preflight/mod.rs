//! Reasons to refuse manifests or a cluster that can be found without asking the cloud.

mod endpoints;
mod manifests;

pub(super) use endpoints::{cluster_mismatch, endpoint_mismatch};
pub(crate) use manifests::{Permits, preflight};
