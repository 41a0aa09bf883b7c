//! Every decision, as one pure function of what has been observed.
//!
//! Each state has a file. One that ends in a VSI returns it, and the next step is taken here.

mod boot;
mod joined;
mod provision;
mod replace;
mod restart;
mod shared;
mod teardown;

pub(super) use self::shared::Inputs;
use self::shared::signs::{self, Signs};
use self::shared::{
    Found, Policy, Stop, Update, console, health, instance, join, lookup, missing, pools, protection, tags,
};
use super::action::Next;
use super::facts::Need;
use super::report::{Decision, DeletionWait, Doubt, Reason};
use crate::Time;
use crate::clock::later;
use crate::cloud::InstanceStatus;
use crate::machine::names::{FINALIZER, condition};
use crate::machine::{Claim, MachineState, Phase, Record, RecordError, TeardownStage};

/// Where it lacks a fact it returns the need for it, and is called again once that is known. `record` is the Machine's,
/// which is read once for all those calls.
pub(super) fn decide(input: &Inputs, record: &Result<Record, RecordError>) -> Result<Decision, Need> {
    let mut out = Update::new(input, record.clone().unwrap_or_default());
    let paused = pause(input, &mut out);
    let state = MachineState::derive(input.machine, record.clone(), paused.is_some());
    let next = match step(input, &mut out, &state) {
        Ok(next) => paused.unwrap_or(next),
        Err(Stop::Next(next)) => *next,
        Err(Stop::Find(need)) => return Err(need),
    };
    if !matches!(state, MachineState::Paused | MachineState::DamagedRecord(_)) {
        protection::show(&mut out);
    }
    if !matches!(
        state,
        MachineState::Paused
            | MachineState::DamagedRecord(_)
            | MachineState::Invalid(_)
            | MachineState::Deleting(TeardownStage::Released)
    ) {
        out.record.copy_to(&mut out.machine.status.provider_status);
    }
    Ok(out.finish(record.as_ref().ok(), next))
}

fn step<'a>(input: &Inputs<'a>, out: &mut Update<'a>, state: &MachineState) -> Result<Next, Stop> {
    match state {
        MachineState::Paused | MachineState::Deleting(TeardownStage::Released) => {}
        MachineState::DamagedRecord(error) => {
            let doubt = Doubt::DamagedRecord(error.clone());
            out.report(match input.machine.is_deleting() {
                true => Reason::Deleting { wait: DeletionWait::Doubt(doubt), overdue: false },
                false => Reason::Unchecked(doubt),
            });
        }
        MachineState::Deleting(stage) => {
            show_hooks(out);
            return teardown::step(input, out, *stage);
        }
        MachineState::Invalid(part) => out.report(Reason::Invalid(*part)),
        MachineState::Failed => {
            take_charge(out);
            pools::recover(input, out);
            return Ok(pools::sync(input, out, None)?.map_or(Next::Rest, |wait| input.time.wait(wait)));
        }
        MachineState::Provisioning => return live(input, out, |out, _| provision::step(input, out)),
        MachineState::Replacing { old, stage } => {
            return live(input, out, |out, policy| {
                let (found, location) = lookup::read(input, policy, out, old)?;
                replace::step(input, policy, out, (&old.id, found), location, *stage)
            });
        }
        MachineState::Booting { vsi, .. } | MachineState::Joined { vsi } => {
            return live(input, out, |out, policy| find_instance(input, policy, out, vsi));
        }
    }
    Ok(Next::Rest)
}

/// A Machine that should have a VSI. Its state's own step is `find`, and the VSI that this ends in is then watched.
fn live<'a>(
    input: &Inputs<'a>,
    out: &mut Update<'a>,
    find: impl FnOnce(&mut Update<'a>, &Policy) -> Result<Found<'a>, Stop>,
) -> Result<Next, Stop> {
    take_charge(out);
    out.machine.status.phase.get_or_insert(Phase::Provisioning);
    out.clear(condition::SPEC_APPLIED);
    // A status that was restored from the time of a deletion would skip the next drain.
    out.clear(condition::DRAINED);
    show_hooks(out);
    let policy = &Policy::read(input)?;
    out.report_or_clear(condition::SETTINGS_VALID, policy.problem.clone().map(Reason::InvalidSettings));
    console::free_if_wanted(input, policy)?;
    protection::recover(input, out);
    pools::recover(input, out);
    restart::note_answer(input, out);
    protection::spare_unwatched(input, policy, out);

    let found = find(out, policy)?;
    instance::sync_instance(input, policy, out, &found);
    let vsi = found.vsi;
    // The steps below can end the decision early, and the phase must not fall back meanwhile.
    join::set_phase(out);
    health::fail_if_preempted(input, out, &found)?;
    let restarting = restart::step(input, policy, out, &found)?;
    console::follow(input, policy, out, &found)?;
    let next = match (signs::read(input, policy, out, Some(vsi), false)?, restarting) {
        (Signs::Joined, restarting) => restarting.unwrap_or(joined::step(input, out, vsi)?),
        (_, Some(wait)) => wait,
        (signs, None) => boot::step(input, policy, out, &found, signs)?,
    };
    join::set_phase(out);
    // What never holds a Machine up is done while it waits.
    if matches!(next, Next::Wait(..)) {
        let pools_due = pools::sync(input, out, Some(&found))?.map(|wait| later(input.time.now, wait));
        let next = next.no_later_than(pools_due.unwrap_or(Time::MAX_UTC));
        replace::remove_old_node(input, out)?;
        return Ok(tags::sync_tags(input, policy, out, next, found)?);
    }
    Ok(next)
}

/// The VSI of a Machine that we are not replacing, though the Go provider may have begun to.
fn find_instance<'a>(
    input: &Inputs<'a>,
    policy: &Policy,
    out: &mut Update<'a>,
    claim: &Claim,
) -> Result<Found<'a>, Stop> {
    let (found, location) = lookup::read(input, policy, out, claim)?;
    let going = found.is_none_or(|vsi| vsi.status == InstanceStatus::Deleting);
    if going && replace::resume_unrecorded(input, out, &claim.id) {
        return replace::step(input, policy, out, (&claim.id, found), location, input.machine.replace_stage());
    }
    match found {
        Some(vsi) => Ok(Found::taken_over(vsi, location)),
        None => missing::follow_or_fail(input, out, &claim.id, location),
    }
}

/// What follows if the migration to Cluster API keeps us from this Machine.
fn pause(input: &Inputs, out: &mut Update) -> Option<Next> {
    let named = |api: &Option<String>| api.clone().filter(|api| input.options.migration_gate && !api.is_empty());
    let Some(api) = named(&input.machine.status.authoritative_api) else {
        out.machine.status.authoritative_api = Some(named(&input.machine.spec.authoritative_api)?);
        return Some(Next::Reconsider);
    };
    out.report(Reason::Authority(api));
    out.machine.status.is(condition::PAUSED, "True").then_some(Next::Rest)
}

fn take_charge(out: &mut Update) {
    if !out.machine.has_finalizer() {
        out.machine.metadata.finalizers.push(FINALIZER.into());
        out.record.from_birth |= out.machine.status.phase.is_none();
    }
    protection::note_lost_history(out);
}

fn show_hooks(out: &mut Update) {
    let hooks = out.machine.spec.lifecycle_hooks.clone();
    out.report(Reason::PreDrainHooks(hooks.pre_drain));
    out.report(Reason::PreTerminateHooks(hooks.pre_terminate));
}
