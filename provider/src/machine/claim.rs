//! Which VSI a Machine names as its own.

use super::{Machine, ProviderId, Record, ReplaceStage, Verdict};

/// The VSI that a Machine names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The VSI's id.
    pub id: String,
    /// A provider wrote it. A providerID alone may have come along with a copy of another Machine's YAML.
    pub confirmed: bool,
}

impl Claim {
    pub(crate) fn of(machine: &Machine, record: &Record) -> Option<Self> {
        let in_spec = ProviderId::instance_in(machine.spec.provider_id.as_deref());
        let in_status = machine.status.provider_status.instance_id.as_deref();
        // Only between two VSIs can the providerID be ahead of the status.
        let between_vsis = !matches!(machine.replace_stage(), ReplaceStage::Unrequested | ReplaceStage::Completed)
            && matches!(machine.verdict(), None | Some(Verdict::Replacing | Verdict::EvidenceUnavailable));
        let (id, confirmed) = match (&record.vsi, in_spec, in_status) {
            // If the record differs, the Go provider has been in charge since it was written.
            (_, Some(id), Some(same)) if id == same => (id, true),
            (Some(recorded), ..) => (recorded.id.as_str(), true),
            // An old export brings back the providerID of an earlier VSI.
            (None, Some(old), Some(id)) if !between_vsis || record.is_replacing(old) => (id, true),
            (None, Some(id), _) => (id, false),
            (None, None, id) => (id?, true),
        };
        Some(Self { id: id.into(), confirmed })
    }
}
