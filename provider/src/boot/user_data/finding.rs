//! What the checks find.

/// One mistake in a list can repeat in every entry.
const MAX_OF_A_KIND: usize = 5;

/// Something wrong or doubtful in user data.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Completes "the user data ...". It says where the fault is, and quotes no value that could be a secret.
    pub message: String,
    /// The data alone shows that it is wrong. Otherwise it is a warning.
    pub is_error: bool,
    /// No VSI should be created. True of every error, and of expired CAs for the machine config server.
    pub blocks: bool,
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn error(&mut self, message: impl Into<String>) {
        self.add(Finding { message: message.into(), is_error: true, blocks: true });
    }

    pub(super) fn warning(&mut self, message: impl Into<String>) {
        self.add(Finding { message: message.into(), is_error: false, blocks: false });
    }

    pub(super) fn blocking_warning(&mut self, message: String) {
        self.add(Finding { message, is_error: false, blocks: true });
    }

    pub(super) fn error_at(&mut self, path: &str, fault: &str) {
        self.error(format!("has {path}, which {fault}"));
    }

    pub(super) fn warning_at(&mut self, path: &str, fault: &str) {
        self.warning(format!("has {path}, which {fault}"));
    }

    /// Takes over the findings of the config that is embedded at `path`.
    pub(super) fn add_embedded(&mut self, path: &str, inner: Self) {
        for finding in inner.0 {
            self.add(Finding { message: format!("holds a config at {path} that {}", finding.message), ..finding });
        }
    }

    pub(super) fn has_errors(&self) -> bool {
        self.0.iter().any(|finding| finding.is_error)
    }

    pub(super) fn into_list(self) -> Vec<Finding> {
        self.0
    }

    fn add(&mut self, new: Finding) {
        let alike = self.0.iter().filter(|old| (old.is_error, old.blocks) == (new.is_error, new.blocks));
        if alike.count() < MAX_OF_A_KIND && !self.0.contains(&new) {
            self.0.push(new);
        }
    }
}
