//! A preview that may not ask the cloud, and goes by what the Machine's status last said of its VSI.

use std::net::IpAddr;

use super::Pass;
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus, StatusReason};
use crate::lifecycle::facts::{Lookup, Need};
use crate::machine::names::{label, provider_condition};
use crate::machine::{Machine, Phase, ReplaceStage};

const NOT_ASKED: &str = "IBM Cloud was not asked";

/// `None` unless the status shows a VSI.
pub(in crate::lifecycle) fn stored_instance(machine: &Machine) -> Option<Instance> {
    let (status, spec) = (&machine.status.provider_status, machine.spec.provider().spec);
    let id = status.instance_id.clone()?;
    let recorded = machine.record().ok().and_then(|record| record.vsi).filter(|vsi| vsi.id == id);
    // All through a replacement, the Go provider leaves the old VSI's state as it was.
    let is_unpublished = machine.status.phase == Some(Phase::Provisioned) && machine.spec.provider_id.is_none();
    let stage = machine.replace_stage();
    let is_going = stage == ReplaceStage::Requested || (is_unpublished && stage != ReplaceStage::Completed);
    let state = if is_going { InstanceStatus::Deleting } else { status.instance_state.as_deref()?.into() };
    // It sets these conditions just after a create, and keeps no other time.
    let set_at = |kind| status.condition(kind)?.last_probe_time;
    let replaced = set_at(provider_condition::REPLACEMENT).filter(|_| !is_going);
    let created = replaced.or(set_at(provider_condition::CREATED)).or(machine.metadata.creation_timestamp);
    // Without any reason, a stop would be put down to a person.
    let unread = StatusReason { code: "reason unknown".into(), message: NOT_ASKED.into() };
    let reasons = Vec::from_iter(matches!(state, InstanceStatus::Stopping | InstanceStatus::Stopped).then_some(unread));
    let labelled = |key, in_spec: String| machine.metadata.label(key).map_or(in_spec, String::from);
    Some(Instance {
        name: machine.name().into(),
        created_at: recorded.map(|vsi| vsi.created_at).or(created)?,
        status: state,
        reasons,
        address: machine.status.internal_ip().and_then(|ip| ip.parse().ok()).filter(|ip: &IpAddr| !ip.is_unspecified()),
        spot: machine.metadata.labels.contains_key(label::INTERRUPTIBLE),
        zone: labelled(label::ZONE, spec.zone),
        profile: labelled(label::INSTANCE_TYPE, spec.profile),
        id,
        ..Instance::default()
    })
}

impl Pass<'_> {
    /// Answers a need for the VSI from the stored one, if this pass has that. Returns any other need.
    pub(super) fn recall(&mut self, need: Need) -> Option<Need> {
        match (&self.stored_vsi, need) {
            (Some(_), Need::SpecVpc) => self.facts.spec_vpc = Some(Ok(String::new())),
            (Some(vsi), Need::ById { location, id, max_age }) if id == vsi.id => {
                let result = Ok(Some(Instance { vpc_id: location.vpc_id, ..vsi.clone() }));
                self.facts.by_id = Some(Lookup { subject: id, max_age, result });
            }
            (_, need) => return Some(need),
        }
        None
    }

    pub(super) fn may_call_cloud(&self) -> Result<(), CloudError> {
        match self.stored_vsi {
            Some(_) => Err(CloudError::new(ErrorKind::RetryLater, NOT_ASKED)),
            None => Ok(()),
        }
    }
}
