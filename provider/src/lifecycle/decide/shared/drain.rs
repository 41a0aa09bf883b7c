//! Getting a deleted Machine's workloads off its VSI: the pre-drain hooks, the drain, and the volumes' detach.

use std::time::Duration;

use super::nodes::Owners;
use super::timing::{BRISK, QUICK};
use super::{Inputs, Stop, Update, signs};
use crate::Time;
use crate::clock::{between, later};
use crate::lifecycle::report::Reason;
use crate::lifecycle::{Action, Drain, HostError, Joining, Need, Node};
use crate::machine::names::annotation;
use crate::machine::{BootSign, SignSource, TeardownStage};

/// A volume whose VSI is deleted under it is slow to reach another Node. One that never detaches must not hold a deletion.
const DETACH_LIMIT: Duration = Duration::from_secs(2 * 60);

/// The Nodes that might be the Machine's.
pub(crate) fn candidates<'a>(input: &Inputs<'a>, out: &Update) -> Result<Result<&'a [Node], &'a HostError>, Need> {
    if out.claim().is_none() && out.machine.status.node_ref.is_none() {
        return Ok(Ok(&[]));
    }
    Ok(input.guest(&out.record, None, false)?.as_ref().map(|guest| guest.nodes.as_slice()))
}

/// Whether one of the present VSI's Nodes is seen to pass `test`.
pub(crate) fn has_node(input: &Inputs, out: &Update, test: impl Fn(&Node) -> bool) -> Result<bool, Need> {
    Ok(candidates(input, out)?.is_ok_and(|nodes| Owners::new(input, out).present(nodes).into_iter().any(test)))
}

fn is_excluded(input: &Inputs) -> bool {
    input.machine.metadata.annotations.contains_key(annotation::EXCLUDE_DRAINING)
}

/// Whether the drain of that time can no longer matter. A delete from before it was for a replacement, and may have come
/// to nothing.
fn is_past(input: &Inputs, out: &Update, drained: Time) -> bool {
    is_excluded(input) || out.record.deletion.as_ref().is_some_and(|deletion| drained <= deletion.sent_at)
}

/// OpenShift skips the hooks along with the drain. Elsewhere a Machine may have work to save and no Node.
fn is_held_by_hook(input: &Inputs, out: &Update) -> Result<bool, Need> {
    if input.machine.spec.lifecycle_hooks.pre_drain.is_empty() {
        return Ok(false);
    }
    let had_node = out.has_joined() || has_node(input, out, |_| true)?;
    Ok(input.options.joining != Joining::NodeLink || (had_node && !is_excluded(input)))
}

/// Returns once the Nodes are drained or need not be, with the time of that.
pub(crate) fn drain(input: &Inputs, out: &mut Update, stage: TeardownStage) -> Result<Time, Stop> {
    let now = input.time.timestamp();
    // A drain is final, except for a Node that registered afterwards, while a hook held the VSI. By a clock that is
    // behind the cluster's, every Node would be newer than its drain.
    if let TeardownStage::Drained(at) = stage
        && (is_past(input, out, at) || !has_node(input, out, |node| at < node.created_at && node.created_at <= now)?)
    {
        return Ok(at);
    }
    if is_held_by_hook(input, out)? {
        return Err(input.time.wait(input.time.joined_interval()).into());
    }
    if is_excluded(input) {
        out.report(Reason::DrainSkipped(None));
        return Ok(now);
    }
    let unfinished = |out: &mut Update, reason, wait| {
        out.report(reason);
        Stop::from(input.time.wait_urgently(wait))
    };
    let nodes =
        candidates(input, out)?.map_err(|error| unfinished(out, Reason::DrainFailed(error.to_string()), BRISK))?;
    let own = Owners::new(input, out).present(nodes);
    let link = out.machine.status.node_ref.as_ref().map(|link| link.name.clone());
    let linked = nodes.iter().find(|node| Some(&node.name) == link.as_ref());
    if let (Some(vsi), Some(node), None) = (&out.record.vsi, own.first(), &link) {
        // The events name the Node.
        signs::note(out, None, BootSign::new(&vsi.id, SignSource::Node, &node.name, node.created_at));
    }
    let mut outcome = Reason::DrainSkipped(linked.filter(|_| own.is_empty()).cloned());
    // A link counts even without its Node, as the cache may be behind.
    for name in own.iter().map(|node| node.name.clone()).chain(link.filter(|_| linked.is_none())) {
        match input.facts.drained.get(&name).cloned() {
            None => return Err(Action::Drain(name).into()),
            Some(Ok(Drain::Skipped)) => {}
            Some(Ok(Drain::Done)) => outcome = Reason::Drained,
            Some(Ok(Drain::Evicting(pods))) => return Err(unfinished(out, Reason::Evicting(pods), QUICK)),
            Some(Ok(Drain::Blocked(cause))) => return Err(unfinished(out, Reason::DrainFailed(cause), BRISK)),
            Some(Err(error)) => return Err(unfinished(out, Reason::DrainFailed(error.to_string()), BRISK)),
        }
    }
    out.report_anew(outcome);
    Ok(now)
}

/// Returns once the volumes of the Nodes that were drained at `drained` have been detached, or have had their time.
pub(crate) fn await_detach(input: &Inputs, out: &mut Update, drained: Time) -> Result<(), Stop> {
    let until = later(drained, DETACH_LIMIT);
    let left = between(input.time.now, until);
    // The pods of a Node that was not drained keep their volumes. A drain in the future was stamped by a clock that is
    // ahead of ours.
    if is_past(input, out, drained) || left.is_zero() || left > DETACH_LIMIT {
        return Ok(());
    }
    let attached = |nodes| Owners::new(input, out).present(nodes).into_iter().find(|node| node.has_volumes_attached);
    let Some(node) = candidates(input, out)?.map(attached).transpose() else { return Ok(()) };
    out.report(Reason::Detaching { node: node.map(|node| node.name.clone()).map_err(Clone::clone), until });
    Err(input.time.wait_urgently(BRISK.min(left)).into())
}
