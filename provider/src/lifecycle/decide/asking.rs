//! Each fact that a decision can ask for: the answer if the pass has it, or else the need for it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::Draft;
use crate::actuator::identity::{self, Claim};
use crate::boot::UserData;
use crate::cloud::{CloudError, Instance};
use crate::lifecycle::facts::{Lookup, Need};
use crate::lifecycle::{GuestEvidence, HostError};
use crate::machine::Location;

pub(super) type Found<'a> = Result<Option<&'a Instance>, CloudError>;
type Annotations = Result<BTreeMap<String, String>, HostError>;

fn answer<'a>(lookup: &'a Option<Lookup>, subject: &str, max_age: Duration) -> Option<Found<'a>> {
    let lookup = lookup.as_ref().filter(|lookup| lookup.subject == subject && lookup.max_age <= max_age)?;
    Some(lookup.result.as_ref().map(Option::as_ref).map_err(Clone::clone))
}

impl<'a> Draft<'a> {
    pub(super) fn claim(&self) -> Option<Claim> {
        Claim::of(self.seen.machine, &self.record)
    }

    /// `None` for a Machine outside any set.
    pub(super) fn set_annotations(&self) -> Result<Option<&'a Annotations>, Need> {
        let read = |set: &str| self.seen.facts.set_annotations.as_ref().ok_or_else(|| Need::SetAnnotations(set.into()));
        self.seen.machine.set_name().map(read).transpose()
    }

    /// Where the spec, as it is now, puts a VSI.
    pub(super) fn spec_location(&self) -> Result<Result<Location, CloudError>, Need> {
        if let Err(error) = identity::locatable(self.seen.reading) {
            return Ok(Err(error));
        }
        let vpc = self.seen.facts.spec_vpc.clone().ok_or(Need::SpecVpc)?;
        Ok(vpc.map(|vpc_id| Location::of(&self.seen.reading.spec, vpc_id)))
    }

    /// A recorded place, under the credentials that the spec names now.
    pub(super) fn revisit(&self, recorded: &Location) -> Location {
        let credentials = self.seen.reading.spec.credentials_secret.clone().or_else(|| recorded.credentials.clone());
        Location { credentials, ..recorded.clone() }
    }

    /// Where the Machine's VSI is: as recorded or, for one that the Go provider created, as the spec says.
    pub(super) fn vsi_location(&self) -> Result<Result<Location, CloudError>, Need> {
        match &self.record.vsi {
            Some(recorded) => Ok(Ok(self.revisit(&recorded.location))),
            None => self.spec_location(),
        }
    }

    pub(super) fn by_id(&self, location: &Location, id: &str, max_age: Duration) -> Result<Found<'a>, Need> {
        let need = || Need::ById { location: location.clone(), id: id.into(), max_age };
        answer(&self.seen.facts.by_id, id, max_age).ok_or_else(need)
    }

    /// The VSI of the Machine's name, other than one that a lagging listing still shows after its 404.
    pub(super) fn by_name(&self, location: &Location, max_age: Duration) -> Result<Found<'a>, Need> {
        let need = || Need::ByName { location: location.clone(), max_age };
        let found = answer(&self.seen.facts.by_name, &location.vpc_id, max_age).ok_or_else(need)?;
        let gone = self.claim().map(|claim| claim.id);
        let old = self.record.replacement.as_ref().map(|replacement| &replacement.old_vsi);
        Ok(found.map(|vsi| vsi.filter(|vsi| Some(&vsi.id) != gone.as_ref() && Some(&vsi.id) != old)))
    }

    pub(super) fn vpc_readable(&self, location: &Location) -> Result<&'a Result<(), CloudError>, Need> {
        self.seen.facts.vpc_readable.as_ref().ok_or_else(|| Need::VpcReadable(location.clone()))
    }

    pub(super) fn user_data(&self) -> Result<&'a Result<UserData, HostError>, Need> {
        self.seen.facts.user_data.as_ref().ok_or(Need::UserData)
    }

    pub(super) fn obstacles(&self, max_age: Duration) -> Result<&'a [CloudError], Need> {
        match &self.seen.facts.obstacles {
            Some((age, obstacles)) if *age <= max_age => Ok(obstacles),
            _ => Err(Need::Obstacles { max_age }),
        }
    }

    /// The ids of the VSIs that are or were the Machine's, the present one first.
    pub(super) fn own_ids(&self) -> Vec<String> {
        let recorded = self.record.vsi.as_ref().map(|vsi| vsi.id.clone());
        let present = recorded.or_else(|| self.claim().filter(|claim| claim.vouched).map(|claim| claim.id));
        let old = self.record.replacement.as_ref().map(|replacement| replacement.old_vsi.clone());
        let mut ids: Vec<String> = present.into_iter().chain(old).collect();
        ids.dedup();
        ids
    }

    pub(super) fn guest_evidence(
        &self,
        address: Option<IpAddr>,
        fresh: bool,
    ) -> Result<&'a Result<GuestEvidence, HostError>, Need> {
        match &self.seen.facts.guest_evidence {
            Some((is_fresh, guest_evidence)) if *is_fresh || !fresh => Ok(guest_evidence),
            _ => Err(Need::GuestEvidence { ids: self.own_ids(), address, fresh }),
        }
    }
}
