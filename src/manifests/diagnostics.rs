//! Errors and warnings, each with its file and line.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use ibmcloud_provider::text::printable;
use serde::Serialize;

use super::tree::Node;

/// A place in the files.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    /// The path as it was given, or `<stdin>`.
    pub file: Arc<str>,
    /// Counted from 1. `None` for the file as a whole.
    pub line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// Whether a finding stops the load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The files cannot be used.
    Error,
    /// They can, but probably do not do what was meant.
    Warning,
}

/// One finding. It is safe to print, and holds nothing of a Secret's values.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    #[serde(flatten)]
    pub origin: Origin,
    pub severity: Severity,
    /// The object's kind and name.
    pub object: Option<String>,
    /// The field's path within the object.
    pub field: Option<String>,
    pub message: String,
}

impl Diagnostic {
    /// A finding that concerns no particular object.
    pub(crate) fn new(severity: Severity, origin: Origin, message: impl AsRef<str>) -> Self {
        Self { origin, severity, object: None, field: None, message: printable(message.as_ref(), 1000) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{}: {severity}: ", self.origin)?;
        self.object.iter().chain(&self.field).try_for_each(|part| write!(f, "{part}: "))?;
        f.write_str(&self.message)
    }
}

/// Findings, ordered by file and line. They display one to a line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Diagnostics(BTreeSet<Diagnostic>);

impl Diagnostics {
    /// Adds a finding, unless it is there already.
    pub(crate) fn push(&mut self, diagnostic: Diagnostic) {
        self.0.insert(diagnostic);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn count(&self, severity: Severity) -> usize {
        self.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        self.0.extend(diagnostics);
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// One object as it was written, for pointing at its fields.
#[derive(Debug, Clone)]
pub(super) struct Document {
    pub file: Arc<str>,
    /// Its kind and name.
    pub title: String,
    pub root: Node,
}

impl Document {
    /// Where `field` is, or else the nearest of its parents that was written.
    pub(super) fn origin(&self, field: &str) -> Origin {
        Origin { file: self.file.clone(), line: Some(self.root.line_of(field)) }
    }

    pub(super) fn finding(&self, severity: Severity, field: &str, message: impl AsRef<str>) -> Diagnostic {
        Diagnostic {
            object: Some(printable(&self.title, 300)),
            field: Some(printable(field, 300)).filter(|field| !field.is_empty()),
            ..Diagnostic::new(severity, self.origin(field), message)
        }
    }

    pub(super) fn error(&self, field: &str, message: impl AsRef<str>) -> Diagnostic {
        self.finding(Severity::Error, field, message)
    }

    pub(super) fn warning(&self, field: &str, message: impl AsRef<str>) -> Diagnostic {
        self.finding(Severity::Warning, field, message)
    }
}
