//! Reads one Machine or MachineSet, and checks all that needs no other object.

use std::collections::HashSet;
use std::fmt;

use ibmcloud_provider::machine::names::{API_VERSION, label};
use ibmcloud_provider::machine::{
    Machine, MachineKey, MachineSet, MachineSpec, MachineStatus, Metadata, Problem, ProviderSpec, Settings,
    vsi_name_problem,
};
use serde::Deserialize;
use serde_json::Value;

use super::diagnostics::Document;
use super::schema::{self, Shape};
use super::tree::{join, with_parents};
use super::{Diagnostic, Manifests, Origin, Severity, placeholders, shape};

const PROVIDER_KIND: &str = "IBMCloudMachineProviderSpec";

/// The kinds that describe servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub enum Kind {
    Machine,
    MachineSet,
}

impl Kind {
    fn schema(self) -> &'static Shape {
        match self {
            Self::Machine => &schema::MACHINE,
            Self::MachineSet => &schema::MACHINE_SET,
        }
    }

    /// The path of a Machine's `field` in an object of this kind.
    fn path(self, field: &str) -> String {
        match self {
            Self::Machine => field.into(),
            Self::MachineSet => join("spec.template", field),
        }
    }

    fn provider_path(self, field: &str) -> String {
        join(&self.path("spec.providerSpec.value"), field)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A Machine or a MachineSet, as far as the cloud is concerned.
#[derive(Debug, Clone)]
pub struct Declared {
    pub kind: Kind,
    pub key: MachineKey,
    /// What its servers are made of.
    pub spec: ProviderSpec,
    /// How many servers it asks for.
    pub servers: u32,
    pub(super) document: Document,
}

impl Declared {
    /// Where the object begins.
    pub(crate) fn origin(&self) -> Origin {
        self.document.origin("")
    }

    /// A finding at `field` of its providerSpec.
    pub(crate) fn finding(&self, severity: Severity, field: &str, message: impl AsRef<str>) -> Diagnostic {
        self.document.finding(severity, &self.kind.provider_path(field), message)
    }
}

/// Adds the object to `into`, and returns its diagnostics.
pub(super) fn read(kind: Kind, document: &Document, namespace: &str, into: &mut Manifests) -> Vec<Diagnostic> {
    if let Some(refusal) = foreign(kind, document) {
        return vec![refusal];
    }
    let mut check = Check { kind, document, found: Vec::new() };
    let mut value = shape::conform(document, kind.schema(), &mut check.found);
    value["kind"] = kind.to_string().into();
    let malformed: HashSet<String> = check.errors().filter_map(|error| error.field.clone()).collect();
    let before = check.found.len();
    let outcome = match kind {
        Kind::Machine => check.machine(value, namespace, into),
        Kind::MachineSet => check.set(&value, namespace, into),
    };
    let mut found = check.found;
    // What could not be read counts as absent, and should not be reported as that too.
    let consequences = |finding: &mut Diagnostic| {
        finding.field.as_deref().is_some_and(|field| with_parents(field).any(|path| malformed.contains(path)))
    };
    found.extract_if(before.., consequences).for_each(drop);
    found.extend(outcome.err().map(|error| document.error("", error.to_string())));

    let mut unfilled = placeholders::find(document);
    let lower = |finding: &Diagnostic| finding.field.as_deref().map(str::to_lowercase);
    let fields: HashSet<_> = unfilled.iter().map(lower).collect();
    unfilled.extend(found.into_iter().filter(|finding| !fields.contains(&lower(finding))));
    unfilled
}

/// Refuses another provider's object as that, and not as a list of missing fields.
fn foreign(kind: Kind, document: &Document) -> Option<Diagnostic> {
    let path = kind.provider_path("");
    let provider = document.root.get(&path.split('.').collect::<Vec<_>>());
    let has = |key: &str| provider.and_then(|provider| provider.get(&[key])).is_some();
    let provider_kind = provider.and_then(|provider| provider.text_at(&["kind"]));
    let version = document.root.text_at(&["apiVersion"]).unwrap_or_default();
    let (field, why) = if (has("dataCenter") || has("osReferenceCode")) && !has("vpc") {
        (path, "it describes a server on IBM Cloud's Classic infrastructure".into())
    } else if let Some(other) = provider_kind.filter(|other| !other.eq_ignore_ascii_case(PROVIDER_KIND)) {
        (join(&path, "kind"), format!("its providerSpec is a {other}, not an {PROVIDER_KIND}"))
    } else if version != API_VERSION {
        ("apiVersion".into(), format!("its apiVersion is {version:?}, not {API_VERSION}"))
    } else {
        return None;
    };
    Some(document.error(&field, format!("not an OpenShift IBM Cloud VPC {kind}: {why}")))
}

struct Check<'a> {
    kind: Kind,
    document: &'a Document,
    found: Vec<Diagnostic>,
}

impl Check<'_> {
    fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.found.iter().filter(|finding| finding.severity == Severity::Error)
    }

    fn machine(&mut self, mut value: Value, namespace: &str, into: &mut Manifests) -> serde_json::Result<()> {
        if !value["status"].is_null() && MachineStatus::deserialize(&value["status"]).is_err() {
            self.found.push(self.document.warning("status", "cannot be read, and is left out"));
            value["status"].take();
        }
        let mut machine = Machine::deserialize(value)?;
        self.identity(&mut machine.metadata, namespace, "");
        let spec = self.template(&machine.metadata, &machine.spec);
        into.declared.push(self.declared(&machine.metadata, spec, 1));
        into.machines.push(machine);
        Ok(())
    }

    fn set(&mut self, value: &Value, namespace: &str, into: &mut Manifests) -> serde_json::Result<()> {
        let mut set = MachineSet::deserialize(value)?;
        self.identity(&mut set.metadata, namespace, "-xxxxx");
        self.settings(&set.metadata, "metadata");
        let template = &set.spec.template;
        let spec = self.template(&template.metadata, &template.spec);
        for (key, wanted) in value["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten() {
            if template.metadata.labels.get(key).map(String::as_str) != wanted.as_str() {
                let message = "does not match the template's labels, so a cluster would refuse this set";
                self.found.push(self.document.warning(&join("spec.selector.matchLabels", key), message));
            }
        }
        into.declared.push(self.declared(&set.metadata, spec, set.replicas()));
        into.sets.push(set);
        Ok(())
    }

    fn declared(&self, metadata: &Metadata, spec: ProviderSpec, servers: u32) -> Declared {
        Declared { kind: self.kind, key: metadata.key(), spec, servers, document: self.document.clone() }
    }

    /// `suffix` stands for what is added to the name to make a VSI's.
    fn identity(&mut self, metadata: &mut Metadata, namespace: &str, suffix: &str) {
        if metadata.namespace.is_empty() {
            metadata.namespace = namespace.into();
        }
        let problem = match metadata.name.as_str() {
            "" => Some("is required".into()),
            name => vsi_name_problem(&format!("{name}{suffix}")).map(|problem| match suffix {
                "" => problem,
                _ => format!("its Machines get five more characters, and {problem}"),
            }),
        };
        self.found.extend(problem.map(|problem| self.document.error("metadata.name", problem)));
        let namespace = &metadata.namespace;
        if namespace.len() > 63 || !namespace.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')) {
            let message = format!("{namespace:?} must be at most 63 lower-case letters, digits and hyphens");
            self.found.push(self.document.error("metadata.namespace", message));
        }
    }

    fn settings(&mut self, metadata: &Metadata, path: &str) {
        for problem in Settings::default().overridden_by(&[&metadata.annotations]).1 {
            let message = format!("{} (no VSI is replaced until this is fixed)", problem.message);
            self.found.push(self.document.warning(&format!("{path}.annotations.{}", problem.field), message));
        }
    }

    /// Checks what a Machine has and a set's template gives.
    fn template(&mut self, metadata: &Metadata, spec: &MachineSpec) -> ProviderSpec {
        let (kind, document) = (self.kind, self.document);
        self.settings(metadata, &kind.path("metadata"));
        if metadata.label(label::CLUSTER).is_none() {
            let message = format!("needs the label {}, whose value names the cluster or fleet", label::CLUSTER);
            self.found.push(document.error(&kind.path("metadata.labels"), message));
        }
        if spec.provider_spec.value.is_null() {
            self.found.push(document.error(&kind.provider_path(""), "is required"));
            return ProviderSpec::default();
        }
        let reading = spec.provider();
        for problem in reading.problems {
            self.found.push(document.error(&kind.provider_path(&problem.field), problem.message));
        }
        let unknown: HashSet<&str> = reading.unknown_keys.iter().map(|key| key.field.as_str()).collect();
        for Problem { field, message, .. } in &reading.warnings {
            let path = kind.provider_path(field);
            let is_top_level = !field.contains(['.', '[']);
            let misplaced = is_top_level.then(|| shape::misplaced(kind.schema(), field, &path));
            // A VSI would be built without what the key asks for, and that cannot be fixed afterwards.
            let severity = if unknown.contains(field.as_str()) { Severity::Error } else { Severity::Warning };
            self.found.push(document.finding(severity, &path, misplaced.flatten().as_ref().unwrap_or(message)));
        }
        if reading.spec.user_data_secret.is_none() {
            self.found.extend(self.missing_user_data());
        }
        reading.spec
    }

    /// `userDataSecret` mostly comes last, so a file that was cut off before it lacks nothing else.
    fn missing_user_data(&self) -> Option<Diagnostic> {
        let path = self.kind.provider_path("userDataSecret");
        let written = self.document.root.get(&path.split('.').collect::<Vec<_>>());
        let is_meant = written.is_some_and(|node| node.is_null() && !node.is_blank());
        let message = "names no Secret, so a VSI boots without user data. Was the file cut off? \
                       If none is meant, write userDataSecret: null";
        (!is_meant).then(|| self.document.warning(&path, message))
    }
}
