//! A Machine to test with, and what a Machine needs in the cloud and in the host.

use std::borrow::Borrow;

use mock_ibmcloud::{Kind, Network, Resource};
use serde_json::json;

use super::{Error, TestKit};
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
    /// Stocks the resources that a Machine's providerSpec names, and sets its Secrets to the mock's key and [`user_data`].
    ///
    /// Each reference is taken for a name. Give [`cloud`](Self::cloud) any resource that is known by its id or CRN, and
    /// any profile that it lacks.
    pub fn stock_for(&self, machine: &Machine) -> Result<(), Error> {
        let spec = machine.spec.provider().spec;
        let interface = &spec.primary_network_interface;
        self.cloud.stock(Network::new(spec.network_group(), &spec.vpc).subnet(&interface.subnet, &spec.zone))?;
        let others = [Resource::new(Kind::Image, &spec.image)]
            .into_iter()
            .chain(
                interface.security_groups.iter().map(|name| Resource::new(Kind::SecurityGroup, name).in_vpc(&spec.vpc)),
            )
            .chain(spec.ssh_keys.iter().map(|name| Resource::new(Kind::Key, name)))
            .chain(spec.dedicated_host.iter().map(|name| Resource::new(Kind::DedicatedHost, name).in_zone(&spec.zone)))
            .chain(spec.placement_group.iter().map(|name| Resource::new(Kind::PlacementGroup, name)));
        self.cloud.stock(others.map(|resource| resource.in_group(&spec.resource_group)))?;
        self.set_secrets_for(machine);
        Ok(())
    }

    pub(super) fn set_secrets_for(&self, machine: &Machine) {
        let (namespace, spec) = (&machine.metadata.namespace, machine.spec.provider().spec);
        if let Some(name) = &spec.credentials_secret {
            self.memory().set_secret(namespace, name, secret_key::API_KEY, self.cloud.api_key());
        }
        if let Some(name) = &spec.user_data_secret {
            self.memory().set_secret(namespace, name, secret_key::USER_DATA, user_data());
        }
    }
}
