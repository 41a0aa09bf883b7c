use proptest::prelude::*;
use serde_json::json;

use super::ansible::{self, Layout};
use super::*;

fn machine(namespace: &str, name: &str, set: &str, address: &str) -> Machine {
    let owner = json!({"kind": "MachineSet", "name": set});
    let metadata = json!({"namespace": namespace, "name": name, "ownerReferences": [owner]});
    let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
    serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
}

fn whole(machines: &[Machine]) -> Selection<'_> {
    Selection { chosen: machines.iter().collect(), all: machines.iter().collect() }
}

#[test]
fn a_name_in_two_namespaces_is_told_apart_whatever_is_selected() {
    let machines = [machine("team-a", "db", "data", "10.0.0.1"), machine("team-b", "db", "data", "10.0.0.2")];
    let selection = Selection { chosen: vec![&machines[1]], ..whole(&machines) };
    let document = ansible::inventory(&selection, Layout::List).document;
    assert_eq!(document["set_data_IN_team_b"]["hosts"], json!(["db.team-b"]));
    assert_eq!(document["_meta"]["hostvars"]["db.team-b"]["ansible_host"], "10.0.0.2");
}

#[test]
fn what_a_tool_would_misread_is_left_out_with_a_warning() {
    let mut machines =
        [("a", "fd00::1"), ("b", "example.com"), ("c[1:3]", "10.0.0.3")].map(|(name, ip)| machine("n", name, "s", ip));
    machines[0].metadata.labels.insert("__ansible_unsafe".into(), "x".into());

    let Inventory { document, warnings } = ansible::inventory(&whole(&machines), Layout::List);
    assert_eq!((&document["set_s"]["hosts"], warnings.len()), (&json!(["a"]), 3));
    assert_eq!(document["_meta"]["hostvars"]["a"]["vsi_labels"], json!({}));
    assert_eq!(prometheus::inventory(&whole(&machines), 80).document[0]["targets"], json!(["[fd00::1]:80"]));
}

proptest! {
    #[test]
    fn no_two_machines_share_a_host_and_no_two_sets_a_group(
        sets in prop::collection::btree_map(("a|b", "(a|all)(\\.a|\\.b){0,2}"), "a([-._]|X2e|_IN_)?[ab]?", 0..12),
    ) {
        let machines = Vec::from_iter(sets.iter().map(|((space, name), set)| machine(space, name, set, "10.0.0.1")));
        let document = ansible::inventory(&whole(&machines), Layout::List).document;
        let groups = document.as_object().unwrap().keys().filter(|group| group.starts_with("set_"));
        let distinct: BTreeSet<_> = sets.iter().map(|((namespace, _), set)| (namespace, set)).collect();
        prop_assert_eq!(groups.count(), distinct.len());
        prop_assert_eq!(document["_meta"]["hostvars"].as_object().unwrap().len(), machines.len());
    }
}
