//! Keeps a VSI in the load balancer pools that its spec lists, and takes it out of them before it goes.

mod member;

use std::time::Duration;

use self::member::Step;
use super::timing::{BRISK, RECENT};
use super::{Found, Inputs, Stop, Update};
use crate::cloud::{ErrorKind, InstanceStatus};
use crate::lifecycle::report::{PoolChange, PoolWait, Reason};
use crate::lifecycle::{Joining, Need};
use crate::machine::PoolMember;
use crate::machine::names::condition;

/// Takes the members from the status where the record lacks them, and notes the answer to this pass's last request.
pub(crate) fn recover(input: &Inputs, out: &mut Update) {
    out.record.recover_members(input.machine);
    for member in &mut out.record.members {
        member.dropped = member.was_dropped(&input.reading.spec, &input.machine.status.provider_status);
    }
    let Some((asked, outcome)) = &input.facts.member_changed else { return };
    let Some(member) = out.record.members.iter_mut().find(|member| member.is_same(asked)) else { return };
    let is_answered = !matches!(outcome, Err(error) if error.kind == ErrorKind::OutcomeUnknown);
    if asked.id.is_none() && is_answered {
        member.unanswered = member.unanswered.saturating_sub(1);
    }
    member.id = outcome.clone().ok().flatten().or(member.id.take());
    member.failure = outcome.as_ref().err().map(ToString::to_string);
}

/// Makes the next change, with `stays` as the one VSI that is to be in any pool. Returns when to look again, unless all
/// is as it should be.
pub(crate) fn sync(input: &Inputs, out: &mut Update, stays: Option<&Found>) -> Result<Option<Duration>, Stop> {
    let stays = stays.filter(|found| found.vsi.status != InstanceStatus::Deleting);
    let mut waits = stays.map(|found| enlist(input, out, found)).transpose()?.unwrap_or_default();
    let (wanted, unwanted): (Vec<_>, Vec<_>) =
        std::mem::take(&mut out.record.members).into_iter().partition(|member| is_wanted(input, member, stays));
    // So that an edit leaves no gap in the traffic, and a misspelt name takes no VSI out of service.
    // A stale read can lack the address, without which no new member is enlisted.
    let mut edit_is_pending = !waits.is_empty() || stays.is_some_and(|found| found.vsi.address.is_none());
    let mut action = None;
    let may_stay = |old: &PoolMember| {
        stays.is_some_and(|found| found.vsi.id == old.vsi) && !wanted.iter().any(|new| old.is_in_the_way_of(new))
    };
    for (mut member, is_wanted) in
        wanted.iter().map(|it| (it.clone(), true)).chain(unwanted.into_iter().map(|it| (it, false)))
    {
        let step = match is_wanted {
            true => member::keep_in(input, &mut member, action.is_none())?,
            false if (edit_is_pending || member.dropped) && may_stay(&member) => Step::Settled,
            false => member::take_out(input, &mut member, action.is_none())?,
        };
        let is_over = matches!(step, Step::Over);
        let wait = match step {
            Step::Over if is_wanted => Some(PoolWait::Gone),
            Step::Settled | Step::Over => None,
            Step::Wait(wait) => {
                Some(member.failure.clone().filter(|_| !wait.is_failure()).map_or(wait, PoolWait::Refused))
            }
            Step::Act(act) => {
                action = Some(act);
                Some(member.failure.clone().map_or(PoolWait::UnderWay, PoolWait::Refused))
            }
        };
        edit_is_pending |= is_wanted && wait.is_some();
        waits.extend(wait.map(|wait| PoolChange { member: member.wanted.clone(), is_adding: is_wanted, wait }));
        out.record.members.extend((!is_over).then_some(member));
    }
    // The order must not change with what is wanted, as that would be a write.
    out.record.members.sort_by(|a, b| (&a.pool, a.wanted.port, &a.vsi).cmp(&(&b.pool, b.wanted.port, &b.vsi)));
    let interval = waits.iter().map(|it| if it.wait.is_failure() { input.time.retry_interval() } else { BRISK }).min();
    // A failed request is stored with its member, and a failed read nowhere else.
    let worst = waits.into_iter().min_by_key(|it| (!matches!(it.wait, PoolWait::Unreadable(_)), !it.wait.is_failure()));
    let misspelt = Some(&input.reading.misspelt_pools).filter(|keys| stays.is_some() && !keys.is_empty());
    let reason = worst.map(Reason::ChangingPool).or(misspelt.cloned().map(Reason::PoolsMisspelt));
    out.report_or_clear(condition::POOL_MEMBERS_APPLIED, reason);
    action.map_or(Ok(interval.map(|interval| interval.min(input.time.poll))), |action| Err(action.into()))
}

fn is_wanted(input: &Inputs, member: &PoolMember, stays: Option<&Found>) -> bool {
    let Some(Found { vsi, .. }) = stays.filter(|found| found.vsi.id == member.vsi) else { return false };
    let has_moved = member.target != vsi.id && vsi.address.is_some_and(|address| address.to_string() != member.target);
    !has_moved && input.reading.may_list(&member.wanted)
}

/// Gives each item of the spec its place in the record, once the VSI is ready for it. Returns those that lead to no pool.
fn enlist(input: &Inputs, out: &mut Update, found: &Found) -> Result<Vec<PoolChange>, Need> {
    let Found { vsi, location, .. } = found;
    // A control-plane Machine of OpenShift reaches the API through its own pools as it boots.
    let is_ready = input.options.joining == Joining::NodeLink || out.has_joined();
    let address = vsi.address.filter(|_| is_ready && input.reading.is_sound("loadBalancerPoolMembers"));
    let (Some(address), mut unknown) = (address, Vec::new()) else { return Ok(Vec::new()) };
    for wanted in &input.reading.spec.load_balancer_pool_members {
        if out.record.members.iter().any(|member| member.wanted == *wanted && is_wanted(input, member, Some(found))) {
            continue;
        }
        let max_age = RECENT.min(input.time.poll);
        let need = || Need::NamedPool { location: location.clone().into(), wanted: wanted.clone(), max_age };
        match input.facts.named_pools.get(wanted).ok_or_else(need)? {
            Err(error) => {
                let wait = PoolWait::Unreadable(error.clone());
                unknown.push(PoolChange { member: wanted.clone(), is_adding: true, wait });
            }
            Ok(pool) => {
                let target = if pool.takes_ids { vsi.id.clone() } else { address.to_string() };
                let new = PoolMember::new(wanted.clone(), pool.id.clone(), location.clone(), &vsi.id, target);
                match out.record.members.iter_mut().find(|member| member.is_same(&new)) {
                    // The spec names the same pool twice, or in another way than before.
                    Some(same) if is_wanted(input, same, Some(found)) => {}
                    Some(same) => same.wanted = new.wanted,
                    None => out.record.members.push(new),
                }
            }
        }
    }
    Ok(unknown)
}
