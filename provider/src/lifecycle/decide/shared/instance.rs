//! Shows a VSI on its Machine.

use std::collections::BTreeSet;

use super::protection::{may_predate_machine, shows_adoption};
use super::timing::{FRESH, USUAL_CHANGE};
use super::{Inputs, Policy, Stop, Update, health};
use crate::actuator::identity::{self, Origin};
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::report::{Drift, Reason};
use crate::lifecycle::{Joining, Next};
use crate::machine::names::condition;
use crate::machine::{Location, Phase, Record, SpecReading};

/// A VSI that has been shown to be the Machine's.
pub(crate) struct Found<'a> {
    pub vsi: &'a Instance,
    pub location: Location,
    /// It counts only if the record does not know the VSI yet.
    pub origin: Origin,
}

impl<'a> Found<'a> {
    pub(crate) fn taken_over(vsi: &'a Instance, location: Location) -> Self {
        Self { vsi, location, origin: Origin::TakenOver }
    }

    /// No fresh read can take the place of one that was found by name, until it is recorded.
    pub(crate) fn was_read_by_id(&self, input: &Inputs) -> bool {
        input.facts.by_id.as_ref().is_some_and(|read| matches!(&read.result, Ok(Some(vsi)) if vsi == self.vsi))
    }

    /// Returns if this is what a fresh read has shown.
    pub(crate) fn require_fresh(&self, input: &Inputs) -> Result<(), Stop> {
        if !self.was_read_by_id(input) {
            return Err(Next::Reconsider.into());
        }
        Ok(input.by_id(&self.location, &self.vsi.id, FRESH).map(drop)?)
    }
}

/// Records the VSI, and shows its id and status.
pub(crate) fn remember(input: &Inputs, out: &mut Update, found: &Found) {
    let Found { vsi, location, origin } = found;
    if input.machine.status.provider_status.instance_id.as_ref().is_some_and(|id| *id != vsi.id) {
        // Where the link is ours, it was to a predecessor that joined too late.
        out.machine.status.node_ref.take_if(|_| input.options.joining != Joining::NodeLink);
        out.clear(condition::NODE_JOINED);
        out.clear(condition::TAGS_APPLIED);
        out.clear(condition::NODE_EXISTS);
        (out.record.deletion, out.record.restart, out.record.started_at) = (None, None, None);
    }
    let unknown = shows_adoption(&out.machine) || may_predate_machine(input, vsi);
    let origin = if *origin == Origin::TakenOver && unknown { Origin::Adopted } else { *origin };
    identity::remember(&mut out.record, vsi, location.clone(), origin, input.reading, input.facts.skew);
    identity::show_state(&mut out.machine, vsi);
    // The annotation takes a write of its own, which a delete of ours is worth only once it has stalled.
    let is_recent = out.record.deletion.as_ref().is_some_and(|it| input.time.elapsed(it.since) < USUAL_CHANGE);
    if !(is_recent && vsi.status == InstanceStatus::Deleting) {
        identity::annotate_state(&mut out.machine, vsi);
    }
    out.record.recover_protection(input.machine, input.time.timestamp());
    note_running(input, &mut out.record, &vsi.id);
    out.report(Reason::Exists);
    health::show(out, vsi, None);
}

/// Notes that VSI `id` has run if the status says so, or any read of this pass, though a later one may not.
pub(crate) fn note_running(input: &Inputs, record: &mut Record, id: &str) {
    let shows_it = |status| status == InstanceStatus::Running || input.machine.status.provider_status.ran;
    let ran = input.stored_status(id).is_some_and(shows_it) || input.facts.ran.contains(id);
    record.vsi.iter_mut().filter(|recorded| recorded.id == id).for_each(|recorded| recorded.ran |= ran);
}

/// Records a VSI that is to stay, and publishes all that the rest of the cluster needs of it.
pub(crate) fn sync_instance(input: &Inputs, policy: &Policy, out: &mut Update, found: &Found) {
    let vsi = found.vsi;
    remember(input, out, found);
    identity::publish(&mut out.machine, vsi, &input.facts.account, &found.location.region, policy.node_domain());
    identity::label_spot(&mut out.machine, &mut out.record, vsi, &input.reading.spec);
    out.report(Reason::Created);
    out.clear(condition::INSTANCE_DELETED);
    // The Go provider never adds addresses after `Completed`, so that waits for them.
    if !out.replacement_is_unspent() && vsi.address.is_some() {
        out.report(Reason::ReplacementCompleted(vsi.id.clone()));
    }
    out.report_or_clear(condition::SPEC_APPLIED, drift(input.reading, &out.record, vsi));
    if vsi.status == InstanceStatus::Running && vsi.address.is_some() {
        out.machine.status.phase = Some(Phase::Provisioned);
    }
}

/// Where the spec asks for what the live VSI cannot become.
fn drift(reading: &SpecReading, record: &Record, vsi: &Instance) -> Option<Reason> {
    if !reading.problems.is_empty() {
        return Some(Reason::InvalidSpec(reading.problems.clone()));
    }
    let mut built = record.vsi.as_ref().map(|recorded| recorded.built_from.clone()).unwrap_or_default();
    // These the cloud reports, and a person can change the profile there.
    let spec = &reading.spec;
    let profile = if spec.fallback_profiles.contains(&vsi.profile) { &spec.profile } else { &vsi.profile };
    built.extend([("zone".into(), vsi.zone.clone()), ("profile".into(), profile.clone())]);
    // Left out, the class is the profile's default.
    built.remove("availabilityClass");
    if vsi.spot && (spec.availability_class.is_some() || record.interruptible) {
        built.insert("availabilityClass".into(), "spot".into());
    }
    let wanted = spec.fixed_fields();
    let fields: BTreeSet<&String> = built.keys().chain(wanted.keys()).collect();
    let changes: Vec<Drift> = (fields.into_iter())
        .filter(|field| built.get(*field) != wanted.get(*field))
        .map(|field| Drift {
            field: field.clone(),
            in_spec: wanted.get(field).cloned(),
            on_vsi: built.get(field).cloned(),
        })
        .collect();
    (!changes.is_empty()).then_some(Reason::Drifted(changes))
}
