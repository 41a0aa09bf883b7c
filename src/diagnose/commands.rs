//! Command lines to suggest, which reach the same cluster or state as the running command.

use std::path::Path;

use ibmcloud_provider::machine::{Machine, MachineKey};

use super::source::Target;
use super::stored_machine::Manager;

pub(crate) struct Commands {
    cluster: String,
    state: String,
}

impl Commands {
    pub(crate) fn new(target: &Target) -> Self {
        Self::reaching(target.kubeconfig.as_deref(), target.context.as_deref(), &target.state_dir)
    }

    pub(crate) fn reaching(kubeconfig: Option<&Path>, context: Option<&str>, dir: &Path) -> Self {
        let file = kubeconfig.iter().map(|path| format!(" --kubeconfig {}", path.display()));
        let context = context.iter().map(|name| format!(" --context {name}"));
        let state = if dir.as_os_str() == ".vsictl" { String::new() } else { format!(" --state {}", dir.display()) };
        Self { cluster: file.chain(context).collect(), state }
    }

    pub(crate) fn oc(&self, words: &str) -> String {
        format!("oc{} {words}", self.cluster)
    }

    pub(crate) fn vsictl(&self, command: &str, machine: &Machine, manager: Manager) -> String {
        let place = if manager == Manager::Standalone { &self.state } else { &self.cluster };
        format!("vsictl {command} {} -n {}{place}", machine.name(), machine.metadata.namespace)
    }

    pub(crate) fn hold(&self, machine: &Machine, manager: Manager) -> String {
        self.vsictl("hold", machine, manager) + " --for 2h"
    }

    /// Deletes the Machine so that, where it can be, another takes its place.
    pub(crate) fn delete(&self, machine: &Machine, manager: Manager) -> String {
        let (MachineKey { namespace, name }, state) = (machine.key(), &self.state);
        match (manager, machine.set_name()) {
            (Manager::Standalone, Some(_)) => format!("vsictl delete machine/{name} -n {namespace}{state}"),
            (Manager::Standalone, None) => format!("vsictl delete machine/{name} --rebuild -n {namespace}{state}"),
            _ => self.oc(&format!("-n {namespace} delete machines.machine.openshift.io {name}")),
        }
    }
}
