//! Recognises an attempt to set a field that protects a VSI, under whatever name it was written.
//!
//! Without such a field the VSI is built all the same, only less protected, and that cannot be mended afterwards.

use serde_json::Value;

use crate::text::nearest;

const FIELDS: [&str; 5] = ["securityGroups", "encryptionKey", "sshKeys", "secureBoot", "confidentialComputeMode"];

/// Whether `key: value` tries to set security groups, an encryption key, SSH keys, secure boot or confidential compute,
/// be it misspelt or deep inside `value`.
pub fn sets_protection(key: &str, value: &Value) -> bool {
    asks_for_something(value) && (field_meant(key).is_some() || holds_protection(value))
}

/// The protecting field that `key` stands for: by a typo, with a prefix or a suffix, or by IBM's or another provider's name.
pub(super) fn field_meant(key: &str) -> Option<&'static str> {
    let word: String = key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let has = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
    match word.as_str() {
        "groups" | "sg" | "sgs" => Some("securityGroups"),
        "keys" | "keyname" | "keypair" => Some("sshKeys"),
        _ if has(&["securitygroup", "secgroup"]) => Some("securityGroups"),
        _ if has(&["encrypt", "kms", "rootkey"]) => Some("encryptionKey"),
        _ if has(&["ssh", "public", "authorized"]) && has(&["key"]) => Some("sshKeys"),
        _ if has(&["secureboot"]) => Some("secureBoot"),
        _ if has(&["confidential"]) => Some("confidentialComputeMode"),
        _ => nearest(&word, FIELDS),
    }
}

fn holds_protection(value: &Value) -> bool {
    match value {
        Value::Object(entries) => entries.iter().any(|(key, value)| sets_protection(key, value)),
        Value::Array(items) => items.iter().any(holds_protection),
        // A root key's CRN gives itself away.
        Value::String(text) => text.starts_with("crn:") && text.contains(":key:"),
        _ => false,
    }
}

fn asks_for_something(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        Value::Bool(true) | Value::Number(_) => true,
    }
}
