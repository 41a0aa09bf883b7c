//! Keeps a deletion from resting on an outdated status.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use ibmcloud_provider::cloud::{CloudError, ErrorKind, InstanceStatus};
use ibmcloud_provider::machine::{Loss, Machine, MachineKey};

use super::{Credential, FailedCheck, Findings, Guard, credential};
use crate::output::first_few;
use crate::standalone::fleet::{Fleet, Subject};
use crate::standalone::plan::replicas::{is_believed_running, may_have_a_successor};
use crate::standalone::plan::{Action, Change};

impl Guard<'_> {
    pub(super) async fn scale_downs(&self, fleet: &Fleet, changes: &[Change], findings: &mut Findings) {
        let retires =
            changes.iter().filter(|it| matches!(it.action, Action::Retire | Action::Roll | Action::Recover(_)));
        let retired: HashMap<_, _> = retires.map(|change| (&change.subject.key, &change.action)).collect();
        for (set, members) in fleet.members() {
            let (going, kept): (Vec<_>, Vec<_>) = members.into_iter().partition(|it| retired.contains_key(&it.key()));
            let task = match going.first().and_then(|machine| Some((machine, retired.get(&machine.key())?))) {
                None => continue,
                Some((machine, Action::Recover(loss))) => {
                    let task = format!("machine/{} is not replaced", machine.name());
                    if let Err(error) = self.confirm(machine, *loss, findings).await {
                        findings.failed_checks.push(FailedCheck { task, error });
                        continue;
                    }
                    task
                }
                Some((_, Action::Roll)) => format!("the rollout of {} deletes nothing yet", Subject::set(set)),
                Some(_) => format!("{} is not scaled down yet", Subject::set(set)),
            };
            if let Some(machine) = going.iter().find(|machine| may_have_a_successor(machine)) {
                let cause = format!("the VSI of {} is not found, and may have been replaced", machine.name());
                findings.failed_checks.push(FailedCheck { task, error: CloudError::new(ErrorKind::RetryLater, cause) });
                continue;
            }
            let going = going.iter().map(|machine| Subject::machine(machine.key())).collect();
            self.deletion(going, &kept, task, findings).await;
        }
    }

    pub(super) async fn prunes(&self, fleet: &Fleet, changes: &[Change], findings: &mut Findings) {
        let prunes = changes.iter().filter(|change| matches!(change.action, Action::Prune));
        let going: BTreeSet<Subject> = prunes.map(|change| change.subject.clone()).collect();
        let is_kept = |machine: &&Machine| !machine.is_deleting() && !going.contains(&Subject::machine(machine.key()));
        let kept: Vec<&Machine> = fleet.machines.values().map(|machine| &**machine).filter(is_kept).collect();
        self.deletion(going, &kept, "nothing is pruned yet".into(), findings).await;
    }

    /// Clears a deletion once the VSIs that it keeps as healthy are seen to run. A status can be minutes old, and
    /// someone who has just removed a bad VSI by hand must not lose a good one in its place.
    async fn deletion(&self, going: BTreeSet<Subject>, kept: &[&Machine], task: String, findings: &mut Findings) {
        if going.is_empty() {
            return;
        }
        let error = match self.not_running(kept).await {
            Ok(outdated) if outdated.is_empty() => {
                return findings.cleared.extend(going.into_iter().map(|subject| (subject, Vec::new())));
            }
            Ok(outdated) => {
                let names = first_few(outdated.iter().map(|key| &key.name));
                findings.outdated.extend(outdated);
                CloudError::new(ErrorKind::RetryLater, format!("the VSI of {names} has changed, and is read again"))
            }
            Err(error) => error,
        };
        findings.failed_checks.push(FailedCheck { task, error });
    }

    /// Insists on a loss by a fresh listing. A status can be minutes old, and that of a failed Machine is never renewed.
    async fn confirm(&self, machine: &Machine, loss: Loss, findings: &mut Findings) -> Result<(), CloudError> {
        let Some(((credential, vpc), id)) = place(machine) else {
            return Err(CloudError::new(ErrorKind::NeedsPerson, "its record names no VSI; delete the Machine"));
        };
        let listed = self.cloud(&credential)?.instances(&vpc, Duration::ZERO).await?;
        match loss {
            _ if loss.is_shown_by(listed.iter().find(|vsi| vsi.id == id)) => Ok(()),
            Loss::Gone => {
                let cause =
                    format!("its VSI {id} was gone, and is listed again. Look at it, and delete or hold the Machine");
                Err(CloudError::new(ErrorKind::NeedsPerson, cause))
            }
            _ => {
                findings.outdated.insert(machine.key());
                Err(CloudError::new(ErrorKind::RetryLater, "its VSI has changed, and is read again"))
            }
        }
    }

    /// Those of `machines` that are believed to have a running VSI, and have none.
    async fn not_running(&self, machines: &[&Machine]) -> Result<Vec<MachineKey>, CloudError> {
        let mut by_vpc = BTreeMap::<(Credential, String), HashMap<String, MachineKey>>::new();
        for machine in machines.iter().filter(|machine| is_believed_running(machine)) {
            if let Some((place, id)) = place(machine) {
                by_vpc.entry(place).or_default().insert(id, machine.key());
            }
        }
        let mut found = Vec::new();
        for ((credential, vpc), mut believed) in by_vpc {
            let listed = self.cloud(&credential)?.instances(&vpc, Duration::ZERO).await?;
            listed
                .iter()
                .filter(|vsi| vsi.status == InstanceStatus::Running)
                .for_each(|vsi| drop(believed.remove(&vsi.id)));
            found.extend(believed.into_values());
        }
        found.sort();
        Ok(found)
    }
}

/// The credential and the VPC under which a Machine's VSI is listed, and its id.
fn place(machine: &Machine) -> Option<((Credential, String), String)> {
    let vsi = machine.record().ok()?.vsi?;
    let (namespace, secret, _) = credential(&machine.metadata.namespace, &machine.spec.provider().spec);
    Some((((namespace, secret, vsi.region().into()), vsi.vpc_id().into()), vsi.id))
}
