//! What is done for a Machine only while it waits, and never holds it up: its tags, and a predecessor's Node.

use super::conditions::State;
use super::provision::advise;
use super::timing::RETRY;
use super::{Decided, Draft};
use crate::actuator::tagging::{self, Tags};
use crate::clock::{between, later};
use crate::cloud::{CloudError, Instance, InstanceStatus};
use crate::lifecycle::facts::{Action, Need, Then};
use crate::machine::names::condition;
use crate::machine::{Location, Tag};

impl Draft<'_> {
    pub(super) fn tidy(&mut self, then: Then, vsi: &Instance, location: &Location) -> Decided {
        if !matches!(then, Then::Wait(..)) {
            return Ok(then);
        }
        match self.remove_old_node()? {
            Some(removal) => Ok(removal),
            None => self.retag(then, vsi, location),
        }
    }

    fn retag(&mut self, then: Then, vsi: &Instance, location: &Location) -> Decided {
        if !tagging::readable(self.seen.reading) {
            return Ok(then);
        }
        let spec = &self.seen.reading.spec;
        let wanted = tagging::wanted(spec);
        match &self.seen.facts.retagged {
            Some(Ok(())) => self.record.tags.confirm(&wanted),
            Some(Err(error)) => return Ok(self.tagging_failed(then, error)),
            None => {}
        }
        if self.record.tags.is_settled(&wanted) {
            let invalid = spec.tags.iter().find_map(Tag::problem);
            let invalid =
                invalid.map(|problem| State::warning("InvalidTag", format!("{problem}. The other tags are applied.")));
            self.set_or_clear(condition::TAGS_APPLIED, invalid);
            return Ok(then);
        }
        // Said first, as the reasons to wait may have come up only while that call was under way.
        if let Some(Err(error)) = &self.seen.facts.tags {
            self.record.tags.tried_at = Some(self.timestamp());
            return Ok(self.tagging_failed(then, error));
        }
        // The tagging service often refuses a new resource, and a slow call must not run into the deadline.
        let changing =
            matches!(vsi.status, InstanceStatus::Pending | InstanceStatus::Starting | InstanceStatus::Deleting);
        let time_left = between(self.cautious_now(), self.deadline(vsi.created_at));
        let pressed = !self.machine.has_joined(&self.record) && !time_left.is_zero() && time_left <= RETRY * 2;
        let pause = self.record.tags.tried_at.and_then(|tried| self.pause_after(tried));
        if changing || pressed || pause.is_some() {
            return Ok(then.no_later_than(later(self.seen.now, pause.unwrap_or(RETRY))));
        }

        self.record.tags.tried_at = Some(self.timestamp());
        let (location, crn) = (location.clone(), vsi.crn.clone());
        let present = match &self.seen.facts.tags {
            _ if self.record.tags.in_doubt(&wanted).is_empty() => &Tags::new(),
            Some(Ok(present)) => present,
            _ => return Err(Need::Tags { location, crn }),
        };
        let detach = self.record.tags.prepare(&wanted, present);
        Ok(Then::Act(Action::Retag { location, crn, attach: wanted, detach }))
    }

    fn tagging_failed(&mut self, then: Then, error: &CloudError) -> Then {
        let message = format!("The VSI's tags are not as the spec has them: {}", advise(error));
        self.set(condition::TAGS_APPLIED, State::warning("TaggingFailed", message));
        then.no_later_than(later(self.seen.now, self.retry_interval()))
    }
}
