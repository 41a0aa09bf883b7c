//! Events, derived from what a write changed. A pass that changes nothing therefore records none.

/// Something that happened to a Machine.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The component that the Go provider names for it.
    pub source: &'static str,
    /// A warning, and not a normal event.
    pub warning: bool,
    /// Such as `Create`, `FailedCreate`, or a [`Verdict`](crate::machine::Verdict).
    pub reason: String,
    /// What happened.
    pub message: String,
}
