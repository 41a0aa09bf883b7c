//! A VSI that gives a 404: whether it is gone, and whether another has taken its place.

use std::time::Duration;

use super::queries::{Inputs, Read};
use super::timing::{FRESH, IN_DOUBT, RECENT};
use super::{Found, Stop, Update};
use crate::Time;
use crate::actuator::identity::Origin;
use crate::clock::{between, later};
use crate::cloud::{CloudError, Instance, InstanceStatus};
use crate::lifecycle::report::{Doubt, Reason};
use crate::lifecycle::{Need, Next};
use crate::machine::names::condition;
use crate::machine::{Location, Machine, ReplaceStage};

pub(crate) fn cannot_look(input: &Inputs, out: &mut Update, error: CloudError) -> Next {
    out.report(Reason::Unchecked(Doubt::Cloud(error)));
    input.time.retry()
}

/// When it was settled that someone else had deleted the VSI, and that no other had taken its place.
pub(crate) fn found_gone_at(machine: &Machine) -> Option<Time> {
    machine.status.with_reason(condition::INSTANCE_EXISTS, condition::INSTANCE_MISSING)?.last_transition_time
}

/// Why a 404 does not count yet, and how long to wait: it can come from a lagging replica, or from a key that cannot see
/// the VSI.
pub(crate) fn doubt(
    input: &Inputs,
    out: &mut Update,
    location: &Location,
    id: &str,
) -> Result<Option<(Doubt, Duration)>, Need> {
    let (time, now, record) = (input.time, input.time.timestamp(), &mut out.record);
    let wanted_gone = input.machine.is_deleting() || record.is_replacing(id);
    let accepted = input.stored_status(id) == Some(InstanceStatus::Deleting)
        || (record.is_replacing(id) && input.machine.replace_stage() == ReplaceStage::InProgress);
    if wanted_gone && accepted {
        if record.deletion.is_none() {
            // Someone else deleted it, and a hook may hold the Machine while its name is used again.
            record.missing_since.get_or_insert(now);
        }
        return Ok(None);
    }
    let since = *record.missing_since.get_or_insert(now);
    let mut until = later(since, RECENT.min(time.poll).max(Duration::from_secs(1)));
    // A VSI can fail before every replica has heard of it.
    let born = match &record.vsi {
        Some(vsi) => (!vsi.ran).then(|| time.latest(vsi.created_at).min(since)),
        None if found_gone_at(input.machine).is_some() => None,
        // Its age went with the record. Where the status is lost too, a deletion goes on to look by name.
        None => input.stored_status(id).map_or(!wanted_gone, |it| it != InstanceStatus::Running).then_some(since),
    };
    if let Some(born) = born.filter(|_| !accepted) {
        until = until.max(later(born, IN_DOUBT));
    }
    if now < until {
        return Ok(Some((
            Doubt::NotFound { vsi: id.into(), until },
            between(time.now, until).min(time.retry_interval()),
        )));
    }
    let readable = input.facts.vpc_readable.clone().ok_or_else(|| Need::VpcReadable(location.clone()))?;
    Ok(readable.err().map(|error| (Doubt::VpcUnreadable { vsi: id.into(), error }, time.retry_interval())))
}

/// VSI `gone` is, and we did not delete it.
pub(crate) fn follow_or_fail<'a>(
    input: &Inputs<'a>,
    out: &mut Update,
    gone: &str,
    location: Location,
) -> Result<Found<'a>, Stop> {
    match successor_since_backup(input, out, &location, gone)? {
        Ok(Some(vsi)) => Ok(Found { vsi, location, origin: Origin::Adopted }),
        Err(error) => Err(cannot_look(input, out, error).into()),
        Ok(None) => {
            out.report(Reason::Missing);
            out.clear(condition::INSTANCE_RUNNING);
            Err(out.fail(Reason::FailedMissing).into())
        }
    }
}

/// A backup from the time of a deletion must not take along the VSI that was built afterwards.
pub(crate) fn came_after_deletion(input: &Inputs, vsi: &Instance) -> bool {
    input.machine.metadata.deletion_timestamp.is_some_and(|deleted| deleted < input.time.earliest(vsi.created_at))
}

/// The VSI that took the place of `gone` after a backup of the Machine was made, if there is one.
///
/// Anyone can give a VSI the name of one that has gone, so the name alone is not enough.
pub(crate) fn successor_since_backup<'a>(
    input: &Inputs<'a>,
    out: &Update,
    location: &Location,
    gone: &str,
) -> Result<Read<'a>, Need> {
    let (record, unspent) = (&out.record, out.replacement_is_unspent());
    let may_be_restored = record.vsi.as_ref().is_none_or(|vsi| vsi.adopted);
    let seen_going = record.deletion.is_some() || input.stored_status(gone) == Some(InstanceStatus::Deleting);
    // The first answer is final: a VSI can be renamed, and the status forgets that the old one was seen to go.
    let missed = record.missing_since.filter(|_| found_gone_at(input.machine).is_none());
    let Some(missed) = missed.filter(|_| (unspent || may_be_restored) && !seen_going) else { return Ok(Ok(None)) };
    // While the 404 was in doubt, the successor's signs of boot were taken for those of `gone`.
    let sign = record.boot.as_ref().filter(|sign| sign.vsi == gone).map(|sign| sign.at);
    let joined = out.has_joined().then(|| record.joined_at.unwrap_or(Time::MIN_UTC));
    let was_replaceable = |at: Time| unspent && sign.into_iter().chain(joined).all(|seen| seen > at);
    // The benefit of the doubt would go to a stranger's VSI here, so the cloud's clock is corrected both ways.
    let predates_machine = |vsi: &Instance| {
        let born = input.time.latest(input.time.earliest(vsi.created_at));
        input.machine.metadata.creation_timestamp.is_none_or(|created| born < created)
    };
    let fits = |vsi: &&Instance| {
        vsi.status != InstanceStatus::Deleting
            && record.vsi.as_ref().is_none_or(|old| old.created_at <= vsi.created_at)
            && input.time.earliest(vsi.created_at) <= missed
            && !came_after_deletion(input, vsi)
            && (was_replaceable(input.time.latest(vsi.created_at)) || predates_machine(vsi))
    };
    Ok(input.by_name(record, location, FRESH)?.map(|found| found.filter(fits)))
}
