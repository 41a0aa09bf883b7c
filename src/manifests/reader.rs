//! Sorts the files' documents by kind, and checks them against each other.

use std::collections::HashMap;
use std::sync::Arc;

use ibmcloud_provider::machine::MachineKey;
use ibmcloud_provider::text::nearest;

use super::diagnostics::Document;
use super::infrastructure::Overrides;
use super::secrets::Secret;
use super::tree::Node;
use super::{Diagnostic, Kind, Manifests, Origin, Severity, declared, encoding, placeholders, yaml};

const NO_KIND: &str = "not a Kubernetes object: it has no kind";
const KEY_FILE: &str = "this is an API key, not a manifest; keep it apart, and set IBMCLOUD_API_KEY=\"$(cat FILE)\"";

pub(super) struct Reader<'a> {
    namespace: &'a str,
    manifests: Manifests,
    overrides: Overrides,
}

impl<'a> Reader<'a> {
    pub(super) fn new(namespace: &'a str) -> Self {
        Self { namespace, manifests: Manifests::default(), overrides: Overrides::default() }
    }

    pub(super) fn read(&mut self, file: &Arc<str>, bytes: &Result<Arc<[u8]>, String>) {
        let bytes = match bytes {
            Ok(bytes) => bytes,
            Err(problem) => return self.refuse(file, None, problem),
        };
        match encoding::decode(bytes).and_then(|text| yaml::parse(&text)) {
            Ok(documents) if documents.is_empty() => self.refuse(file, None, "the file is empty"),
            Ok(documents) => self.list(file, &documents),
            Err(error) => self.refuse(file, Some(error.line), &error.message),
        }
    }

    fn refuse(&mut self, file: &Arc<str>, line: Option<usize>, message: &str) {
        self.manifests.warnings.push(Diagnostic::new(Severity::Error, Origin { file: file.clone(), line }, message));
    }

    /// Only the first few items without a kind are reported, as a file of other data has a great many.
    fn list(&mut self, file: &Arc<str>, items: &[Node]) {
        let has_objects = |item: &&Node| item.items().is_some() || item.text_at(&["kind"]).is_some();
        let (objects, others): (Vec<_>, Vec<_>) = items.iter().partition(has_objects);
        objects.into_iter().chain(others.into_iter().take(10)).for_each(|item| self.document(file, item));
    }

    fn document(&mut self, file: &Arc<str>, root: &Node) {
        if let Some(items) = root.items() {
            return self.list(file, items);
        }
        let Some(kind) = root.text_at(&["kind"]) else {
            let is_key_file = root.get(&["apikey"]).is_some() || root.text().is_some_and(|it| it.contains("_APIKEY="));
            return self.refuse(file, Some(root.line), if is_key_file { KEY_FILE } else { NO_KIND });
        };
        if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return self.refuse(file, Some(root.line_of("kind")), "kind must be one word, such as MachineSet");
        }
        // kubectl too takes anything with items for a list.
        let items = root.get(&["items"]);
        if kind.eq_ignore_ascii_case("List") || items.is_some_and(|items| items.items().is_some()) {
            return match items.filter(|items| items.items().is_some() || items.is_null()) {
                Some(items) => self.list(file, items.items().unwrap_or_default()),
                None => self.refuse(file, Some(root.line), "a List needs a list of items"),
            };
        }
        let name = root.text_at(&["metadata", "name"]).unwrap_or("(no name)");
        let document = Document { file: file.clone(), title: format!("{kind} {name}"), root: root.clone() };
        let found = self.object(kind, &document);
        self.manifests.warnings.extend(found);
    }

    fn object(&mut self, kind: &str, document: &Document) -> Vec<Diagnostic> {
        let version = document.root.text_at(&["apiVersion"]).unwrap_or_default();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        match (kind.to_lowercase().as_str(), group) {
            ("machine" | "machineset", "cluster.x-k8s.io") => {
                vec![document.warning("apiVersion", "is Cluster API's, so the object is skipped")]
            }
            ("machine", _) => declared::read(Kind::Machine, document, self.namespace, &mut self.manifests),
            ("machineset", _) => declared::read(Kind::MachineSet, document, self.namespace, &mut self.manifests),
            ("secret", "") => self.secret(document),
            ("infrastructure", "config.openshift.io" | "") => self.overrides.read(document),
            _ => misspelt(kind, group, document).into_iter().collect(),
        }
    }

    fn secret(&mut self, document: &Document) -> Vec<Diagnostic> {
        let [name, namespace] = ["name", "namespace"].map(|key| document.root.text_at(&["metadata", key]));
        let Some(name) = name else { return vec![document.error("metadata.name", "is required")] };
        let key = MachineKey { namespace: namespace.unwrap_or(self.namespace).into(), name: name.into() };
        let mut found = Vec::new();
        found.extend(placeholders::check(document, "metadata.name", name));
        found.extend(placeholders::check(document, "metadata.namespace", &key.namespace));
        let secret = Secret::read(document, &mut found);
        found.extend(self.manifests.secrets.insert(key, secret).map(|first| duplicate(document, &first.document)));
        found
    }

    pub(super) fn finish(self) -> Manifests {
        let mut manifests = Manifests { endpoints: self.overrides.into_endpoints(), ..self.manifests };
        let (mut by_key, mut by_region) = (HashMap::new(), HashMap::new());
        for declared in manifests.declared.iter().filter(|declared| !declared.key.name.is_empty()) {
            let (kind, key, region) = (declared.kind, &declared.key, &declared.spec.region);
            if let Some(first) = by_key.insert((kind, key), declared) {
                manifests.warnings.push(duplicate(&declared.document, &first.document));
            } else if let Some(first) = by_region.insert((kind, &key.name, region), declared) {
                let message = format!(
                    "is also the name of {} at {}; namespaces do not keep VSIs apart in region {region}",
                    first.key,
                    first.origin()
                );
                manifests.warnings.push(declared.document.error("metadata.name", message));
            }
        }
        manifests
    }
}

fn duplicate(second: &Document, first: &Document) -> Diagnostic {
    second.error("", format!("duplicate: it is already defined at {}", first.origin("")))
}

/// Unrelated kinds are skipped, but a skipped MachineSet would look like one to prune.
fn misspelt(kind: &str, group: &str, document: &Document) -> Option<Diagnostic> {
    let ours: &[&str] = match group {
        "machine.openshift.io" => &["Machine", "MachineSet"],
        "config.openshift.io" => &["Infrastructure"],
        "" => &["Secret"],
        _ => &[],
    };
    let near = nearest(kind, ours.iter().copied());
    let advice = match (group, kind) {
        ("machine.openshift.io", "ControlPlaneMachineSet" | "MachineHealthCheck") => return None,
        ("machine.openshift.io", _) => near.unwrap_or("MachineSet"),
        _ => near?,
    };
    Some(document.error("kind", format!("is not a known kind; did you mean {advice}?")))
}
