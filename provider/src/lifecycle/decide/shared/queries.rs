//! All that a decision may rest on. A query gives the answer if the pass has it, or else the need for it.

use std::net::IpAddr;
use std::time::Duration;

use super::timing::Timing;
use crate::Time;
use crate::actuator::identity;
use crate::boot::UserData;
use crate::cloud::{CloudError, Instance, InstanceStatus};
use crate::lifecycle::{Facts, GuestEvidence, HostError, Lookup, Need, Options};
use crate::machine::{Claim, Location, Machine, Record, SpecReading};

/// A read of one VSI, where `None` is a 404.
pub(crate) type Read<'a> = Result<Option<&'a Instance>, CloudError>;

pub(crate) struct Inputs<'a> {
    /// As it is stored.
    pub(crate) machine: &'a Machine,
    pub(crate) reading: &'a SpecReading,
    pub(crate) facts: &'a Facts,
    pub(crate) options: &'a Options,
    pub(crate) time: Timing,
}

fn answer<'a>(lookup: &'a Option<Lookup>, subject: &str, max_age: Duration) -> Option<Read<'a>> {
    let lookup = lookup.as_ref().filter(|lookup| lookup.subject == subject && lookup.max_age <= max_age)?;
    Some(lookup.result.as_ref().map(Option::as_ref).map_err(Clone::clone))
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(
        machine: &'a Machine,
        reading: &'a SpecReading,
        facts: &'a Facts,
        options: &'a Options,
        now: Time,
    ) -> Self {
        Self { machine, reading, facts, options, time: Timing { now, skew: facts.skew, poll: options.poll_interval } }
    }

    /// What the status shows of VSI `id`. It is written after the record, and may still speak of a predecessor.
    pub(crate) fn stored_status(&self, id: &str) -> Option<InstanceStatus> {
        let stored = &self.machine.status.provider_status;
        stored.instance_state.as_deref().filter(|_| stored.instance_id.as_deref() == Some(id)).map(InstanceStatus::from)
    }

    /// `recorded`, under the credentials that the spec names now.
    pub(crate) fn locate(&self, recorded: &Location) -> Location {
        let credentials = self.reading.spec.credentials_secret.clone().or_else(|| recorded.credentials.clone());
        Location { credentials, ..recorded.clone() }
    }

    /// Where a VSI is: as `recorded`, or else as the spec says.
    pub(crate) fn location(&self, recorded: Option<&Location>) -> Result<Result<Location, CloudError>, Need> {
        let spec = &self.reading.spec;
        if let Some(recorded) = recorded {
            return Ok(Ok(self.locate(recorded)));
        }
        if let Err(error) = identity::locatable(self.reading) {
            return Ok(Err(error));
        }
        Ok(self.facts.spec_vpc.clone().ok_or(Need::SpecVpc)?.map(|vpc_id| Location::of(spec, vpc_id)))
    }

    pub(crate) fn by_id(&self, location: &Location, id: &str, max_age: Duration) -> Result<Read<'a>, Need> {
        let need = || Need::ById { location: location.clone(), id: id.into(), max_age };
        answer(&self.facts.by_id, id, max_age).ok_or_else(need)
    }

    /// The VSI of the Machine's name, other than one that a lagging listing still shows after its 404.
    pub(crate) fn by_name(&self, record: &Record, location: &Location, max_age: Duration) -> Result<Read<'a>, Need> {
        let need = || Need::ByName { location: location.clone(), max_age };
        let found = answer(&self.facts.by_name, &location.vpc_id, max_age).ok_or_else(need)?;
        let gone = Claim::of(self.machine, record).map(|claim| claim.id);
        Ok(found.map(|vsi| vsi.filter(|vsi| Some(&vsi.id) != gone.as_ref() && !record.is_replacing(&vsi.id))))
    }

    pub(crate) fn user_data(&self) -> Result<&'a Result<UserData, HostError>, Need> {
        self.facts.user_data.as_ref().ok_or(Need::UserData)
    }

    /// That of the user data, if it can be read.
    pub(crate) fn fingerprint(&self) -> Result<Option<String>, Need> {
        Ok(self.user_data()?.is_ok().then(|| self.facts.fingerprint.clone()))
    }

    /// Whether the user data is meant for Ignition. One that cannot be read may be, and a sign of boot is never withdrawn.
    pub(crate) fn expects_ignition(&self) -> Result<bool, Need> {
        Ok(self.user_data()?.as_ref().ok().is_none_or(|data| data.is_ignition))
    }

    pub(crate) fn obstacles(&self, max_age: Duration) -> Result<&'a [CloudError], Need> {
        match &self.facts.obstacles {
            Some((age, obstacles)) if *age <= max_age => Ok(obstacles),
            _ => Err(Need::Obstacles { max_age }),
        }
    }

    /// What can be seen of the guests in the VSIs that are or were the Machine's.
    pub(crate) fn guest(
        &self,
        record: &Record,
        address: Option<IpAddr>,
        fresh: bool,
    ) -> Result<&'a Result<GuestEvidence, HostError>, Need> {
        if let Some((_, guest)) = self.facts.guest.as_ref().filter(|(is_fresh, _)| *is_fresh || !fresh) {
            return Ok(guest);
        }
        let claimed = || Claim::of(self.machine, record).filter(|claim| claim.confirmed).map(|claim| claim.id);
        let present = record.vsi.as_ref().map(|vsi| vsi.id.clone()).or_else(claimed);
        let old = record.replacement.as_ref().map(|replacement| replacement.old_vsi.clone());
        let mut ids: Vec<String> = present.into_iter().chain(old).collect();
        ids.dedup();
        Err(Need::Guest { ids, address, fresh })
    }
}
