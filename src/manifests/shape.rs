//! Turns an object as it was written into the JSON that its schema asks for, noting all that does not fit.

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{ProviderSpec, sets_protection};
use ibmcloud_provider::text::nearest;
use serde_json::{Map, Value, json};

use super::diagnostics::Document;
use super::schema::{Fields, Shape};
use super::tree::{Node, join};
use super::{Diagnostic, Severity};

const MAX_REPLICAS: u32 = 5000;
const STEERS_DELETION: [&str; 4] = ["deletePolicy", "lifecycleHooks", "preDrain", "preTerminate"];

/// The document with its keys in their proper case and without what does not fit, which is added to `found`.
pub(super) fn conform(document: &Document, schema: &Shape, found: &mut Vec<Diagnostic>) -> Value {
    Walk { document, schema, found }.value(&document.root, schema, "").unwrap_or_default()
}

struct Walk<'a> {
    document: &'a Document,
    schema: &'a Shape,
    found: &'a mut Vec<Diagnostic>,
}

impl Walk<'_> {
    fn value(&mut self, node: &Node, shape: &Shape, path: &str) -> Option<Value> {
        let (value, expected) = match shape {
            Shape::Dropped => return None,
            // An unset shell variable leaves `replicas:` blank, and the default of 1 would then delete servers.
            Shape::Replicas if !node.is_null() || node.is_blank() => {
                (node.text().and_then(replicas).map(Value::from), &*replica_range())
            }
            Shape::Replicas => return None,
            _ if node.is_null() => return None,
            Shape::Any | Shape::ProviderSpec => return Some(node.to_json()),
            Shape::Text => (node.text().map(Value::from), "text"),
            Shape::OneOf(words) => {
                let word = node.text().filter(|text| text.is_empty() || words.contains(text));
                (word.map(Value::from), &*format!("one of {}", words.join(", ")))
            }
            Shape::Time => {
                let time = node.text().filter(|text| text.parse::<Time>().is_ok());
                (time.map(Value::from), "a time such as 2027-01-31T18:00:00Z")
            }
            Shape::TextMap => (node.entries().map(|entries| self.text_map(entries, path)), "a mapping"),
            Shape::List(item) => (node.items().map(|items| self.list(items, item, path)), "a list"),
            Shape::Object(fields) | Shape::Part(fields) => {
                let complete = matches!(shape, Shape::Object(_));
                (node.entries().map(|entries| self.object(entries, fields, complete, path)), "a mapping")
            }
        };
        if value.is_none() {
            let actual = match (node.text(), node.items(), node.entries()) {
                (Some(text), ..) => format!("{:?}", text.chars().take(40).collect::<String>()),
                (_, Some(_), _) => "a list".into(),
                (.., Some(_)) => "a mapping".into(),
                _ => "empty".into(),
            };
            self.found.push(self.document.error(path, format!("must be {expected}, not {actual}")));
        }
        value
    }

    fn text_map(&mut self, entries: &[(String, Node)], path: &str) -> Value {
        let texts = entries.iter().map(|(key, node)| {
            (key.clone(), self.value(node, &Shape::Text, &join(path, key)).unwrap_or_else(|| "".into()))
        });
        texts.collect()
    }

    fn list(&mut self, items: &[Node], shape: &Shape, path: &str) -> Value {
        items.iter().enumerate().filter_map(|(i, item)| self.value(item, shape, &format!("{path}[{i}]"))).collect()
    }

    fn object(&mut self, entries: &[(String, Node)], fields: Fields, complete: bool, path: &str) -> Value {
        let mut object = Map::new();
        for (key, node) in entries {
            let written = join(path, key);
            let Some((name, shape)) = fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
                self.unknown(key, node, fields, complete, path);
                continue;
            };
            if name != key {
                let message = format!("is read as {name}, but a cluster takes only that spelling");
                self.found.push(self.document.warning(&written, message));
            }
            let value = self.value(node, shape, &join(path, name));
            if value.and_then(|value| object.insert((*name).into(), value)).is_some() {
                self.found.push(self.document.error(&written, "is set twice, in different letter case"));
            }
        }
        object.into()
    }

    /// It is an error where going on without the key would shrink a set, change a deletion, or leave a VSI less protected.
    fn unknown(&mut self, key: &str, node: &Node, fields: Fields, complete: bool, path: &str) {
        let replicas = means_replicas(key).then(|| expected_path(self.schema, "replicas", path)).flatten();
        let near = nearest(key, fields.iter().map(|(name, _)| *name)).or(replicas.as_deref());
        let message = match (misplaced(self.schema, key, path), near) {
            (Some(message), _) => message,
            (_, Some(near)) => format!("is not a known field and has no effect; did you mean {near}?"),
            _ if complete => "is not a known field and has no effect".into(),
            _ => return,
        };
        // Labels and annotations are free text, also under a misspelt name.
        let is_free_text = near.is_some_and(|near| ["labels", "annotations", "matchLabels"].contains(&near));
        let protects = complete && !is_free_text && sets_protection(key, &node.to_json());
        let steers_deletion = STEERS_DELETION.iter().any(|field| near == Some(field) || key == *field);
        let severity =
            if replicas.is_some() || protects || steers_deletion { Severity::Error } else { Severity::Warning };
        self.found.push(self.document.finding(severity, &join(path, key), message));
    }
}

fn means_replicas(key: &str) -> bool {
    key.to_lowercase().contains("replica") || nearest(key, ["replicas"]).is_some()
}

fn replica_range() -> String {
    format!("a whole number from 0 to the limit of {MAX_REPLICAS}")
}

fn replicas(text: &str) -> Option<u32> {
    let text = text.trim();
    let count: u32 = text.strip_suffix(".0").unwrap_or(text).parse().ok()?;
    // kubectl reads 010 as eight.
    let ambiguous = text.starts_with('0') && count > 7;
    (count <= MAX_REPLICAS && !ambiguous).then_some(count)
}

/// Says where `key` belongs, if the schema has it elsewhere than in the object at `path`.
pub(super) fn misplaced(schema: &Shape, key: &str, path: &str) -> Option<String> {
    expected_path(schema, key, path)
        .filter(|expected_path| expected_path != path)
        .map(|expected_path| format!("has no effect here; it belongs at {expected_path}"))
}

/// Of the places where the schema has `key`, the closest to `path`.
fn expected_path(schema: &Shape, key: &str, path: &str) -> Option<String> {
    let mut paths = Vec::new();
    collect_paths(schema, key, "", &mut paths);
    let shared =
        |expected_path: &String| expected_path.split('.').zip(path.split('.')).take_while(|(a, b)| a == b).count();
    paths.into_iter().rev().max_by_key(shared)
}

fn collect_paths(shape: &Shape, key: &str, path: &str, paths: &mut Vec<String>) {
    match shape {
        Shape::Object(fields) | Shape::Part(fields) => {
            for (name, shape) in *fields {
                paths.extend(name.eq_ignore_ascii_case(key).then(|| join(path, name)));
                collect_paths(shape, key, &join(path, name), paths);
            }
        }
        Shape::ProviderSpec if ProviderSpec::read(&json!({ key: null })).warnings.is_empty() => {
            paths.push(join(path, key));
        }
        _ => {}
    }
}
