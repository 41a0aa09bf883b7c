//! Rebuilds what the record lacks from the status. They are written apart, and either can be lost without the other.
//!
//! The Go provider keeps no record, `kubectl replace` removes ours, and a backup or an old export brings back an old one.
//! None of these may make a VSI replaceable.

use super::names::{condition, provider_condition};
use super::{
    BootSign, Claim, Deletion, Machine, Phase, ProviderId, ProviderStatus, Record, ReplaceStage, SignSource, Verdict,
};
use crate::Time;

impl Machine {
    /// When the replacement began, and when its stage last changed. Neither is after `now`.
    pub(crate) fn replacement_times(&self, now: Time) -> (Time, Time) {
        let stage = self.status.provider_status.condition(provider_condition::REPLACEMENT);
        let or_now = |time: Option<Time>| time.map_or(now, |time| time.min(now));
        (or_now(stage.and_then(|it| it.last_transition_time)), or_now(stage.and_then(|it| it.last_probe_time)))
    }
}

impl Record {
    /// Makes the record agree with the status of `machine`.
    pub(crate) fn recover(&mut self, machine: &Machine, now: Time) {
        self.drop_outdated_vsi(machine, now);
        // A 404 that the status does not show may be from the time of a backup, and would cut the next doubt short.
        let shown = machine.status.unmet(condition::INSTANCE_EXISTS).is_some();
        self.missing_since.take_if(|_| !shown && machine.status.phase != Some(Phase::Deleting));
        self.recover_replacement(machine, now);
        self.recover_protection(machine, now);
        self.recover_restart(machine);
    }

    /// Every request follows the write of the status, so where the two differ, the status knows what was sent.
    fn recover_restart(&mut self, machine: &Machine) {
        let shown = &machine.status.provider_status;
        if shown.instance_id.as_ref().is_some_and(|id| self.vsi.as_ref().is_none_or(|vsi| vsi.id == *id)) {
            self.restart.clone_from(&shown.restart);
            self.started_at = self.started_at.max(shown.started_at);
        }
    }

    /// The same goes for pool members. The Go provider drops them from the status, so those of the record alone stay.
    pub(crate) fn recover_members(&mut self, machine: &Machine) {
        for shown in &machine.status.provider_status.pool_members {
            match self.members.iter_mut().find(|member| member.is_same(shown)) {
                Some(member) => member.clone_from(shown),
                None => self.members.push(shown.clone()),
            }
        }
    }

    /// Copies to the status what the last two take from it, and whether the VSI has run.
    pub(crate) fn copy_to(&self, status: &mut ProviderStatus) {
        if self.vsi.as_ref().is_none_or(|vsi| status.instance_id.as_ref() == Some(&vsi.id)) {
            (status.restart, status.started_at) = (self.restart.clone(), self.started_at);
        }
        if let Some(vsi) = self.vsi.as_ref().filter(|vsi| status.instance_id.as_ref() == Some(&vsi.id)) {
            status.ran = vsi.ran && self.joined_at.is_none() && status.instance_state.as_deref() != Some("running");
        }
        status.pool_members.clone_from(&self.members);
    }

    /// The status is ours and names a VSI, so there was a record of it.
    pub(crate) fn was_lost(&self, machine: &Machine) -> bool {
        self.vsi.is_none() && machine.verdict().is_some()
    }

    fn claims(&self, machine: &Machine, id: &str) -> bool {
        Claim::of(machine, self).is_some_and(|claim| claim.id == id)
    }

    /// Drops the record of a VSI whose successor the status already names.
    fn drop_outdated_vsi(&mut self, machine: &Machine, now: Time) {
        let shown = machine.status.provider_status.instance_id.as_ref();
        let Some((old, shown)) = self.vsi.clone().filter(|vsi| !vsi.adopted).zip(shown) else { return };
        let is_requested = machine.replace_stage() != ReplaceStage::Unrequested;
        let is_outdated = match self.replacement.is_none() || self.is_replacing(&old.id) {
            true => is_requested,
            // A retry can have replaced a successor too. A deletion that takes over a late VSI clears the providerID.
            false => {
                !self.is_replacing(shown)
                    && ProviderId::instance_in(machine.spec.provider_id.as_deref()) == Some(&old.id)
            }
        };
        if !is_outdated || old.id == *shown {
            return;
        }
        if !is_requested {
            // A further retry has wiped the stage.
            self.replacement = None;
        } else if !self.is_replacing(&old.id) {
            self.open_replacement(&old.id, machine.replacement_times(now).0);
        }
        *self = Self { boot: self.boot.take(), ..self.take_lasting() };
    }

    fn recover_replacement(&mut self, machine: &Machine, now: Time) {
        let requested = machine.replace_stage() != ReplaceStage::Unrequested;
        match (&self.replacement, &machine.status.provider_status.instance_id) {
            // The request was never stored or has been withdrawn, and nothing was done for it.
            (Some(replacement), _)
                if !requested && self.deletion.is_none() && self.claims(machine, &replacement.old_vsi) =>
            {
                self.replacement = None;
            }
            (None, Some(id)) if requested && !self.is_successor(machine, id) => {
                let (since, changed) = machine.replacement_times(now);
                self.open_replacement(id, since);
                // The Go provider sends its delete before it stores the request. We repeat ours, and the status does not say when.
                let sent_at = if machine.verdict().is_some() { now } else { changed };
                self.deletion = self.claims(machine, id).then_some(Deletion { since, sent_at, failure: None });
            }
            _ => {}
        }
    }

    /// Whether `id`, which the status has during a replacement, is the successor's already.
    fn is_successor(&self, machine: &Machine, id: &str) -> bool {
        let deleting = machine.status.condition(condition::INSTANCE_DELETED).is_some();
        match (machine.replace_stage(), machine.verdict()) {
            (ReplaceStage::Completed, _) => true,
            (ReplaceStage::Requested, _) | (_, Some(Verdict::Replacing)) => false,
            // A delete has fallen back, and the next waits for a look at the signs of boot.
            (_, Some(Verdict::EvidenceUnavailable)) if deleting => false,
            _ => self.was_lost(machine) || ProviderId::instance_in(machine.spec.provider_id.as_deref()) == Some(id),
        }
    }

    /// Takes over the adoption or the sign of boot that the status shows.
    pub(crate) fn recover_protection(&mut self, machine: &Machine, now: Time) {
        let status = &machine.status;
        // A status that was rebuilt while the cloud could not be read has no id yet.
        let linked = || ProviderId::instance_in(machine.spec.provider_id.as_deref());
        let Some(id) = status.provider_status.instance_id.as_deref().or_else(linked) else { return };
        if let Some(vsi) = self.vsi.as_mut().filter(|vsi| vsi.id == id) {
            vsi.adopted |= status.with_reason(condition::REPLACEABLE, condition::ADOPTED).is_some();
        }
        let booted = machine.verdict().is_some_and(Verdict::shows_boot);
        let verdict = status.condition(condition::NODE_JOINED).filter(|_| booted);
        let Some(sign) = status.with_reason(condition::REPLACEABLE, condition::BOOTED).or(verdict) else { return };
        let at = sign.last_transition_time.unwrap_or(now);
        // The Go provider leaves our conditions as they are when it replaces a VSI.
        let of_predecessor = self.follows_replacement(machine, id) && at < machine.replacement_times(now).0;
        if self.claims(machine, id) && !self.has_sign(id) && !of_predecessor {
            self.boot = Some(BootSign::new(id, SignSource::Status, "", at));
        }
    }

    /// Whether the status shows a replacement, and it is not that of VSI `id`.
    pub(crate) fn follows_replacement(&self, machine: &Machine, id: &str) -> bool {
        machine.replace_stage() != ReplaceStage::Unrequested && !self.is_replacing(id)
    }
}
