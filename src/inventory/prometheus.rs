//! Targets for Prometheus's `file_sd_configs` and `http_sd_configs`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::SocketAddr;

use ibmcloud_provider::machine::{Machine, MachineState, TeardownStage};
use serde_json::{Value, json};

use super::{Entry, Inventory, Selection, Stage};

pub(crate) fn inventory(selection: &Selection, port: u16) -> Inventory {
    let is_alive = |machine: &&&Machine| Stage::of(machine) != Stage::Failed;
    let in_use: HashSet<_> = selection.all.iter().filter(is_alive).filter_map(|it| it.status.internal_ip()).collect();
    let (mut groups, mut warnings) = (Vec::new(), BTreeSet::new());
    for machine in selection.chosen.iter().filter(|machine| is_scraped(machine)) {
        let Some(entry) = Entry::of(machine, &mut warnings) else { continue };
        // Another VSI would answer for the dead one, and end its alert. No name under .invalid resolves.
        let target = match entry.stage == Stage::Failed && in_use.contains(&*entry.address.to_string()) {
            true => format!("{}.invalid:{port}", machine.name()),
            false => SocketAddr::new(entry.address, port).to_string(),
        };
        groups.push(json!({"targets": [target], "labels": labels(&entry, &mut warnings)}));
    }
    Inventory { document: groups.into(), warnings }
}

/// A target that vanishes fires no alert, so only a deletion removes one. Until it is drained, it still serves.
fn is_scraped(machine: &Machine) -> bool {
    !machine.is_deleting() || machine.state() == MachineState::Deleting(TeardownStage::Draining)
}

/// What may change is a `__meta_` label. On the series it would start new ones, and reset each alert's `for`.
fn labels(entry: &Entry, warnings: &mut BTreeSet<String>) -> Value {
    let identity = entry.identity().map(|(name, value)| (name.to_owned(), value));
    let details = entry.details().map(|(name, value)| (format!("__meta_{name}"), value));
    let mut labels: Vec<_> = identity.into_iter().chain(details).collect();

    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in &entry.labels {
        by_name.entry(key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")).or_default().push((*key, *value));
    }
    for (name, found) in by_name {
        if let [(_, value)] = found[..] {
            // To Prometheus an empty label is an absent one, and that of a spot VSI is empty.
            labels.push((format!("__meta_vsi_labelpresent_{name}"), "true"));
            labels.push((format!("__meta_vsi_label_{name}"), value));
        } else {
            let keys = found.iter().map(|(key, _)| *key).collect::<Vec<_>>().join(" and ");
            warnings.insert(format!("the labels {keys} are left out, as each would be __meta_vsi_label_{name}"));
        }
    }
    labels.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}
