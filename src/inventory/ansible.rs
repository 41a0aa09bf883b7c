//! An inventory for Ansible.
//!
//! Every group's name has a `_` and no host's has, so the two never clash.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibmcloud_provider::machine::Machine;
use serde_json::{Map, Value, json};

use super::{Entry, Inventory, Selection, Stage};

/// Ansible's own groups, and the host on which `delegate_to: localhost` runs.
const RESERVED: [&str; 3] = ["all", "ungrouped", "localhost"];

/// Ansible reads a file and a script's output with different plugins, and neither takes the other's layout.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Layout<'a> {
    File,
    /// A script's answer to `--list`.
    List,
    /// Its answer to `--host`.
    Host(&'a str),
}

pub(crate) fn inventory(selection: &Selection, layout: Layout) -> Inventory {
    let shared_names = in_several_namespaces(&selection.all, |machine| Some(machine.name()));
    let shared_sets = in_several_namespaces(&selection.all, Machine::set_name);
    let (mut hosts, mut groups, mut warnings) = (Map::new(), BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    let entries = selection.chosen.iter().filter_map(|machine| Entry::of(machine, &mut warnings));
    // One that is booting is listed, because it may take a playbook to make it pass its boot check.
    for entry in entries.filter(|entry| matches!(entry.stage, Stage::Booting | Stage::Joined)) {
        let host = host_name(entry.machine, &shared_names);
        for group in groups_of(&entry, &shared_sets) {
            groups.entry(group).or_default().push(host.clone());
        }
        hosts.insert(host, variables(&entry));
    }
    // A play that names a group which does not exist gets a warning.
    for stage in [Stage::Booting, Stage::Joined] {
        groups.entry(stage_group(stage)).or_default();
    }
    let document = match layout {
        Layout::File => {
            let members = |names: Vec<String>| Map::from_iter(names.into_iter().map(|name| (name, json!({}))));
            let children = groups.into_iter().map(|(group, names)| (group, json!({"hosts": members(names)})));
            json!({"all": {"hosts": hosts, "children": Map::from_iter(children)}})
        }
        Layout::List => {
            let groups = groups.into_iter().map(|(group, names)| (group, json!({"hosts": names})));
            groups.chain([("_meta".into(), json!({"hostvars": hosts}))]).collect()
        }
        Layout::Host(name) => hosts.remove(name).unwrap_or_else(|| json!({})),
    };
    Inventory { document, warnings }
}

fn in_several_namespaces<'a>(
    machines: &[&'a Machine],
    name_of: impl Fn(&'a Machine) -> Option<&'a str>,
) -> HashSet<&'a str> {
    let mut first = HashMap::new();
    let named = machines.iter().filter_map(|machine| Some((name_of(machine)?, &machine.metadata.namespace)));
    named.filter(|&(name, namespace)| *first.entry(name).or_insert(namespace) != namespace).map(|it| it.0).collect()
}

fn host_name(machine: &Machine, shared: &HashSet<&str>) -> String {
    let (name, namespace) = (machine.name(), &machine.metadata.namespace);
    // A name with a dot could be the long name of another.
    let is_taken = RESERVED.contains(&name) || shared.contains(name) || name.contains('.');
    if is_taken { format!("{name}.{namespace}") } else { name.into() }
}

fn groups_of(entry: &Entry, shared_sets: &HashSet<&str>) -> impl Iterator<Item = String> + use<> {
    let set = entry.machine.set_name().map(|set| match shared_sets.contains(set) {
        true => format!("set_{}_IN_{}", identifier(set), identifier(&entry.machine.metadata.namespace)),
        false => format!("set_{}", identifier(set)),
    });
    let zone = (!entry.zone.is_empty()).then(|| format!("zone_{}", identifier(&entry.zone)));
    [set, zone, Some(stage_group(entry.stage))].into_iter().flatten()
}

fn stage_group(stage: Stage) -> String {
    format!("stage_{}", stage.name())
}

/// `name` in the characters that a group may have. No two names give the same, as only an escape has a capital.
fn identifier(name: &str) -> String {
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' => char::from(byte).to_string(),
        b'-' => "_".into(),
        _ => format!("X{byte:02x}"),
    };
    name.bytes().map(spell).collect()
}

fn variables(entry: &Entry) -> Value {
    let labels = entry.labels.iter().map(|(key, value)| (*key, text(value))).collect();
    let facts = entry.identity().into_iter().chain(entry.details()).map(|(name, value)| (name, text(value)));
    facts.chain([("ansible_host", entry.address.to_string().into()), ("vsi_labels", labels)]).collect()
}

/// Ansible runs a variable as a Jinja template unless it is marked. Plain values stay plain, for other readers.
fn text(value: &str) -> Value {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain { value.into() } else { json!({"__ansible_unsafe": value}) }
}
