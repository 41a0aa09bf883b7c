//! Finds what a sample or a template left to be filled in.

use ibmcloud_provider::machine::names::annotation;

use super::Diagnostic;
use super::diagnostics::Document;
use super::tree::{Content, Node, join};

const BRACKETS: [(&str, &str); 4] = [("<", ">"), ("${", "}"), ("$(", ")"), ("{{", "}}")];

/// An error for each key and value that holds a placeholder.
pub(super) fn find(document: &Document) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (key, node) in document.root.entries().unwrap_or_default() {
        if !key.eq_ignore_ascii_case("status") {
            walk(node, key, &mut |path, text| found.extend(check(document, path, text)));
        }
    }
    found
}

pub(super) fn check(document: &Document, path: &str, text: &str) -> Option<Diagnostic> {
    holds_placeholder(text).then(|| document.error(path, format!("fill in the placeholder in {text:?}")))
}

pub(super) fn holds_placeholder(text: &str) -> bool {
    let bracketed = |(open, close): &(&str, &str)| text.split_once(open).is_some_and(|(_, rest)| rest.contains(close));
    let variable = text.split('$').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic()));
    let word = text.replace(['_', '-'], "");
    BRACKETS.iter().any(bracketed) || variable || ["CHANGEME", "REPLACEME"].iter().any(|mark| word.contains(mark))
}

fn walk(node: &Node, path: &str, visit: &mut impl FnMut(&str, &str)) {
    match &*node.content {
        Content::Scalar { text, .. } => visit(path, text),
        Content::List(items) => {
            items.iter().enumerate().for_each(|(i, item)| walk(item, &format!("{path}[{i}]"), visit))
        }
        Content::Map(entries) => {
            // Other people's annotations are free text, such as `Ops <ops@example.com>`.
            let free_text = path.to_lowercase().ends_with(".annotations");
            for (key, value) in entries {
                if key != "managedFields"
                    && (!free_text || key.starts_with(annotation::PREFIX) && key != annotation::RECORD)
                {
                    visit(&join(path, key), key);
                    walk(value, &join(path, key), visit);
                }
            }
        }
    }
}
