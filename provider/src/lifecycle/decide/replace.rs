//! The one replacement of a Machine's VSI, in the Go provider's stages, each safe to repeat.

use std::time::Duration;

use super::nodes::Owner;
use super::signs::Signs;
use super::timing::{FRESH, IN_DOUBT, RECENT};
use super::watch::Objection;
use super::{Decided, Draft};
use crate::Time;
use crate::actuator::identity::{self, Origin};
use crate::clock::{later, stamp};
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::facts::{Action, Need, Then};
use crate::lifecycle::{Joining, Node};
use crate::machine::names::condition;
use crate::machine::names::provider_condition::{COMPLETED, IN_PROGRESS, REPLACEMENT, REQUESTED};
use crate::machine::{Location, Replacement, Verdict};

impl Draft<'_> {
    pub(super) fn replacement_is_unspent(&self) -> bool {
        self.record.replacement.is_none() && self.replacement_stage().is_none()
    }

    pub(super) fn is_replacing(&self, id: &str) -> bool {
        self.record.replacement.as_ref().is_some_and(|replacement| replacement.old_vsi == id)
    }

    pub(super) fn replacement_delete_accepted(&self, id: &str) -> bool {
        self.is_replacing(id) && self.replacement_stage() == Some(IN_PROGRESS)
    }

    pub(super) fn open_replacement(&mut self, id: &str, at: Time, trial: bool) {
        let old_created_at = self.record.vsi.as_ref().filter(|vsi| vsi.id == id).map(|vsi| vsi.created_at);
        self.record.replacement =
            Some(Replacement { old_vsi: id.into(), old_created_at, at, successor_requested_at: None, trial });
    }

    /// Stores the request. The delete is a decision of its own, on signs that are read after this write.
    pub(super) fn request_replacement(&mut self, vsi: &Instance, trial: bool, finding: &str) -> Then {
        self.open_replacement(&vsi.id, self.timestamp(), trial);
        self.set_replacement(REQUESTED, &format!("VSI {} is to be deleted and replaced", vsi.id));
        self.machine.status.addresses.clear();
        self.judge(Verdict::Replacing, format!("{finding} It is being replaced, which happens only once."));
        Then::Reconsider
    }

    /// With a providerID or addresses but no VSI, the Go provider would fail the Machine if it took over.
    fn unpublish(&mut self) {
        self.machine.spec.provider_id = None;
        self.machine.status.addresses.clear();
    }

    fn show_in_progress(&mut self, id: &str) {
        self.unpublish();
        self.set_replacement(IN_PROGRESS, &format!("VSI {id} is being deleted, and its successor follows"));
        self.show_replacing(id);
    }

    /// Keeps the message that says why, where there is one.
    pub(super) fn show_replacing(&mut self, id: &str) {
        let told = self.seen.machine.status.condition(condition::NODE_JOINED);
        let told = told.filter(|told| told.message.ends_with("which happens only once."));
        let plain = || format!("VSI {id} is being replaced, which happens only once.");
        self.judge(Verdict::Replacing, told.map_or_else(plain, |told| told.message.clone()));
    }

    /// The old VSI is still there.
    pub(super) fn carry_on(&mut self, vsi: &Instance, location: Location) -> Decided {
        self.remember(vsi, location.clone(), Origin::TakenOver);
        identity::show_state(&mut self.machine, vsi);
        if vsi.status == InstanceStatus::Deleting {
            self.show_in_progress(&vsi.id);
            return Ok(self.delete(vsi, location, None));
        }
        if self.replacement_stage().is_none() && self.delete_may_land_until().is_none() {
            // The second half of a call-off. The VSI was read afresh for it.
            (self.record.replacement, self.record.deletion) = (None, None);
            return self.tend(vsi, location, Origin::TakenOver);
        }
        // A delete can come due in mid-pass. The fresh look for it must not wipe out what an earlier look has found.
        let looked = self.seen.facts.guest_evidence.is_some();
        let due = self.delete_is_due() && (!looked || matches!(self.signs(Some(vsi), false)?, Signs::None(_)));
        // A console sample can end after the request was stored.
        let keep_sample = self.collect_sample(vsi)?;
        let kept = self.disabled().or_else(|| self.hold());
        if due && kept.is_none() && !self.has_shown_life(vsi) {
            // Every attempt rests on fresh reads, and the signs of boot come last, so that they age least.
            let _ = self.by_id(&location, &vsi.id, FRESH)?;
            self.blocked(vsi, FRESH)?;
        }
        let signs = self.signs(Some(vsi), due)?;
        if let Some(then) = keep_sample {
            return Ok(then);
        }
        let objection = match signs {
            Signs::Joined | Signs::Booted => return Ok(self.call_off(vsi, None)),
            Signs::Unavailable(cause) => {
                if self.replacement_delete_accepted(&vsi.id)
                    && self.machine.status.condition(condition::INSTANCE_DELETED).is_none()
                {
                    // Without the record, only this tells the old VSI from its successor.
                    self.show_deletion(false, format!("VSI {} is not deleted until it can be judged.", vsi.id));
                }
                self.judge(
                    Verdict::EvidenceUnavailable,
                    format!("VSI {} is kept until it can be judged: {cause}.", vsi.id),
                );
                return Ok(self.wait_urgently(self.retry_interval()));
            }
            Signs::None(_) if kept.is_some() => kept,
            Signs::None(_) => self.blocked(vsi, if due { FRESH } else { RECENT })?,
        };
        if objection.is_some() {
            return Ok(self.call_off(vsi, objection));
        }
        if self.replacement_stage().is_none() {
            self.set_replacement(REQUESTED, &format!("VSI {} is to be deleted and replaced", vsi.id));
        }
        self.unpublish();
        self.show_replacing(&vsi.id);
        Ok(self.delete(vsi, location, self.parting_evidence(vsi)))
    }

    fn delete_may_land_until(&self) -> Option<Time> {
        let until = later(self.record.deletion.as_ref()?.sent_at, IN_DOUBT);
        (self.seen.now < until).then_some(until)
    }

    /// No further delete is sent, for an objection or else for a sign of boot. The request is withdrawn once no earlier
    /// delete can still land.
    ///
    /// The record follows in a later write: a stage without a record would read as a replacement by the Go provider.
    fn call_off(&mut self, vsi: &Instance, objection: Option<Objection>) -> Then {
        if let Some(safe_from) = self.delete_may_land_until() {
            let message = format!(
                "The replacement of VSI {} is called off at {}, unless a delete that was already sent takes effect: {}",
                vsi.id,
                stamp(safe_from),
                objection.as_ref().map_or("it has shown a sign of boot", |objection| &objection.why)
            );
            self.judge(Verdict::Replacing, message);
            self.clear(condition::INSTANCE_DELETED);
            return self.wait_urgently(self.retry_interval()).no_later_than(safe_from);
        }
        self.machine.status.provider_status.conditions.retain(|condition| condition.kind != REPLACEMENT);
        let Some(objection) = objection else { return Then::Reconsider };
        // The pass ends on the cause, as the boot watch may go on to find another reason to keep the VSI.
        self.judge(objection.verdict, format!("The replacement of VSI {} is called off. {}", vsi.id, objection.why));
        self.wait_urgently(Duration::ZERO)
    }

    /// The old VSI is gone.
    pub(super) fn succeed(&mut self, old: &str) -> Decided {
        self.record.missing_since = None;
        self.show_in_progress(old);
        self.clear(condition::INSTANCE_DELETED);
        if self.seen.facts.created.is_none()
            && let Some(then) = self.remove_old_node()?
        {
            return Ok(then);
        }
        self.provision()
    }

    /// The approver refuses a successor's certificate while its predecessor's Node is there.
    pub(super) fn remove_old_node(&self) -> Result<Option<Then>, Need> {
        let has_nodes = matches!(self.seen.options.joining, Joining::NodeLink | Joining::NodeAppears);
        let Some(replacement) = self.record.replacement.as_ref().filter(|_| has_nodes) else { return Ok(None) };
        // A failure holds nothing up: each later pass tries again.
        let mut nodes = self.guest_evidence(None, false)?.iter().flat_map(|guest_evidence| &guest_evidence.nodes);
        let untried = |name| !self.seen.facts.nodes_deleted.contains_key(name);
        // Until the successor is recorded, a Node without a providerID may be its own.
        let is_old =
            |node: &Node| self.owner_of(node) == Owner::Predecessor || node.instance_id() == Some(&replacement.old_vsi);
        let old = nodes.find(|node| is_old(node) && untried(&node.name));
        Ok(old.map(|node| Then::Act(Action::DeleteNode(node.clone()))))
    }

    /// The Go provider never adds addresses after `Completed`, so that waits for them.
    pub(super) fn complete_replacement(&mut self, successor: &Instance) {
        if !self.replacement_is_unspent() && successor.address.is_some() {
            self.set_replacement(
                COMPLETED,
                &format!("The successor is VSI {}; NodeJoined says whether it has joined", successor.id),
            );
        }
    }
}
