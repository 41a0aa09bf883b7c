//! Rebuilds what the record lacks from the status and the cloud.
//!
//! The Go provider keeps no record, `kubectl replace` removes ours, and a backup or an old export brings back an old one.
//! None of these may make a VSI replaceable.

use std::time::Duration;

use super::Draft;
use super::conditions::State;
use super::timing::FRESH;
use crate::Time;
use crate::cloud::{CloudError, Instance, InstanceStatus};
use crate::lifecycle::Joining;
use crate::lifecycle::facts::Need;
use crate::machine::names::condition;
use crate::machine::names::provider_condition::{COMPLETED, REPLACEMENT, REQUESTED};
use crate::machine::{BootSign, Deletion, Location, Phase, ProviderId, Record, RecordedVsi, Verdict};

/// Longer than a restart or an upgrade of the loop takes.
const UNWATCHED: Duration = Duration::from_secs(3600);

impl<'a> Draft<'a> {
    /// Makes the record agree with the status. They are written apart, and either can be lost without the other.
    pub(super) fn recover_record(&mut self) {
        self.drop_outdated_record();
        self.drop_outdated_doubt();
        self.recover_replacement();
        self.recover_protection();
        self.spare_unwatched();
        self.drop_predecessors_link();
    }

    /// Where the link is ours, the status can still have the one to a predecessor that joined too late.
    fn drop_predecessors_link(&mut self) {
        let shown = self.machine.status.provider_status.instance_id.as_ref().filter(|id| self.is_replacing(id));
        let is_behind = shown.zip(self.record.vsi.as_ref()).is_some_and(|(old, vsi)| *old != vsi.id);
        self.machine.status.node_ref.take_if(|_| is_behind && self.seen.options.joining != Joining::NodeLink);
    }

    /// A boot check leaves no trace, so a VSI whose deadline passed long ago with nobody looking may have served since.
    /// That is how a restored standalone state looks, as it keeps each uid.
    fn spare_unwatched(&mut self) {
        let booting = self.seen.options.joining == Joining::Probe && self.machine.verdict() == Some(Verdict::Booting);
        let unwatched = |vsi: &RecordedVsi| self.elapsed(self.deadline(self.latest(vsi.created_at))) > UNWATCHED;
        let spare = booting && self.record.vsi.as_ref().is_some_and(unwatched);
        self.record.vsi.iter_mut().for_each(|vsi| vsi.adopted |= spare);
    }

    /// The status is ours and names a VSI, so there was a record of it.
    fn record_was_lost(&self) -> bool {
        self.record.vsi.is_none() && self.seen.machine.verdict().is_some()
    }

    /// When the replacement's stage began, and when it last changed.
    fn stage_times(&self) -> (Time, Time) {
        let stage = self.seen.machine.status.provider_status.condition(REPLACEMENT);
        let or_now = |time: Option<Time>| time.map_or(self.timestamp(), |time| time.min(self.timestamp()));
        (or_now(stage.and_then(|it| it.last_transition_time)), or_now(stage.and_then(|it| it.last_probe_time)))
    }

    /// Drops the record of a VSI whose successor the status already names.
    fn drop_outdated_record(&mut self) {
        let shown = self.seen.machine.status.provider_status.instance_id.as_ref();
        let Some((old, shown)) = self.record.vsi.as_ref().filter(|vsi| !vsi.adopted).zip(shown) else { return };
        let is_first = self.record.replacement.as_ref().is_none_or(|replacement| replacement.old_vsi == old.id);
        if !is_first || old.id == *shown || self.replacement_stage().is_none() {
            return;
        }
        let old = old.id.clone();
        if self.record.replacement.is_none() {
            self.open_replacement(&old, self.stage_times().0, true);
        }
        let Record { from_birth, replacement, .. } = self.record.clone();
        self.record = Record { from_birth, replacement, ..Record::default() };
    }

    /// A 404 that the status does not show may be from the time of a backup, and would cut the next doubt short.
    fn drop_outdated_doubt(&mut self) {
        let status = &self.seen.machine.status;
        let shown = status.condition(condition::INSTANCE_EXISTS).is_some_and(|exists| !exists.is_true());
        self.record.missing_since.take_if(|_| !shown && status.phase != Some(Phase::Deleting));
    }

    fn recover_replacement(&mut self) {
        let machine = self.seen.machine;
        match (&self.record.replacement, self.replacement_stage(), &machine.status.provider_status.instance_id) {
            // The request was never stored or has been withdrawn, and nothing was done for it.
            (Some(replacement), None, _) if self.record.deletion.is_none() && self.is_claimed(&replacement.old_vsi) => {
                self.record.replacement = None;
            }
            (None, Some(stage), Some(id)) if !self.names_successor(stage, id) => {
                let (since, changed) = self.stage_times();
                self.open_replacement(id, since, true);
                // The Go provider sends its delete before it stores the request. We repeat ours, and the status does not say when.
                let sent_at = if machine.verdict().is_some() { self.timestamp() } else { changed };
                self.record.deletion = self.is_claimed(id).then_some(Deletion { since, sent_at, failure: None });
            }
            _ => {}
        }
    }

    /// Whether `id`, which the status has at this stage of a replacement, is the successor's already.
    fn names_successor(&self, stage: &str, id: &str) -> bool {
        let machine = self.seen.machine;
        match (stage, machine.verdict()) {
            (COMPLETED, _) => true,
            (REQUESTED, _) | (_, Some(Verdict::Replacing)) => false,
            // A delete has fallen back, and the next waits for a look at the signs of boot.
            (_, Some(Verdict::EvidenceUnavailable))
                if machine.status.condition(condition::INSTANCE_DELETED).is_some() =>
            {
                false
            }
            _ => self.record_was_lost() || ProviderId::instance_in(machine.spec.provider_id.as_deref()) == Some(id),
        }
    }

    /// The Go provider clears the providerID and deletes the VSI before it records anything. `id` is going or gone.
    pub(super) fn resume_unrecorded_replacement(&mut self, id: &str) -> bool {
        let machine = self.seen.machine;
        let unrecorded = machine.status.phase == Some(Phase::Provisioned)
            && machine.spec.provider_id.as_ref().is_none_or(String::is_empty)
            && self.replacement_is_unspent()
            // `kubectl replace` clears the providerID too, but unlike the Go provider it takes the record with it.
            && !self.record_was_lost();
        if unrecorded {
            let now = self.timestamp();
            self.open_replacement(id, now, true);
            self.record.deletion = Some(Deletion { since: now, sent_at: now, failure: None });
        }
        unrecorded
    }

    fn is_claimed(&self, id: &str) -> bool {
        self.claim().is_some_and(|claim| claim.id == id)
    }

    /// Either provider sets the phase before it asks for a VSI, and we keep a record from the moment we add the finalizer.
    pub(super) fn note_lost_history(&mut self) {
        let Record { from_birth, creating, vsi, .. } = &self.record;
        if self.machine.status.phase.is_none() && !from_birth && creating.is_none() && vsi.is_none() {
            let message = "The Machine came without a status or a record, so a VSI that it already has is adopted.";
            self.set(condition::REPLACEABLE, State::info(condition::ADOPTED, message));
        }
    }

    pub(super) fn shows_adoption(&self) -> bool {
        self.machine.status.condition(condition::REPLACEABLE).is_some_and(|found| found.reason == condition::ADOPTED)
    }

    /// Takes over the adoption or the sign of boot that the status shows.
    pub(super) fn recover_protection(&mut self) {
        let status = &self.seen.machine.status;
        let Some(id) = &status.provider_status.instance_id else { return };
        let ruled_out = |reason| status.condition(condition::REPLACEABLE).filter(|found| found.reason == reason);
        if let Some(vsi) = self.record.vsi.as_mut().filter(|vsi| vsi.id == *id) {
            vsi.adopted |= ruled_out(condition::ADOPTED).is_some();
        }
        let booted = self.seen.machine.verdict().is_some_and(Verdict::shows_boot);
        let sign = ruled_out(condition::BOOTED).or(status.condition(condition::NODE_JOINED).filter(|_| booted));
        let Some(at) = sign.map(|sign| sign.last_transition_time.unwrap_or(self.timestamp())) else { return };
        // The Go provider leaves our conditions as they are when it replaces a VSI.
        let of_predecessor = self.replacement_stage().is_some() && !self.is_replacing(id) && at < self.stage_times().0;
        if self.is_claimed(id) && !self.has_sign(id) && !of_predecessor {
            self.record.boot =
                Some(BootSign { vsi: id.clone(), source: BootSign::STATUS.into(), node: String::new(), at });
        }
    }

    /// Notes the signs of a VSI that has not been read yet, so that its age is unknown. They may not last until it has.
    pub(super) fn note_signs_without_record(&mut self) -> Result<(), Need> {
        let Some(claim) = self.claim().filter(|claim| claim.vouched && self.record.vsi.is_none()) else {
            return Ok(());
        };
        let is_successor = self.replacement_stage().is_some() && !self.is_replacing(&claim.id);
        let born = if is_successor { Some(self.stage_times().0) } else { self.machine.metadata.creation_timestamp };
        if let Ok(guest_evidence) = self.guest_evidence(None, false)? {
            self.note_sightings(&claim.id, born.unwrap_or(Time::MIN_UTC), guest_evidence);
        }
        Ok(())
    }

    /// Shows in the status what rules a replacement out, so that it outlasts the record. A join shows by itself.
    pub(super) fn show_protection(&mut self) {
        let shown = self.machine.status.provider_status.instance_id.as_ref();
        let recorded = self.record.vsi.as_ref();
        let Some(id) = shown.filter(|id| recorded.is_none_or(|vsi| vsi.id == **id)) else { return };
        let state = if self.machine.verdict() == Some(Verdict::Joined) || self.machine.is_deleting() {
            None
        } else if recorded.map_or(self.shows_adoption(), |vsi| vsi.adopted) {
            Some(State::info(condition::ADOPTED, "The VSI was adopted, so it is never replaced."))
        } else if self.has_sign(id) || self.record.joined_at.is_some() {
            Some(State::info(condition::BOOTED, "The VSI has shown a sign of boot, so it is never replaced."))
        } else {
            None
        };
        self.set_or_clear(condition::REPLACEABLE, state);
    }

    /// Whether the VSI may be older than the Machine. Either clock may be wrong.
    pub(super) fn may_predate_machine(&self, vsi: &Instance) -> bool {
        self.machine.metadata.creation_timestamp.is_none_or(|created| self.earliest(vsi.created_at) < created)
    }

    /// A backup from the time of a deletion must not take along the VSI that was built afterwards.
    pub(super) fn came_after_deletion(&self, vsi: &Instance) -> bool {
        self.machine.metadata.deletion_timestamp.is_some_and(|deleted| deleted < self.earliest(vsi.created_at))
    }

    /// The VSI that took the place of `gone` after a backup of the Machine was made, if there is one.
    ///
    /// Anyone can give a VSI the name of one that has gone, so the name alone is not enough.
    pub(super) fn successor_since_backup(
        &self,
        location: &Location,
        gone: &str,
    ) -> Result<Result<Option<&'a Instance>, CloudError>, Need> {
        let recorded = self.record.vsi.as_ref();
        let may_be_restored = recorded.is_none_or(|vsi| vsi.adopted);
        if !self.replacement_is_unspent() && !may_be_restored {
            return Ok(Ok(None));
        }
        let seen_going = self.record.deletion.is_some() || self.stored_state(gone) == Some(InstanceStatus::Deleting);
        // A Machine that failed before it lost its record had looked, and found none.
        let first_missed = |since: &Time| self.failed_for_loss_at().is_none_or(|failed| *since <= failed);
        let Some(missed) = self.record.missing_since.filter(|since| !seen_going && first_missed(since)) else {
            return Ok(Ok(None));
        };
        // While the 404 was in doubt, the successor's signs of boot were taken for those of `gone`.
        let sign = self.record.boot.as_ref().filter(|sign| sign.vsi == gone).map(|sign| sign.at);
        let joined = self.machine.has_joined(&self.record).then(|| self.record.joined_at.unwrap_or(Time::MIN_UTC));
        let was_replaceable =
            |at: Time| self.replacement_is_unspent() && sign.into_iter().chain(joined).all(|seen| seen > at);
        let fits = |vsi: &&Instance| {
            vsi.status != InstanceStatus::Deleting
                && recorded.is_none_or(|old| old.created_at <= vsi.created_at)
                && self.earliest(vsi.created_at) <= missed
                && !self.came_after_deletion(vsi)
                && (was_replaceable(self.latest(vsi.created_at)) || self.may_predate_machine(vsi))
        };
        Ok(self.by_name(location, FRESH)?.map(|found| found.filter(fits)))
    }
}
