//! What Ignition refuses in the values of one config. Disks, RAID, LUKS and the text of units are left to it.

use std::collections::HashSet;

use serde_json::Value;

use super::finding::Findings;
use super::resource;

pub(super) const MERGE: &str = "ignition.config.merge";
pub(super) const REPLACE: &str = "ignition.config.replace";
pub(super) const AUTHORITIES: &str = "ignition.security.tls.certificateAuthorities";
pub(super) const FILE_CONTENTS: [&str; 2] = ["storage.files.contents", "storage.files.append"];
const NODES: [&str; 3] = ["storage.files", "storage.directories", "storage.links"];
const UNIT_TYPES: [&str; 12] = [
    ".service",
    ".socket",
    ".device",
    ".mount",
    ".automount",
    ".swap",
    ".target",
    ".path",
    ".timer",
    ".snapshot",
    ".slice",
    ".scope",
];

/// The values at dotted `keys`, through every entry of each list on the way, with their paths.
pub(super) fn each<'a>(root: &'a Value, keys: &str) -> Vec<(String, &'a Value)> {
    keys.split('.').fold(vec![(String::new(), root)], |parents, key| {
        let children = parents.into_iter().filter(|(_, parent)| !parent[key].is_null()).flat_map(|(path, parent)| {
            let path = if path.is_empty() { key.into() } else { format!("{path}.{key}") };
            match &parent[key] {
                Value::Array(list) => list.iter().enumerate().map(|(i, it)| (format!("{path}[{i}]"), it)).collect(),
                value => vec![(path, value)],
            }
        });
        children.collect()
    })
}

pub(super) fn check(config: &Value, minor: u32, found: &mut Findings) {
    let all = |keys: &[&str]| keys.iter().flat_map(|keys| each(config, keys)).collect::<Vec<_>>();
    for (path, value) in [all(&[MERGE, REPLACE, AUTHORITIES]), all(&FILE_CONTENTS)].concat() {
        resource::check(value, &path, minor, found);
        repeats(below(&path, value, "httpHeaders"), Some("name"), found);
    }
    for (path, proxy) in all(&["ignition.proxy.httpProxy", "ignition.proxy.httpsProxy"]) {
        if !matches!(&*resource::scheme(text(proxy)), "http" | "https") || resource::is_malformed(text(proxy)) {
            found.error_at(&path, "must be an http:// or https:// URL");
        }
    }
    for (path, node) in all(&NODES) {
        if let Some(fault) = node_fault(node) {
            found.error_at(&path, fault);
        }
    }
    for (path, file) in each(config, "storage.files") {
        if file["overwrite"] == true && file["contents"]["source"].is_null() {
            found.error_at(&path, "sets overwrite without contents.source");
        }
    }
    for (path, unit) in each(config, "systemd.units") {
        if !UNIT_TYPES.iter().any(|ending| text(&unit["name"]).ends_with(ending)) {
            found.error_at(&path, "needs a name that ends in a unit type, such as .service");
        }
        repeats(below(&path, unit, "dropins"), Some("name"), found);
    }
    for (path, dropin) in each(config, "systemd.units.dropins") {
        if !text(&dropin["name"]).ends_with(".conf") {
            found.error_at(&path, "needs a name that ends in .conf");
        }
    }
    for (path, user) in each(config, "passwd.users") {
        repeats(below(&path, user, "sshAuthorizedKeys"), None, found);
        repeats(below(&path, user, "groups"), None, found);
    }
    for (lists, key) in [
        (&[MERGE][..], Some("source")),
        (&[AUTHORITIES], Some("source")),
        (&["ignition.proxy.noProxy"], None),
        (&NODES, Some("path")),
        (&["systemd.units"], Some("name")),
        (&["passwd.users"], Some("name")),
        (&["passwd.groups"], Some("name")),
        (&["kernelArguments.shouldExist", "kernelArguments.shouldNotExist"], None),
    ] {
        repeats(all(lists), key, found);
    }
}

fn node_fault(node: &Value) -> Option<&'static str> {
    let has_both = |owner: &Value| !owner["id"].is_null() && !text(&owner["name"]).is_empty();
    match text(&node["path"]).strip_prefix('/') {
        None => Some("needs an absolute path"),
        Some(rest) if !rest.is_empty() && rest.split('/').any(|part| matches!(part, "" | "." | "..")) => {
            Some("needs a path without ., .., a double slash or a final slash")
        }
        _ if node["mode"].as_i64().is_some_and(|mode| !(0..=0o7777).contains(&mode)) => {
            Some("needs a mode from 0 to 4095, in decimal")
        }
        _ if has_both(&node["user"]) || has_both(&node["group"]) => Some("names an owner by both id and name"),
        _ => None,
    }
}

/// Refuses entries that agree in `key`, or that are equal if there is no key.
fn repeats(entries: Vec<(String, &Value)>, key: Option<&str>, found: &mut Findings) {
    let mut seen = HashSet::new();
    for (path, entry) in entries {
        if !seen.insert(text(key.map_or(entry, |key| &entry[key]))) {
            found.error_at(&path, &format!("repeats the {} of an earlier entry", key.unwrap_or("value")));
        }
    }
}

fn below<'a>(path: &str, value: &'a Value, key: &str) -> Vec<(String, &'a Value)> {
    each(value, key).into_iter().map(|(rest, value)| (format!("{path}.{rest}"), value)).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
