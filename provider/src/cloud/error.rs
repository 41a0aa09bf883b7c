//! A failed cloud call, named for what the caller should do.

use std::fmt;

use crate::text::printable;

/// What the caller should do about an error. It is decided once, where the reply is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nothing was changed. Try again later.
    RetryLater,
    /// A write may or may not have taken effect. Look before repeating it.
    OutcomeUnknown,
    /// A VSI of that name exists in the region. Look for it.
    NameTaken,
    /// The VSI's state does not allow it now. Read it again.
    Conflict,
    /// A person must fix the API key or its roles.
    Denied,
    /// Something that the spec names is not there, or not usable yet. It may come.
    Missing,
    /// A person must look: a quota, a refused create, a bad endpoint, or a code that we do not know.
    NeedsPerson,
    /// The spec alone shows that it can never work. No answer of the cloud leads to this, as the cloud can change.
    FixSpec,
}

/// A failed cloud call. Its text is fit to store and print, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloudError {
    /// What to do about it.
    pub kind: ErrorKind,
    /// What failed and why, in IBM's words where it has any.
    pub message: String,
    /// The providerSpec field that is the cause.
    pub field: Option<String>,
    /// IBM's error code.
    pub code: Option<String>,
    /// The request id that IBM's support asks for.
    pub trace: Option<String>,
}

impl CloudError {
    /// IBM's code for a subnet without a free address. A look-up that finds one so gives the same.
    pub(crate) const SUBNET_FULL: &str = "subnet_out_of_ip_addresses";

    /// An error with no field, code or trace.
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: printable(message.as_ref(), 600), field: None, code: None, trace: None }
    }
}

/// A stored message is compared without the `[trace …]`, which differs on every call.
impl fmt::Display for CloudError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "providerSpec.{field}: ")?;
        }
        f.write_str(self.message.trim_end_matches('.'))?;
        if let Some(code) = &self.code {
            write!(f, " ({code})")?;
        }
        self.trace.iter().try_for_each(|trace| write!(f, " [trace {trace}]"))
    }
}

impl std::error::Error for CloudError {}
