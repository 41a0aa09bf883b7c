//! A Machine that is being deleted: drain, wait for the hooks, delete the VSI and the Node, and only then let go.

use std::time::Duration;

use super::provision::{absence_in_doubt_until, account_for, pending_location};
use super::shared::nodes::{Owner, Owners};
use super::shared::timing::{BRISK, FRESH, IN_DOUBT};
use super::shared::{Found, Inputs, Stop, Update, deletion, drain, instance, lookup, missing, pools, protection};
use crate::actuator::identity::{self, Origin};
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::report::{DeletionWait, Doubt, Reason};
use crate::lifecycle::{Action, Need, Next, Node};
use crate::machine::names::{FINALIZER, condition};
use crate::machine::{Phase, Record, TeardownStage, Verdict};

/// What a deleting Machine has in the cloud.
enum Remains<'a> {
    Vsi(Found<'a>),
    Nothing,
    /// It cannot be told yet, and is looked at again after this time.
    Unsure(DeletionWait, Duration),
}

pub(super) fn step(input: &Inputs, out: &mut Update, mut stage: TeardownStage) -> Result<Next, Stop> {
    let status = &mut out.machine.status;
    (status.phase, status.error_reason, status.error_message) = (Some(Phase::Deleting), None, None);
    if out.machine.verdict() != Some(Verdict::Joined) {
        out.clear(condition::NODE_JOINED);
    }
    protection::recover(input, out);
    pools::recover(input, out);
    out.record.restart.take_if(|restart| restart.shortage || restart.is_under_way());
    out.clear(condition::NODE_EXISTS);
    // It comes back in any decision that works on the members.
    out.clear(condition::POOL_MEMBERS_APPLIED);
    let remains = remains(input, out)?;
    if out.machine.status.provider_status.instance_id != input.machine.status.provider_status.instance_id {
        // Whatever was drained or skipped so far, it was not this VSI's Node.
        out.clear(condition::DRAINED);
        stage = TeardownStage::Draining;
    }
    let drain_and_hooks = |out: &mut Update| match drain::drain(input, out, stage)? {
        drained if input.machine.spec.lifecycle_hooks.pre_terminate.is_empty() => Ok(drained),
        _ => Err(Stop::from(input.time.wait(input.time.joined_interval()))),
    };
    match remains {
        Remains::Vsi(found) => {
            let drained = drain_and_hooks(out)?;
            leave_pools(input, out)?;
            drain::await_detach(input, out, drained)?;
            Ok(deletion::delete(input, out, found, None))
        }
        Remains::Nothing => {
            let left = leave_pools(input, out);
            if left.is_err() && stage == TeardownStage::Draining {
                // The drain rests meanwhile, and its last failure would pass for what is waited for.
                out.clear(condition::DRAINED);
            }
            left?;
            drain_and_hooks(out)?;
            Ok(release(input, out)?)
        }
        Remains::Unsure(why, wait) => {
            if knows_its_nodes(input, out)? {
                drain_and_hooks(out)?;
            } else if stage == TeardownStage::Draining {
                out.clear(condition::DRAINED);
            }
            deletion::show(input, out, why);
            Ok(input.time.wait_urgently(wait))
        }
    }
}

/// Returns once every member that we added is gone. A dead one would get traffic until its health check gave up.
fn leave_pools(input: &Inputs, out: &mut Update) -> Result<(), Stop> {
    let Some(wait) = pools::sync(input, out, None)? else { return Ok(()) };
    deletion::show(input, out, DeletionWait::PoolMembers);
    Err(input.time.wait_urgently(wait).into())
}

/// Until its VSI is known, a Machine's Node cannot be told from another's unless it carries that VSI's id, and nor can
/// the Machine be said to have none.
fn knows_its_nodes(input: &Inputs, out: &Update) -> Result<bool, Need> {
    Ok((out.record.vsi.is_some() && out.record.missing_since.is_none())
        || (out.claim().is_some_and(|claim| claim.confirmed) && drain::has_node(input, out, Node::has_provider_id)?))
}

fn remains<'a>(input: &Inputs<'a>, out: &mut Update) -> Result<Remains<'a>, Need> {
    let Some(claim) = out.claim() else { return unrecorded_instance(input, out) };
    Ok(match lookup::by_claim(input, &out.record, &claim)? {
        Err(error) => unsure(input, error),
        Ok((Some(vsi), location)) => match identity::check(&claim, &out.machine, &location.vpc_id, vsi) {
            Ok(()) => {
                let found = Found::taken_over(vsi, location);
                instance::remember(input, out, &found);
                Remains::Vsi(found)
            }
            Err(error) if claim.confirmed => unsure(input, error),
            Err(_) => unrecorded_instance(input, out)?,
        },
        Ok((None, location)) => match missing::doubt(input, out, &location, &claim.id)? {
            Some((doubt, wait)) => Remains::Unsure(DeletionWait::Doubt(doubt), wait),
            None if claim.confirmed
                && pending_location(&out.record).is_none()
                && !out.record.is_replacing(&claim.id) =>
            {
                match missing::successor_since_backup(input, out, &location, &claim.id)? {
                    Ok(Some(vsi)) => take_for_deletion(input, out, Found { vsi, location, origin: Origin::Adopted }),
                    Ok(None) if out.record.deletion.is_some() => Remains::Nothing,
                    Ok(None) => {
                        // Once that is stored, no VSI that gets the name while a hook waits is taken for a successor.
                        out.report(Reason::Missing);
                        Remains::Nothing
                    }
                    Err(error) => unsure(input, error),
                }
            }
            None => unrecorded_instance(input, out)?,
        },
    })
}

/// Looks for a VSI that was created for this Machine and whose id was never stored.
fn unrecorded_instance<'a>(input: &Inputs<'a>, out: &mut Update) -> Result<Remains<'a>, Need> {
    let pending = pending_location(&out.record);
    let found = match input.location(pending.or(out.record.vsi.as_ref().map(|vsi| &vsi.location)))? {
        Ok(location) => input.by_name(&out.record, &location, FRESH)?.map(|found| found.map(|vsi| (vsi, location))),
        Err(error) => Err(error),
    };
    let nothing_sent = pending.is_none() && out.claim().is_none();
    Ok(match found {
        // There is no place for a VSI to be, or we know that we made none. Neither should hold a Machine for ever.
        Err(error) if nothing_sent && matches!(error.kind, ErrorKind::FixSpec | ErrorKind::Missing) => Remains::Nothing,
        Err(error) if nothing_sent && out.record.from_birth && error.kind != ErrorKind::RetryLater => Remains::Nothing,
        Err(error) => unsure(input, error),
        Ok(Some((vsi, _))) if pending.is_none() && is_foreign(input, &out.record, vsi) => Remains::Nothing,
        Ok(Some((vsi, location))) => {
            let origin = account_for(&mut out.record);
            take_for_deletion(input, out, Found { vsi, location, origin })
        }
        Ok(None) if requests_have_lapsed(input, &out.record) => Remains::Nothing,
        Ok(None) => match absence_in_doubt_until(&mut out.record, input.time.timestamp()) {
            Some(until) => Remains::Unsure(DeletionWait::CreateUnanswered { until }, input.time.retry_interval()),
            None => Remains::Nothing,
        },
    })
}

fn take_for_deletion<'a>(input: &Inputs, out: &mut Update, found: Found<'a>) -> Remains<'a> {
    instance::remember(input, out, &found);
    // With the providerID and `instanceId` in agreement on another VSI, the record would be overruled.
    out.machine.spec.provider_id = None;
    Remains::Vsi(found)
}

/// A VSI of the Machine's name that we neither created nor adopted.
fn is_foreign(input: &Inputs, record: &Record, vsi: &Instance) -> bool {
    vsi.status == InstanceStatus::Deleting
        || (record.from_birth
            && (protection::may_predate_machine(input, vsi) || missing::came_after_deletion(input, vsi)))
}

/// A request that was still open when the Machine got its VSI, so long ago that its VSI would be listed by now.
fn requests_have_lapsed(input: &Inputs, record: &Record) -> bool {
    let outlived = record.vsi.as_ref().is_some_and(|vsi| !record.is_replacing(&vsi.id));
    outlived && record.creating.as_ref().is_some_and(|intent| input.time.elapsed(intent.sent_at) > IN_DOUBT * 2)
}

fn unsure<'a>(input: &Inputs, error: CloudError) -> Remains<'a> {
    Remains::Unsure(DeletionWait::Doubt(Doubt::Cloud(error)), input.time.retry_interval())
}

/// Deletes the Nodes of the Machine's VSI and of the one that it replaced, and then removes the finalizer.
fn release(input: &Inputs, out: &mut Update) -> Result<Next, Need> {
    let (tried, owners) = (&input.facts.nodes_deleted, Owners::new(input, out));
    let is_ours = |node: &&Node| matches!(owners.of(node), Owner::Present | Owner::Predecessor);
    let failure = match drain::candidates(input, out)? {
        Err(error) => Some(error),
        Ok(nodes) => match nodes.iter().filter(is_ours).find(|node| !tried.contains_key(&node.name)) {
            Some(node) => return Ok(Next::Act(Action::DeleteNode(node.clone()))),
            None => tried.values().find_map(|result| result.as_ref().err()),
        },
    };
    if let Some(error) = failure {
        deletion::show(input, out, DeletionWait::NodeNotDeleted(error.clone()));
        return Ok(input.time.wait_urgently(BRISK));
    }
    out.machine.metadata.finalizers.retain(|finalizer| finalizer != FINALIZER);
    Ok(Next::Act(Action::Release))
}
