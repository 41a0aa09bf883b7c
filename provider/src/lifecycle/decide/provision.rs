//! A Machine without a VSI: find the one that is its, or create one, and never two.

use std::time::Duration;

use super::conditions::State;
use super::timing::{FRESH, IN_DOUBT, RECENT};
use super::{Decided, Draft};
use crate::Time;
use crate::actuator::identity::{self, Origin};
use crate::clock::{later, stamp};
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::HostError;
use crate::lifecycle::facts::{Action, Need, Then};
use crate::machine::names::{condition, provider_condition};
use crate::machine::{Intent, Location, Problem, vsi_name_problem};

/// A scale-up shares one listing and one set of look-ups. The cloud itself refuses a name or an id that they got wrong.
const SHARED: Duration = Duration::from_secs(30);

/// The error with what a person can do about it.
pub(super) fn advise(error: &CloudError) -> String {
    let advice = match error.kind {
        ErrorKind::FixSpec => "Correct the spec",
        ErrorKind::Denied => "Check the API key and its roles; this is tried again until it works",
        ErrorKind::Missing => "Supply it or correct the spec; this is tried again until it is there",
        ErrorKind::NameTaken => "Names are unique in the whole region, so look for a VSI of this name in another VPC",
        ErrorKind::NeedsPerson => "This is tried again, but may need a person to put it right",
        ErrorKind::RetryLater | ErrorKind::OutcomeUnknown | ErrorKind::Conflict => "This is tried again",
    };
    format!("{error}. {advice}.")
}

impl Draft<'_> {
    pub(super) fn provision(&mut self) -> Decided {
        let refusal = match (&self.seen.facts.created, &mut self.record.creating) {
            (Some(Ok(vsi)), Some(intent)) => {
                let location = intent.location.clone();
                return self.take(vsi, location);
            }
            (Some(Err(error)), Some(intent)) => {
                intent.unanswered -= u32::from(error.kind != ErrorKind::OutcomeUnknown).min(intent.unanswered);
                Some(error)
            }
            _ => None,
        };
        self.set(condition::INSTANCE_EXISTS, State::warning("InstanceNotCreated", "Instance has not been created"));

        let pending = self.pending_location();
        let location = match pending.clone().map_or_else(|| self.spec_location(), |location| Ok(Ok(location)))? {
            Ok(location) => location,
            Err(error) if error.kind == ErrorKind::Missing => return Ok(self.cannot_create(&error)),
            Err(error) => return Ok(self.cannot_look(&error)),
        };
        let suspect = pending.is_some() || refusal.is_some_and(|error| error.kind == ErrorKind::NameTaken);
        let max_age = if suspect || self.record.replacement.is_some() { FRESH } else { self.input_age() };
        match (self.by_name(&location, max_age)?, refusal) {
            (Ok(Some(vsi)), _) if vsi.status == InstanceStatus::Deleting => {
                let message =
                    format!("VSI {} has this name and is being deleted. A new one is created once it is gone.", vsi.id);
                self.set_created(Err(&message));
                Ok(self.wait(self.retry_interval()))
            }
            (Ok(Some(vsi)), _) => self.take(vsi, location),
            (_, Some(error)) => Ok(self.cannot_create(error)),
            (Err(error), None) => Ok(self.cannot_look(&error)),
            (Ok(None), None) => self.create(pending),
        }
    }

    /// Where a request without an answer may have created a VSI.
    pub(super) fn pending_location(&self) -> Option<Location> {
        let intent = self.record.creating.as_ref().filter(|intent| intent.unanswered > 0)?;
        Some(self.revisit(&intent.location))
    }

    /// Counts a VSI that has turned up as the answer to one request, if any is open, and says whose it is.
    pub(super) fn account_for(&mut self) -> Origin {
        let intent = self.record.creating.take().filter(|intent| intent.unanswered > 0);
        let Some(intent) = intent else {
            let foreign = self.record.replacement.is_none() && self.record.from_birth;
            return if foreign { Origin::Adopted } else { Origin::TakenOver };
        };
        // Another request may still be on its way, and could land once this VSI is gone.
        let rest = Intent { unanswered: intent.unanswered - 1, absent_since: None, ..intent };
        self.record.creating = (rest.unanswered > 0).then_some(rest);
        Origin::Created
    }

    /// Until when the name, just seen absent, must stay so before the open requests are given up.
    pub(super) fn absence_in_doubt_until(&mut self) -> Option<Time> {
        let now = self.timestamp();
        let intent = self.record.creating.as_mut().filter(|intent| intent.unanswered > 0)?;
        // The stored time is rounded down.
        let until = later(*intent.absent_since.get_or_insert(now), IN_DOUBT + Duration::from_secs(1));
        (now < until).then_some(until)
    }

    fn take(&mut self, vsi: &Instance, location: Location) -> Decided {
        let origin = self.account_for();
        self.tend(vsi, location, origin)
    }

    fn create(&mut self, pending: Option<Location>) -> Decided {
        if self.record.replacement.is_none() && self.shows_an_earlier_vsi() {
            let message = "the Machine has a providerID, addresses or a Node, but no VSI id and no VSI of its name. \
                           Delete the Machine to get a new one";
            return Ok(self.cannot_look(&CloudError::new(ErrorKind::NeedsPerson, message)));
        }
        if let Some(error) = self.obstacle(self.input_age(), None)? {
            return Ok(self.cannot_create(&error));
        }
        let location = match self.spec_location()? {
            Ok(location) => location,
            Err(error) => return Ok(self.cannot_create(&error)),
        };
        if pending.is_some_and(|pending| !pending.is_same_vpc(&location)) {
            if let Some(until) = self.absence_in_doubt_until() {
                let message = format!(
                    "The spec names another VPC than a request whose outcome is unknown. \
                     The VSI is created at {}, unless one turns up in the earlier VPC.",
                    stamp(until)
                );
                self.set_created(Err(&message));
                return Ok(self.wait(self.retry_interval()));
            }
            self.record.creating = None;
            return Ok(Then::Reconsider);
        }
        if let Some(pause) = self.record.creating.as_ref().and_then(|intent| self.pause_after(intent.sent_at)) {
            if !self.creation_is_failing() {
                let cause = "nothing has come of the last request to create the VSI. It is sent again shortly.";
                self.set(condition::INSTANCE_EXISTS, State::unchecked(cause));
            }
            return Ok(self.wait(pause));
        }
        let unanswered = self.record.creating.as_ref().map_or(0, |intent| intent.unanswered).saturating_add(1);
        let sent_at = self.timestamp();
        self.record.creating = Some(Intent { location: location.clone(), sent_at, unanswered, absent_since: None });
        if let Some(replacement) = &mut self.record.replacement {
            // A request for the first VSI that is still open can land as the successor.
            replacement.successor_requested_at.get_or_insert(if unanswered > 1 { replacement.at } else { sent_at });
        }
        Ok(Then::Act(Action::Create(location)))
    }

    fn shows_an_earlier_vsi(&self) -> bool {
        let machine = self.seen.machine;
        machine.spec.provider_id.as_ref().is_some_and(|id| !id.is_empty())
            || !machine.status.addresses.is_empty()
            || machine.status.node_ref.is_some()
    }

    /// Why a VSI could not be built from the spec and the Secret as they are now.
    pub(super) fn obstacle(
        &self,
        max_age: Duration,
        in_place_of: Option<&Instance>,
    ) -> Result<Option<CloudError>, Need> {
        if let Some(problem) = vsi_name_problem(self.machine.name()) {
            return Ok(Some(CloudError::new(ErrorKind::FixSpec, problem)));
        }
        if let Err(error) = identity::refuse(&self.seen.reading.problems) {
            return Ok(Some(error));
        }
        let misspelt = &self.seen.reading.misspelt_protections;
        if !misspelt.is_empty() {
            let cause =
                format!("the VSI would lack a protection that the providerSpec asks for: {}", Problem::join(misspelt));
            return Ok(Some(CloudError::new(ErrorKind::NeedsPerson, cause)));
        }
        let secret = self.seen.reading.spec.user_data_secret.as_deref().unwrap_or_default();
        let of_user_data = match self.user_data()? {
            Ok(data) => data.problem.as_ref().map(|problem| {
                CloudError::new(ErrorKind::NeedsPerson, format!("the user data in Secret {secret} {problem}"))
            }),
            Err(error @ HostError::Missing(_)) => Some(CloudError::new(ErrorKind::Missing, error.to_string())),
            Err(error) => Some(CloudError::new(ErrorKind::RetryLater, error.to_string())),
        };
        if of_user_data.is_some() {
            return Ok(of_user_data);
        }
        let (spec, recorded) = (&self.seen.reading.spec, self.record.vsi.as_ref());
        let built_in = recorded.and_then(|vsi| vsi.built_from.get("primaryNetworkInterface.subnet"));
        let frees_address = in_place_of.is_some_and(|old| old.address.is_some())
            && built_in == Some(&spec.primary_network_interface.subnet);
        let obstacles = self
            .obstacles(max_age)?
            .iter()
            .filter(|error| !(frees_address && error.code.as_deref() == Some(CloudError::SUBNET_FULL)));
        Ok(obstacles.min_by_key(|error| error.kind != ErrorKind::FixSpec).cloned())
    }

    fn creation_is_failing(&self) -> bool {
        let created = self.seen.machine.status.provider_status.condition(provider_condition::CREATED);
        created.is_some_and(|created| created.status == "False")
    }

    fn input_age(&self) -> Duration {
        if self.creation_is_failing() { RECENT } else { SHARED }.min(self.seen.options.poll_interval)
    }

    fn cannot_create(&mut self, error: &CloudError) -> Then {
        if error.kind == ErrorKind::FixSpec {
            let message =
                format!("{error}. No VSI can be created from this spec: correct it, and create the Machine anew.");
            self.set_created(Err(&message));
            return self.fail(Some("InvalidConfiguration"), message);
        }
        self.set_created(Err(&advise(error)));
        self.wait(self.retry_interval())
    }

    pub(super) fn cannot_look(&mut self, error: &CloudError) -> Then {
        self.set(condition::INSTANCE_EXISTS, State::unchecked(advise(error)));
        self.wait(self.retry_interval())
    }
}
