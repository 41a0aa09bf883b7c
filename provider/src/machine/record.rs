//! What this provider must remember about a Machine and the Go provider has no field for.
//!
//! It is JSON in one annotation, so it is written atomically with the providerID. A field may be added, with a default,
//! and a variant to an enum, as each has a catch-all. Any other change needs a new version and a migration.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::names::annotation;
use super::{Finding, Machine, PoolMember, ProviderSpec, Restart};
use crate::Time;
use crate::boot::{Answers, Diagnosis, Stage};
use crate::cloud::Image;
use crate::text::printable;

const VERSION: u32 = 1;

/// The provider's memory of one Machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// This provider added the finalizer, so no other has created a VSI behind the record's back.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) from_birth: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) creating: Option<CreateIntent>,
    /// The present VSI, or the old one until a replacement has a successor.
    #[serde(skip_serializing_if = "is_default")]
    pub vsi: Option<RecordedVsi>,
    /// The best sign of boot that has been seen. It is never withdrawn.
    #[serde(skip_serializing_if = "is_default")]
    pub boot: Option<BootSign>,
    /// When the node joined.
    #[serde(skip_serializing_if = "is_default")]
    pub joined_at: Option<Time>,
    /// What came of listening to the present VSI's console.
    #[serde(skip_serializing_if = "is_default")]
    pub console: Option<ConsoleNote>,
    /// What the present VSI's ports did at the last probe.
    #[serde(skip_serializing_if = "is_default")]
    pub probe: Answers,
    /// The fingerprint of the user data that the last VSI was given.
    #[serde(rename = "userDataHmac", skip_serializing_if = "is_default")]
    pub user_data: Option<String>,
    /// The Machine's one replacement.
    #[serde(skip_serializing_if = "is_default")]
    pub replacement: Option<Replacement>,
    /// The deletion of the present VSI.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion: Option<Deletion>,
    /// When the present VSI first gave a 404 that we had not caused.
    #[serde(skip_serializing_if = "is_default")]
    pub missing_since: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) tags: Tagging,
    /// The tries at getting the present VSI to run.
    #[serde(skip_serializing_if = "is_default")]
    pub restart: Option<Restart>,
    /// When the last of those succeeded. The boot deadline counts from then.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// This provider has labelled the Machine as spot.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) interruptible: bool,
    /// The pool members of the present VSI, and those of an earlier one that are still to be removed.
    #[serde(skip_serializing_if = "is_default")]
    pub members: Vec<PoolMember>,
}

impl Record {
    /// What the present VSI's console has shown.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.console.as_ref()?.diagnosis.as_ref()
    }

    /// The same, unless a sign of boot shows that the guest has got past it.
    pub fn standing_diagnosis(&self) -> Option<&Diagnosis> {
        let has_sign = self.vsi.as_ref().is_some_and(|vsi| self.has_sign(&vsi.id));
        self.diagnosis().filter(|diagnosis| !has_sign || diagnosis.stage >= Stage::FirstBoot)
    }

    pub(crate) fn is_replacing(&self, id: &str) -> bool {
        self.replacement.as_ref().is_some_and(|replacement| replacement.old_vsi == id)
    }

    pub(crate) fn has_sign(&self, id: &str) -> bool {
        self.boot.as_ref().is_some_and(|sign| sign.vsi == id)
    }

    /// When the present VSI, which was created at `created_at`, began to boot.
    pub fn boot_began(&self, created_at: Time) -> Time {
        self.started_at.map_or(created_at, |started| started.max(created_at))
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.vsi.as_ref().is_some_and(|vsi| vsi.adopted)
    }

    /// Takes out what is known of the Machine, and not only of its present VSI.
    pub(crate) fn take_lasting(&mut self) -> Self {
        let Self { from_birth, replacement, interruptible, members, .. } = std::mem::take(self);
        Self { from_birth, replacement, interruptible, members, ..Self::default() }
    }

    /// Starts the replacement of VSI `id`. It counts as a trial, as one of the Go provider's must.
    pub(crate) fn open_replacement(&mut self, id: &str, at: Time) -> &mut Replacement {
        let old_created_at = self.vsi.as_ref().filter(|vsi| vsi.id == id).map(|vsi| vsi.created_at);
        self.replacement.insert(Replacement {
            old_vsi: id.into(),
            old_created_at,
            at,
            trial: true,
            ..Default::default()
        })
    }
}

/// Where a VSI is, or is about to be, and the Secret that can see it. Edits to the spec do not move it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub(crate) region: String,
    pub(crate) vpc_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) credentials: Option<String>,
}

impl Location {
    pub(crate) fn of(spec: &ProviderSpec, vpc_id: String) -> Self {
        Self { region: spec.region.clone(), vpc_id, credentials: spec.credentials_secret.clone() }
    }

    pub(crate) fn is_same_vpc(&self, other: &Self) -> bool {
        self.region == other.region && self.vpc_id == other.vpc_id
    }
}

/// The intent to create, stored before each request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateIntent {
    #[serde(flatten)]
    pub location: Location,
    pub sent_at: Time,
    /// The requests that may yet turn out to have created a VSI.
    pub unanswered: u32,
    /// Since when the name has been seen absent, while we wait to give up on those requests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub absent_since: Option<Time>,
}

/// A VSI that is known to be a Machine's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordedVsi {
    /// Its id.
    pub id: String,
    #[serde(flatten)]
    pub(crate) location: Location,
    /// When the cloud says that it was created.
    pub created_at: Time,
    /// How far the cloud's clock was ahead of ours when it was recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) clock_ahead_seconds: u32,
    /// This very Machine is not known to have created it: it is older, was found by name, or the Machine was restored from
    /// a backup. Such a VSI is never replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    /// It has been seen running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ran: bool,
    /// Its boot deadline. This and the next are for readers, who do not know the settings. No decision rests on them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) deadline: Option<Time>,
    /// When its replacement stops being held back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) held_until: Option<Time>,
    /// The spec's fixed fields when it was created or adopted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) built_from: BTreeMap<String, String>,
    /// The image of one that was adopted, which need not be the spec's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) image: Option<Image>,
}

impl RecordedVsi {
    /// The region that it is in.
    pub fn region(&self) -> &str {
        &self.location.region
    }

    /// The id of the VPC that it is in.
    pub fn vpc_id(&self) -> &str {
        &self.location.vpc_id
    }
}

/// Evidence that a guest got past Ignition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BootSign {
    /// The id of the VSI that showed it.
    pub vsi: String,
    /// Where it was seen.
    pub source: SignSource,
    /// The name of the Node, or the name that the kubelet asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: String,
    /// When it appeared.
    pub at: Time,
}

impl BootSign {
    pub(crate) fn new(vsi: &str, source: SignSource, node: &str, at: Time) -> Self {
        Self { vsi: vsi.into(), source, node: node.into(), at }
    }
}

/// Where a sign of boot was seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum SignSource {
    /// A Node registered.
    Node,
    /// The kubelet asked for a certificate.
    Csr,
    /// The console showed that Ignition ran.
    Console,
    /// The guest answered the probe.
    Probe,
    /// Only the Machine's status still showed it.
    Status,
    /// A source of a newer release. It keeps the VSI like any other.
    #[serde(untagged)]
    Other(String),
}

/// The gist of a console's log. The log itself is kept by the host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConsoleNote {
    /// When it was noted.
    pub at: Time,
    /// What it showed and what to do, or why nothing was heard.
    pub summary: String,
    /// The same as data, if something was heard.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
}

/// A replacement, under way or done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Replacement {
    /// The id of the one VSI that may be deleted for it.
    pub old_vsi: String,
    /// When that VSI was created, if this provider ever saw it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub old_created_at: Option<Time>,
    /// When that VSI was found gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub old_gone_at: Option<Time>,
    /// When the replacement was decided.
    pub at: Time,
    /// The successor was not asked for before this. Unlike a VSI's own age, this is by our clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub successor_requested_at: Option<Time>,
    /// It takes one of its cohort's trial slots until it joins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial: bool,
    /// Why it was decided. It goes with the old VSI.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finding: Option<Finding>,
}

/// Requests to delete a VSI. Each is stored before it is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Deletion {
    /// When the first was sent.
    pub since: Time,
    /// When the last was sent.
    pub sent_at: Time,
    /// How the last one to fail did so. A further attempt does not hide it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

/// The present VSI's tags, as far as they are ours.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Tagging {
    /// Those that we have attached, or are about to. No other is ever detached.
    #[serde(skip_serializing_if = "is_default")]
    pub owned: BTreeSet<String>,
    /// The spec's tags when the cloud last confirmed them.
    #[serde(skip_serializing_if = "is_default")]
    pub applied: BTreeSet<String>,
    /// When a change that the cloud has not confirmed was last tried.
    #[serde(skip_serializing_if = "is_default")]
    pub tried_at: Option<Time>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A record that cannot be read. It is never taken for an empty one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {} {cause}", annotation::RECORD)]
pub struct RecordError {
    cause: String,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    version: u32,
    /// People clone a Machine by editing its YAML, and the clone must not inherit its VSI.
    machine: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    #[serde(flatten)]
    record: R,
}

impl Machine {
    /// What the provider has recorded on this Machine.
    pub fn record(&self) -> Result<Record, RecordError> {
        let Some(text) = self.metadata.annotations.get(annotation::RECORD) else { return Ok(Record::default()) };
        // The version is read first and alone: a newer format may have any shape.
        let damaged = |error: serde_json::Error| RecordError {
            cause: format!("is damaged: {}", printable(&error.to_string(), 200)),
        };
        let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
        if version > VERSION {
            return Err(RecordError { cause: format!("has format {version}, and this release reads {VERSION}") });
        }
        let Envelope::<Record> { machine, uid, mut record, .. } = serde_json::from_str(text).map_err(damaged)?;
        // Under a new uid, a Machine with its providerID was restored from a backup, and one without was made anew.
        let recreated = uid.is_some() && uid != self.metadata.uid;
        if machine != self.key().to_string()
            || (recreated && self.spec.provider_id.as_ref().is_none_or(String::is_empty))
        {
            return Ok(Record::default());
        }
        // Its VSI may have booted since the backup, and the signs of that be gone.
        record.vsi.iter_mut().for_each(|vsi| vsi.adopted |= recreated);
        Ok(record)
    }

    /// Notes in the record what its VSI's console has shown to another listener, for a preview to judge by.
    pub fn note_console(&mut self, diagnosis: Diagnosis, at: Time) {
        if let Ok(record) = self.record() {
            let note = ConsoleNote { at, summary: diagnosis.finding(), diagnosis: Some(diagnosis) };
            self.set_record(&Record { console: Some(note), ..record });
        }
    }

    pub(crate) fn set_record(&mut self, record: &Record) {
        let envelope =
            Envelope { version: VERSION, machine: self.key().to_string(), uid: self.metadata.uid.clone(), record };
        // Serialising cannot fail: every key is a string.
        if let Ok(text) = serde_json::to_string(&envelope) {
            self.metadata.annotations.insert(annotation::RECORD.into(), text);
        }
    }
}
