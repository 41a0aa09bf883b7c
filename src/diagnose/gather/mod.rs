//! Reads what `oc adm must-gather` or `oc adm inspect` wrote, in one pass. See `docs/must-gather.md`.
//!
//! `files` walks, `layout` picks the files, `collect` reads them, and `choose` says which roots are one gather.

mod choose;
mod collect;
mod documents;
mod files;
mod guests;
mod history;
mod layout;
mod lines;
mod log;
mod merge;
mod object;
mod time;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context as _;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::{Machine, MachineSet};
use serde_json::Value;

use self::collect::Collector;
use self::guests::Guests;
use crate::cluster::{Parsed, RecordedEvent};
use crate::controller::health_check::HealthCheck;

/// One namespace of a cluster, as it was gathered. The maps are by name.
#[derive(Default)]
pub(super) struct Gather {
    /// The moment to judge at.
    pub at: Time,
    /// False without a `timestamp` file, and then `at` is the newest time in the objects.
    pub is_stamped: bool,
    /// Never empty. One that could not be read at all is here too, with only its name.
    pub machines: BTreeMap<String, Parsed<Machine>>,
    pub sets: BTreeMap<String, Parsed<MachineSet>>,
    pub health_checks: Vec<HealthCheck>,
    pub autoscaler: Option<Value>,
    pub lease: Option<Value>,
    pub guests: Guests,
    /// Each Machine's events and lines of the provider's log, oldest first.
    pub events: BTreeMap<String, Vec<RecordedEvent>>,
    /// What was skipped or is missing.
    pub warnings: Vec<String>,
}

/// Blocks until all of `path` has been walked.
pub(super) fn read(path: &Path, namespace: &str) -> anyhow::Result<Gather> {
    let mut collector = Collector::new(namespace);
    let gather = files::walk(path, &mut collector).and_then(|cut| merge::merge(collector, cut, namespace));
    gather.with_context(|| format!("cannot use {} as a must-gather", path.display()))
}
