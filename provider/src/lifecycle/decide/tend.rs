//! A Machine that has a VSI: read it, show it, and notice when it is gone.

use std::collections::BTreeSet;
use std::time::Duration;

use super::conditions::State;
use super::provision::advise;
use super::signs::Signs;
use super::timing::{FRESH, IN_DOUBT, RECENT};
use super::{Decided, Draft};
use crate::actuator::identity::{self, Origin};
use crate::clock::{between, later, stamp};
use crate::cloud::{CloudError, Instance, InstanceStatus};
use crate::lifecycle::Joining;
use crate::lifecycle::facts::Need;
use crate::machine::names::condition;
use crate::machine::{Location, Phase, Problem, Verdict};

/// A 404 that does not yet count as gone.
pub(super) struct Doubt {
    pub why: String,
    pub wait: Duration,
}

impl Draft<'_> {
    pub(super) fn keep_alive(&mut self) -> Decided {
        self.recover_record();
        let Some(claim) = self.claim() else { return self.provision() };
        self.note_running(&claim.id);
        let location = match self.vsi_location()? {
            Ok(location) => location,
            Err(error) => return self.unreadable(&error),
        };
        let found = match self.by_id(&location, &claim.id, self.read_age(&claim.id))? {
            Ok(found) => found,
            Err(error) => return self.unreadable(&error),
        };
        if let Some(Err(error)) = found.map(|vsi| claim.check(&self.machine, &location.vpc_id, vsi)) {
            return Ok(self.cannot_look(&error));
        }
        let Some(vsi) = found else { return self.not_found(&claim.id, location) };
        let going = vsi.status == InstanceStatus::Deleting;
        if self.is_replacing(&vsi.id) || (going && self.resume_unrecorded_replacement(&vsi.id)) {
            return self.carry_on(vsi, location);
        }
        self.tend(vsi, location, Origin::TakenOver)
    }

    fn not_found(&mut self, id: &str, location: Location) -> Decided {
        let replacing = self.is_replacing(id);
        if let Some(doubt) = self.doubt_absence(&location, id, replacing)? {
            self.set(condition::INSTANCE_EXISTS, State::unchecked(doubt.why));
            // The VSI may well be there, and its signs of boot may not last until it shows again.
            if matches!(self.signs_while_unseen()?, Signs::Joined | Signs::Booted) && replacing {
                self.show_replacing(id);
            }
            return Ok(self.wait_urgently(doubt.wait));
        }
        if replacing || self.resume_unrecorded_replacement(id) {
            return self.succeed(id);
        }
        match self.successor_since_backup(&location, id)? {
            Ok(Some(vsi)) => self.tend(vsi, location, Origin::Adopted),
            Err(error) => Ok(self.cannot_look(&error)),
            Ok(None) => {
                let missing = State::warning(condition::INSTANCE_MISSING, "Instance not found on provider");
                self.set(condition::INSTANCE_EXISTS, missing);
                Ok(self.fail(None, "can't find created instance".into()))
            }
        }
    }

    /// What the status shows of VSI `id`. It is written after the record, and may still speak of a predecessor.
    pub(super) fn stored_state(&self, id: &str) -> Option<InstanceStatus> {
        let stored = &self.seen.machine.status.provider_status;
        stored.instance_state.as_deref().filter(|_| stored.instance_id.as_deref() == Some(id)).map(InstanceStatus::from)
    }

    /// How old a read of the VSI may be. The slower the Machine changes, the more Machines share one listing.
    pub(super) fn read_age(&self, id: &str) -> Duration {
        let starting = matches!(self.stored_state(id), Some(InstanceStatus::Pending | InstanceStatus::Starting));
        let unchecked =
            self.seen.machine.status.condition(condition::INSTANCE_EXISTS).is_some_and(|exists| !exists.is_true());
        let poll = self.seen.options.poll_interval;
        match (&self.record.deletion, &self.record.vsi) {
            _ if self.record.missing_since.is_some() => FRESH,
            _ if self.is_replacing(id) && self.replacement_stage().is_none() => FRESH,
            (Some(deletion), _) => self.change_interval(deletion.since) / 2,
            (None, Some(vsi)) if starting || self.seen.machine.status.addresses.is_empty() => {
                self.change_interval(vsi.created_at) / 2
            }
            (None, None) => RECENT.min(poll),
            _ if unchecked => RECENT.min(poll),
            _ if self.seen.machine.verdict() == Some(Verdict::Joined) => self.joined_interval(),
            _ => poll,
        }
    }

    /// Records a VSI that has been shown to be the Machine's.
    pub(super) fn remember(&mut self, vsi: &Instance, location: Location, origin: Origin) {
        let stored = &self.seen.machine.status.provider_status;
        let same = stored.instance_id.as_ref().is_none_or(|id| *id == vsi.id);
        if !same && self.seen.options.joining != Joining::NodeLink {
            // Here the link is ours, and it was to a predecessor that joined too late.
            self.machine.status.node_ref = None;
        }
        if !same {
            self.clear(condition::NODE_JOINED);
            self.clear(condition::TAGS_APPLIED);
            self.record.deletion = None;
        }
        let unknown = self.shows_adoption() || self.may_predate_machine(vsi);
        let origin = if origin == Origin::TakenOver && unknown { Origin::Adopted } else { origin };
        identity::remember(&mut self.record, vsi, location, origin, self.seen.reading, self.seen.facts.skew);
        self.recover_protection();
        self.note_running(&vsi.id);
        self.set(condition::INSTANCE_EXISTS, State::holds(""));
    }

    /// Notes that VSI `id` has run if the status says so, or any read of this pass, though a later one may not.
    fn note_running(&mut self, id: &str) {
        let ran = self.stored_state(id) == Some(InstanceStatus::Running) || self.seen.facts.ran.contains(id);
        self.record.vsi.iter_mut().filter(|recorded| recorded.id == id).for_each(|recorded| recorded.ran |= ran);
    }

    pub(super) fn tend(&mut self, vsi: &Instance, location: Location, origin: Origin) -> Decided {
        self.remember(vsi, location.clone(), origin);
        let node_domain = self.settings.node_domain.as_deref();
        identity::publish(&mut self.machine, vsi, &self.seen.facts.account, &location.region, node_domain);
        self.set_created(Ok(()));
        self.clear(condition::INSTANCE_DELETED);
        self.complete_replacement(vsi);
        self.show_drift(vsi);
        if vsi.status == InstanceStatus::Running && vsi.address.is_some() {
            self.machine.status.phase = Some(Phase::Provisioned);
        }
        let then = self.watch(vsi, &location)?;
        self.run_once_joined();
        self.tidy(then, vsi, &location)
    }

    fn run_once_joined(&mut self) {
        if self.machine.verdict() == Some(Verdict::Joined) {
            self.machine.status.phase = Some(Phase::Running);
        }
    }

    /// Signs of boot do not last, so they are noted even while the cloud is away.
    fn unreadable(&mut self, error: &CloudError) -> Decided {
        let then = self.cannot_look(error);
        let signs = self.signs_while_unseen()?;
        let Some(recorded) = self.record.vsi.clone() else { return Ok(then) };
        if self.is_replacing(&recorded.id) {
            self.judge(
                Verdict::Replacing,
                format!("VSI {} is being replaced, and cannot be read: {}", recorded.id, advise(error)),
            );
        } else if matches!(signs, Signs::None(_) | Signs::Unavailable(_))
            && self.cautious_now() >= self.deadline(recorded.created_at)
        {
            self.judge(
                Verdict::EvidenceUnavailable,
                format!("The VSI is kept, as it cannot be read: {}", advise(error)),
            );
        }
        self.run_once_joined();
        Ok(then)
    }

    /// A 404 can also come from a lagging replica, or mean that the credential cannot see the VSI.
    pub(super) fn doubt_absence(
        &mut self,
        location: &Location,
        id: &str,
        wanted_gone: bool,
    ) -> Result<Option<Doubt>, Need> {
        let accepted = self.stored_state(id) == Some(InstanceStatus::Deleting) || self.replacement_delete_accepted(id);
        let now = self.timestamp();
        if wanted_gone && accepted {
            if self.record.deletion.is_none() {
                // Someone else deleted it, and a hook may hold the Machine while its name is used again.
                self.record.missing_since.get_or_insert(now);
            }
            return Ok(None);
        }
        let since = *self.record.missing_since.get_or_insert(now);
        let mut until = later(since, RECENT.min(self.seen.options.poll_interval).max(Duration::from_secs(1)));
        // A VSI can fail before every replica has heard of it.
        let born = match &self.record.vsi {
            Some(vsi) => (!vsi.ran).then(|| self.latest(vsi.created_at).min(since)),
            None if self.failed_for_loss_at().is_some() => None,
            // Its age went with the record. Where the status is lost too, a deletion goes on to look by name.
            None => self.stored_state(id).map_or(!wanted_gone, |it| it != InstanceStatus::Running).then_some(since),
        };
        if let Some(born) = born.filter(|_| !accepted) {
            until = until.max(later(born, IN_DOUBT));
        }
        if now < until {
            let why =
                format!("IBM Cloud does not find VSI {id}. It counts as gone if that is still so at {}.", stamp(until));
            return Ok(Some(Doubt { why, wait: between(self.seen.now, until).min(self.retry_interval()) }));
        }
        Ok(self.vpc_readable(location)?.as_ref().err().map(|error| Doubt {
            why: format!(
                "IBM Cloud does not find VSI {id}, and its VPC cannot be read either, so the API key may be unable to see it: \
                 {error}. If the VPC has been deleted, delete the Machine and remove its finalizer."
            ),
            wait: self.retry_interval(),
        }))
    }

    /// Says where the spec asks for what the live VSI cannot become.
    fn show_drift(&mut self, vsi: &Instance) {
        let reading = self.seen.reading;
        if !reading.problems.is_empty() {
            let message = format!(
                "The VSI is kept as it is, but the providerSpec is invalid: {}.",
                Problem::join(&reading.problems)
            );
            return self.set(condition::SPEC_APPLIED, State::warning("InvalidSpec", message));
        }
        let mut built = self.record.vsi.as_ref().map(|recorded| recorded.built_from.clone()).unwrap_or_default();
        // These the cloud reports, and a person can change the profile there.
        built.extend([("zone".into(), vsi.zone.clone()), ("profile".into(), vsi.profile.clone())]);
        let wanted = reading.spec.fixed_fields();
        let show = |value: Option<&String>| value.map_or("unset".into(), |value| format!("{value:?}"));
        let fields: BTreeSet<&String> = built.keys().chain(wanted.keys()).collect();
        let changes: Vec<String> = fields
            .into_iter()
            .filter(|field| built.get(*field) != wanted.get(*field))
            .map(|field| {
                format!("{field} is {} in the spec and {} on the VSI", show(wanted.get(field)), show(built.get(field)))
            })
            .collect();
        if !changes.is_empty() {
            let message = format!(
                "{}. That cannot change on a live VSI, which is kept as it is. Undo the edit, or create a new Machine.",
                changes.join("; ")
            );
            self.set(condition::SPEC_APPLIED, State::warning("ImmutableFieldChanged", message));
        }
    }
}
