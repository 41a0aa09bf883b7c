//! Reads `-f` arguments into Machines, MachineSets, Secrets and endpoint overrides. See `docs/manifests.md`.
//!
//! A load gives all of the files or none of them, because acting on a part could delete the rest.

mod declared;
mod diagnostics;
mod encoding;
mod infrastructure;
mod placeholders;
mod reader;
mod schema;
mod secret_checks;
mod secrets;
mod shape;
mod sources;
mod tree;
pub(crate) mod validation;
mod yaml;

use std::collections::BTreeMap;

use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet};

pub use declared::{Declared, Kind};
pub use diagnostics::{Diagnostic, Diagnostics, Origin, Severity};
pub use secrets::ApiKey;
pub(crate) use secrets::{API_KEY_VARIABLE, api_key_from_environment, read_environment_key};
pub(crate) use sources::DEFAULT_NAMESPACE;
pub use sources::{Fingerprint, Sources};

/// What the files hold. Every object has a name and a namespace, and every providerSpec is valid.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    /// The Machines, in the files' order, with any `uid` and `status` that they carry.
    pub machines: Vec<Machine>,
    /// The MachineSets, in the files' order.
    pub sets: Vec<MachineSet>,
    /// The overrides in the status of the Infrastructure objects.
    pub endpoints: Endpoints,
    /// What was noticed and did not stop the load.
    pub warnings: Diagnostics,
    /// Each Machine and MachineSet again, with its providerSpec and its place in the files.
    pub declared: Vec<Declared>,
    secrets: BTreeMap<MachineKey, secrets::Secret>,
}

impl Manifests {
    /// Where a Machine or a MachineSet was read.
    pub fn origin(&self, kind: Kind, key: &MachineKey) -> Option<Origin> {
        self.declared.iter().find(|declared| declared.kind == kind && declared.key == *key).map(Declared::origin)
    }
}
