//! A Machine that is being deleted: drain, wait for the hooks, delete the VSI and the Node, and only then let go.

use std::time::Duration;

use super::provision::advise;
use super::timing::{BRISK, FRESH, IN_DOUBT};
use super::{Decided, Draft};
use crate::actuator::identity::{self, Origin};
use crate::clock::stamp;
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::facts::{Action, Need, Then};
use crate::machine::names::{FINALIZER, condition};
use crate::machine::{Location, Phase, Verdict};

/// What a deleting Machine has in the cloud.
enum Remains<'a> {
    Vsi(&'a Instance, Location),
    Nothing,
    /// It cannot be told yet.
    Unsure {
        failing: bool,
        why: String,
        wait: Duration,
    },
}

impl<'a> Draft<'a> {
    pub(super) fn tear_down(&mut self) -> Decided {
        let status = &mut self.machine.status;
        (status.phase, status.error_reason, status.error_message) = (Some(Phase::Deleting), None, None);
        if self.machine.verdict() != Some(Verdict::Joined) {
            self.clear(condition::NODE_JOINED);
        }
        self.recover_record();
        let remains = self.remains()?;
        if self.machine.status.provider_status.instance_id != self.seen.machine.status.provider_status.instance_id {
            // Whatever was drained or skipped so far, it was not this VSI's Node.
            self.clear(condition::DRAINED);
        }
        // Until its VSI is known, a Machine's Node cannot be told from another's, and nor can it be said to have none.
        let unsure = matches!(remains, Remains::Unsure { .. });
        let is_known = self.record.vsi.is_some() && self.record.missing_since.is_none();
        if !unsure || is_known || self.has_node_by_id()? {
            if let Some(then) = self.drain()? {
                return Ok(then);
            }
            if !self.machine.spec.lifecycle_hooks.pre_terminate.is_empty() {
                return Ok(self.wait(self.joined_interval()));
            }
        } else if self.machine.status.condition(condition::DRAINED).is_some_and(|drained| !drained.is_true()) {
            self.clear(condition::DRAINED);
        }
        match remains {
            Remains::Vsi(vsi, location) => Ok(self.await_detach()?.unwrap_or_else(|| self.delete(vsi, location, None))),
            Remains::Unsure { failing, why, wait } => {
                self.show_deletion(failing, why);
                Ok(self.wait_urgently(wait))
            }
            Remains::Nothing => self.release(),
        }
    }

    fn remains(&mut self) -> Result<Remains<'a>, Need> {
        let Some(claim) = self.claim() else { return self.stray() };
        let location = match self.vsi_location()? {
            Ok(location) => location,
            Err(error) => return Ok(self.unsure(&error)),
        };
        match self.by_id(&location, &claim.id, self.read_age(&claim.id))? {
            Err(error) => Ok(self.unsure(&error)),
            Ok(Some(vsi)) => match claim.check(&self.machine, &location.vpc_id, vsi) {
                Ok(()) => {
                    self.remember(vsi, location.clone(), Origin::TakenOver);
                    identity::show_state(&mut self.machine, vsi);
                    Ok(Remains::Vsi(vsi, location))
                }
                Err(error) if claim.vouched => Ok(self.unsure(&error)),
                Err(_) => self.stray(),
            },
            Ok(None) => match self.doubt_absence(&location, &claim.id, true)? {
                Some(doubt) => Ok(Remains::Unsure { failing: false, why: doubt.why, wait: doubt.wait }),
                None if claim.vouched && self.pending_location().is_none() && !self.is_replacing(&claim.id) => {
                    Ok(match self.successor_since_backup(&location, &claim.id)? {
                        Ok(Some(vsi)) => self.take_for_deletion(vsi, location, Origin::Adopted),
                        Ok(None) => Remains::Nothing,
                        Err(error) => self.unsure(&error),
                    })
                }
                None => self.stray(),
            },
        }
    }

    /// Looks for a VSI that was created for this Machine and whose id was never stored.
    fn stray(&mut self) -> Result<Remains<'a>, Need> {
        let pending = self.pending_location();
        let location = pending.clone().map_or_else(|| self.vsi_location(), |location| Ok(Ok(location)))?;
        let found = match location {
            Ok(location) => self.by_name(&location, FRESH)?.map(|found| found.map(|vsi| (vsi, location))),
            Err(error) => Err(error),
        };
        let nothing_sent = pending.is_none() && self.claim().is_none();
        match found {
            // There is no place for a VSI to be, or we know that we made none. Neither should hold a Machine for ever.
            Err(error) if nothing_sent && matches!(error.kind, ErrorKind::FixSpec | ErrorKind::Missing) => Ok(Remains::Nothing),
            Err(error) if nothing_sent && self.record.from_birth && error.kind != ErrorKind::RetryLater => Ok(Remains::Nothing),
            Err(error) => Ok(self.unsure(&error)),
            Ok(Some((vsi, _))) if pending.is_none() && self.is_strangers(vsi) => Ok(Remains::Nothing),
            Ok(Some((vsi, location))) => {
                let origin = self.account_for();
                Ok(self.take_for_deletion(vsi, location, origin))
            }
            Ok(None) if self.requests_have_lapsed() => Ok(Remains::Nothing),
            Ok(None) => Ok(self.absence_in_doubt_until().map_or(Remains::Nothing, |until| Remains::Unsure {
                failing: false,
                why: format!(
                    "A request to create the VSI got no answer. The Machine is released at {}, unless the VSI turns up.",
                    stamp(until)
                ),
                wait: self.retry_interval(),
            })),
        }
    }

    fn take_for_deletion(&mut self, vsi: &'a Instance, location: Location, origin: Origin) -> Remains<'a> {
        self.remember(vsi, location.clone(), origin);
        // With the providerID and `instanceId` in agreement on another VSI, the record would be overruled.
        self.machine.spec.provider_id = None;
        identity::show_state(&mut self.machine, vsi);
        Remains::Vsi(vsi, location)
    }

    /// A namesake that we neither created nor adopted.
    fn is_strangers(&self, vsi: &Instance) -> bool {
        vsi.status == InstanceStatus::Deleting
            || (self.record.from_birth && (self.may_predate_machine(vsi) || self.came_after_deletion(vsi)))
    }

    /// A request that was still open when the Machine got its VSI, so long ago that its VSI would be listed by now.
    fn requests_have_lapsed(&self) -> bool {
        let outlived = self.record.vsi.as_ref().is_some_and(|vsi| !self.is_replacing(&vsi.id));
        outlived && self.record.creating.as_ref().is_some_and(|intent| self.elapsed(intent.sent_at) > IN_DOUBT * 2)
    }

    fn unsure(&self, error: &CloudError) -> Remains<'a> {
        let why = format!("The Machine is kept until its VSI is known to be gone: {}", advise(error));
        Remains::Unsure { failing: true, why, wait: self.retry_interval() }
    }

    fn release(&mut self) -> Decided {
        let tried = &self.seen.facts.nodes_deleted;
        let failure = match self.nodes_to_delete()? {
            Err(error) => Some(error),
            Ok(nodes) => match nodes.into_iter().find(|node| !tried.contains_key(&node.name)) {
                Some(node) => return Ok(Then::Act(Action::DeleteNode(node.clone()))),
                None => tried.values().find_map(|result| result.as_ref().err()),
            },
        };
        if let Some(error) = failure {
            self.show_deletion(
                true,
                format!("The VSI is gone, but its Node cannot be deleted: {error}. This is tried again."),
            );
            return Ok(self.wait_urgently(BRISK));
        }
        self.machine.metadata.finalizers.retain(|finalizer| finalizer != FINALIZER);
        Ok(Then::Released)
    }
}
