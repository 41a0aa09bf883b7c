//! Finds what a name on the command line means in the standalone state.

use anyhow::bail;
use ibmcloud_provider::text::nearest;

use super::args::Namespace;
use crate::manifests::Kind;
use crate::standalone::{Fleet, Subject};

/// The one object of `kind` called `name`, stored or marked as deleted.
pub(super) fn find(fleet: &Fleet, kind: Kind, name: &str, namespace: &Namespace) -> anyhow::Result<Subject> {
    let mut keys = fleet.named(kind, name);
    let deleted = fleet.deleted.iter().filter(|subject| subject.kind == kind && !fleet.contains(subject));
    keys.extend(deleted.filter(|subject| subject.key.name == name).map(|subject| subject.key.clone()));
    keys.retain(|key| namespace.includes(&key.namespace));
    match keys.as_slice() {
        [key] => Ok(Subject { kind, key: key.clone() }),
        [] => {
            let all: Vec<_> = match kind {
                Kind::Machine => fleet.machines.keys().collect(),
                Kind::MachineSet => fleet.sets.keys().collect(),
            };
            let names = all.into_iter().filter(|key| namespace.includes(&key.namespace)).map(|key| key.name.as_str());
            let place = namespace.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}"));
            let hint = nearest(name, names).map(|near| format!("; did you mean {near}?"));
            bail!("the state has no {kind} called {name}{}{}", place.unwrap_or_default(), hint.unwrap_or_default())
        }
        _ => {
            let namespaces: Vec<&str> = keys.iter().map(|key| key.namespace.as_str()).collect();
            bail!("there is a {kind} called {name} in each of {}; choose one with -n", namespaces.join(", "))
        }
    }
}
