//! A Machine to test with, and what a Machine needs in the cloud and in the host.

use std::borrow::Borrow;

use futures::FutureExt as _;
use mock_ibmcloud::Network;
use serde_json::json;

use super::{Error, TestKit, stock};
use crate::lifecycle::{Host, MemoryHost};
use crate::machine::Machine;
use crate::machine::names::secret_key;

/// The namespace of [`machine()`].
pub const NAMESPACE: &str = "machines";
/// Where [`user_data`] fetches its Ignition config. Nothing connects to it.
pub const IGNITION_SOURCE: &str = "https://api-int.demo.test:22623/config/worker";

/// A worker of the cluster `demo` in [`network`], with the Secrets `credentials` and `user-data`.
pub fn machine(name: &str) -> Machine {
    let spec = json!({
        "region": "us-south", "zone": "us-south-1", "vpc": "vpc", "resourceGroup": "group", "image": "rhcos",
        "profile": "bx2-4x16", "primaryNetworkInterface": {"subnet": "subnet-1", "securityGroups": ["workers"]},
        "credentialsSecret": {"name": "credentials"}, "userDataSecret": {"name": "user-data"},
    });
    Machine::new(NAMESPACE, name, "demo", spec)
}

/// What a new kit's cloud holds: what [`machine()`] names, and `subnet-2` in `us-south-2`.
pub fn network() -> Network {
    let subnets = Network::new("group", "vpc").subnet("subnet-1", "us-south-1").subnet("subnet-2", "us-south-2");
    subnets.security_group("workers").image("rhcos")
}

/// An Ignition stub like the installer's.
pub fn user_data() -> String {
    json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": IGNITION_SOURCE}]}}}).to_string()
}

/// # Machines of your own
impl<H: Host + Borrow<MemoryHost>> TestKit<H> {
    /// Stocks the resources that a Machine's providerSpec names, and supplies the Secrets that are not set:
    /// the mock's key and [`user_data`].
    pub fn stock_for(&self, machine: &Machine) -> Result<(), Error> {
        stock(&self.cloud, &machine.spec.provider().spec)?;
        self.set_secrets_for(machine);
        Ok(())
    }

    pub(super) fn set_secrets_for(&self, machine: &Machine) {
        let (namespace, spec) = (&machine.metadata.namespace, machine.spec.provider().spec);
        for (name, key, value) in [
            (&spec.credentials_secret, secret_key::API_KEY, self.cloud.api_key().to_owned()),
            (&spec.user_data_secret, secret_key::USER_DATA, user_data()),
        ] {
            // A `MemoryHost` answers at once.
            let is_unset =
                |name: &&String| matches!(self.memory().secret(namespace, name, key).now_or_never(), Some(Err(_)));
            if let Some(name) = name.as_ref().filter(is_unset) {
                self.memory().set_secret(namespace, name, key, value);
            }
        }
    }
}
