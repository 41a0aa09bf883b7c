//! Command lines to suggest, which reach the same cluster, state or must-gather as the running command.

use std::path::Path;

use ibmcloud_provider::machine::Machine;

use super::source::Target;
use super::stored_machine::Manager;
use crate::cluster::Kubeconfigs;
use crate::program::{self, quoted};

/// The commands that take `--must-gather`.
const READ_A_MUST_GATHER: [&str; 3] = ["explain", "status", "plan"];

pub(crate) struct Commands {
    /// All that comes before the words of an oc command.
    oc: String,
    cluster: String,
    state: String,
    must_gather: Option<String>,
}

impl Commands {
    pub(crate) fn new(target: &Target) -> Self {
        let must_gather = target.must_gather.as_ref().map(|path| format!(" --must-gather {}", quoted(path)));
        let live = Self::reaching(target.kubeconfig.as_deref(), target.context.as_deref(), &target.state_dir);
        Self { must_gather, ..live }
    }

    pub(crate) fn reaching(kubeconfig: Option<&Path>, context: Option<&str>, dir: &Path) -> Self {
        let file = kubeconfig.map(|path| format!(" --kubeconfig {}", quoted(path))).unwrap_or_default();
        let context = context.map(|name| format!(" --context {}", quoted(name))).unwrap_or_default();
        let oc = match kubeconfig {
            Some(list) if Kubeconfigs::is_list(list) => format!("KUBECONFIG={} oc{context}", quoted(list)),
            _ => format!("oc{file}{context}"),
        };
        let state = if dir.as_os_str() == ".vsictl" { String::new() } else { format!(" --state {}", quoted(dir)) };
        Self { oc, cluster: file + &context, state, must_gather: None }
    }

    pub(crate) fn oc(&self, words: &str) -> String {
        format!("{} {words}", self.oc)
    }

    /// One of our commands on a Machine, under the name by which this program was run.
    pub(crate) fn vsictl(&self, command: &str, machine: &Machine, manager: Manager) -> String {
        let (name, namespace) = (quoted(machine.name()), quoted(&machine.metadata.namespace));
        format!("{} {command} {name} -n {namespace}{}", program::name(), self.place(command, manager))
    }

    /// The same for a command that takes no name.
    pub(crate) fn on_fleet(&self, command: &str, namespace: &str, manager: Manager) -> String {
        format!("{} {command} -n {}{}", program::name(), quoted(namespace), self.place(command, manager))
    }

    fn place(&self, command: &str, manager: Manager) -> &str {
        match &self.must_gather {
            Some(must_gather) if READ_A_MUST_GATHER.contains(&command) => must_gather,
            _ if manager == Manager::Standalone => &self.state,
            _ => &self.cluster,
        }
    }

    pub(crate) fn hold(&self, machine: &Machine, manager: Manager) -> String {
        self.vsictl("hold", machine, manager) + " --for 2h"
    }

    /// Deletes the Machine so that, where it can be, another takes its place.
    pub(crate) fn delete(&self, machine: &Machine, manager: Manager) -> String {
        let (name, namespace, state) = (quoted(machine.name()), quoted(&machine.metadata.namespace), &self.state);
        match (manager, machine.set_name()) {
            (Manager::Standalone, Some(_)) => format!("vsictl delete machine/{name} -n {namespace}{state}"),
            (Manager::Standalone, None) => format!("vsictl delete machine/{name} --rebuild -n {namespace}{state}"),
            _ => self.oc(&format!("-n {namespace} delete machines.machine.openshift.io {name}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ibmcloud_provider::SystemClock;

    use super::*;

    #[test]
    fn oc_gets_a_list_of_kubeconfigs_in_the_variable() {
        let reaching = |files: &str| Commands::reaching(Some(files.as_ref()), Some("my prod"), ".vsictl".as_ref());

        assert_eq!(reaching("a b").oc("get csr"), "oc --kubeconfig 'a b' --context 'my prod' get csr");
        assert_eq!(reaching("a:b").oc("get csr"), "KUBECONFIG=a:b oc --context 'my prod' get csr");
    }

    #[test]
    fn only_the_commands_that_read_a_must_gather_are_given_it() {
        let commands = Commands::new(&Target {
            paths: Vec::new(),
            state_dir: ".vsictl".into(),
            kubeconfig: None,
            context: Some("prod".into()),
            must_gather: Some("case 1.tar.gz".into()),
            namespace: None,
            boot_check: None,
            clock: Arc::new(SystemClock),
        });
        let mut machine = Machine::default();
        (machine.metadata.name, machine.metadata.namespace) = ("a".into(), "x".into());
        let suggested = |command| commands.vsictl(command, &machine, Manager::GoProvider);

        assert_eq!(suggested("explain"), "vsictl explain a -n x --must-gather 'case 1.tar.gz'");
        assert_eq!(suggested("console"), "vsictl console a -n x --context prod");
    }
}
