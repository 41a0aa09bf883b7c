//! YAML as it was written: each value with its line, and each scalar as its own text.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

#[derive(Clone)]
pub(super) struct Node {
    /// For a value in a mapping, the line of its key.
    pub line: usize,
    /// Shared between an anchor and its aliases.
    pub content: Arc<Content>,
}

pub(super) enum Content {
    /// `bare` if it had no quotes, so that it may mean a number, a boolean or null.
    Scalar {
        text: String,
        bare: bool,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// A node may be part of a Secret.
impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node at line {}", self.line)
    }
}

impl Node {
    pub(super) fn is_null(&self) -> bool {
        self.is_blank()
            || matches!(&*self.content, Content::Scalar { text, bare: true } if text.eq_ignore_ascii_case("null"))
    }

    /// Nothing was written, not even `null`. The parser reports that as `~`, and so a real one counts too.
    pub(super) fn is_blank(&self) -> bool {
        matches!(&*self.content, Content::Scalar { text, bare: true } if matches!(&**text, "" | "~"))
    }

    /// A scalar as it was written, so that a label such as `4.10` keeps its zero.
    pub(super) fn text(&self) -> Option<&str> {
        match &*self.content {
            Content::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub(super) fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &*self.content { Some(items) } else { None }
    }

    pub(super) fn entries(&self) -> Option<&[(String, Node)]> {
        if let Content::Map(entries) = &*self.content { Some(entries) } else { None }
    }

    /// The value under a chain of keys, each in any letter case.
    pub(super) fn get(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| {
            node.entries()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
        })
    }

    pub(super) fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.get(keys)?.text().filter(|text| !text.is_empty())
    }

    /// The line of a path such as `spec.taints[0].key`, as far as it can be followed.
    pub(super) fn line_of(&self, path: &str) -> usize {
        self.step(path).map_or(self.line, |(child, rest)| child.line_of(rest.strip_prefix('.').unwrap_or(rest)))
    }

    fn step<'p>(&self, path: &'p str) -> Option<(&Node, &'p str)> {
        if let Some(items) = self.items() {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            return Some((items.get(index.parse::<usize>().ok()?)?, rest));
        }
        // The keys of labels hold dots, so the path cannot simply be split.
        let candidates = self.entries()?.iter().filter_map(|(key, value)| {
            let (head, rest) = path.split_at_checked(key.len())?;
            let fits = head.eq_ignore_ascii_case(key) && (rest.is_empty() || rest.starts_with(['.', '[']));
            fits.then_some(((key.len(), head == key), (value, rest)))
        });
        candidates.max_by_key(|(rank, _)| *rank).map(|(_, step)| step)
    }

    /// As JSON. A scalar stays text unless JSON would spell it in the same way.
    pub(super) fn to_json(&self) -> Value {
        match &*self.content {
            _ if self.is_null() => Value::Null,
            Content::Scalar { text, bare } => {
                let typed = text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<bool>().map(Value::from));
                let faithful = |value: &Value| *bare && value.to_string().as_str() == text;
                typed.ok().filter(faithful).unwrap_or_else(|| text.as_str().into())
            }
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

pub(super) fn join(path: &str, key: &str) -> String {
    if path.is_empty() || key.is_empty() { format!("{path}{key}") } else { format!("{path}.{key}") }
}

/// `a`, `a.b` and `a.b[0]` for the last of these.
pub(super) fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices(['.', '[']).filter_map(|(end, _)| path.get(..end)).chain([path])
}
