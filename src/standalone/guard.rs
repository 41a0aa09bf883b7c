//! Asks the cloud whether a plan is safe: that it doubles no fleet, and rests on no outdated status.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::cloud::{Access, Cloud, CloudError, Connector, ErrorKind, InstanceStatus};
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSet, ProviderId, ProviderSpec};
use secrecy::SecretString;

use super::replicas::is_believed_running;
use super::room::{Present, Room};
use super::strangers::{ByOwner, Names};
use super::{Action, Change, Fleet, Subject, credentials, import};
use crate::manifests::{Kind, Manifests};

/// Read access to the cloud under the manifests' credentials.
#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub connector: &'a dyn Connector,
    pub manifests: &'a Manifests,
    /// The key for Machines whose credentials Secret is not among the manifests.
    pub api_key: Option<&'a SecretString>,
}

/// What the cloud said.
#[derive(Debug, Default)]
pub struct Findings {
    /// What may be added, each with the names of the VSIs that it takes over, and what may be deleted.
    pub cleared: BTreeMap<Subject, Vec<String>>,
    /// The Machines without a VSI that give way to those that are taken over. They are forgotten and not deleted, so
    /// that a listing which missed a VSI cannot cost it.
    pub displaced: Vec<MachineKey>,
    /// Why a person has to decide.
    pub objections: Vec<String>,
    /// What could not be found out.
    pub troubles: Vec<Trouble>,
    /// The Machines whose status shows a VSI as running, and the cloud does not.
    pub outdated: BTreeSet<MachineKey>,
}

/// Whose namesakes are looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Additions,
    /// Also those of the sets that do not grow, as a state from an old backup may lack some of their VSIs. It is for
    /// the start, when no pass can be creating a VSI, and so only here do Machines without one give way.
    AllSets,
}

/// A question that the cloud did not answer.
#[derive(Debug, Clone)]
pub struct Trouble {
    /// What cannot be done without the answer.
    pub task: String,
    pub error: CloudError,
}

/// A namespace, a credentials Secret and a region.
type Credential = (String, Option<String>, String);

fn credential(namespace: &str, spec: &ProviderSpec) -> Credential {
    (namespace.into(), spec.credentials_secret.clone(), spec.region.clone())
}

/// Whose namesakes are looked for in one VPC.
struct Search {
    spec: ProviderSpec,
    subjects: BTreeSet<Subject>,
}

impl Guard<'_> {
    fn cloud(&self, (namespace, secret, region): &Credential) -> Result<Arc<dyn Cloud>, CloudError> {
        let key = self.manifests.api_key(namespace, secret.as_deref(), self.api_key);
        let key = key.map_err(|error| CloudError::new(ErrorKind::Denied, error.to_string()))?;
        let mut access = Access::new(key.value, region, self.manifests.endpoints.clone());
        access.namespace.clone_from(namespace);
        self.connector.connect(&access)
    }

    /// Checks that each key works, and belongs to the account that the fleet's VSIs are in.
    pub async fn accounts(&self, fleet: &Fleet) -> Findings {
        let renamed = credentials::renamed(self.manifests, fleet);
        let mut accounts = BTreeMap::<Credential, BTreeMap<&str, &str>>::new();
        for (key, machine) in &fleet.machines {
            let (namespace, stored, region) = credential(&key.namespace, &machine.spec.provider().spec);
            let known = accounts.entry((namespace, renamed.get(key).cloned().or(stored), region));
            let id = machine.spec.provider_id.as_deref().and_then(ProviderId::parse);
            known.or_default().extend(id.map(|id| (id.account, machine.name())));
        }
        let mut findings = Findings::default();
        for (credential, known) in accounts {
            match async { self.cloud(&credential)?.account().await }.await {
                Ok(account) => {
                    findings.objections.extend(known.iter().find(|(old, _)| **old != account).map(|(old, machine)| {
                        format!(
                            "the API key is of account {account}, and the VSI of machine/{machine} is in account \
                             {old}. Restore the key, or give the other account a --state of its own."
                        )
                    }))
                }
                Err(error) => findings.troubles.push(Trouble { task: "cannot check the API key".into(), error }),
            }
        }
        findings
    }

    /// Adds its word on `changes` to `findings`. No answer clears nothing, and one objection holds everything back.
    pub async fn clear(&self, fleet: &Fleet, changes: &[Change], adopt: bool, scope: Scope, findings: &mut Findings) {
        if findings.objections.is_empty() {
            self.strangers(fleet, changes, adopt, scope, findings).await;
            self.scale_downs(fleet, changes, findings).await;
            self.prunes(fleet, changes, findings).await;
        }
        if !findings.objections.is_empty() {
            findings.cleared.clear();
            findings.displaced.clear();
        }
    }

    /// Looks for VSIs that are named for what `changes` add, and that `fleet` does not know.
    async fn strangers(&self, fleet: &Fleet, changes: &[Change], adopt: bool, scope: Scope, findings: &mut Findings) {
        let names = Names::new(self.manifests, fleet, changes);
        let added: BTreeSet<&Subject> =
            changes.iter().filter(|change| change.action.adds()).map(|change| &change.subject).collect();
        let merged = |set: &MachineSet| import::merged_set(set, fleet.sets.get(&set.metadata.key()).map(|it| &**it));
        let sets: HashMap<_, _> = self.manifests.sets.iter().map(|set| (set.metadata.key(), set)).collect();
        let members = fleet.members();
        for ((credential, ..), Search { spec, subjects }) in self.by_vpc(fleet, changes, scope) {
            let listing = async {
                let cloud = self.cloud(&credential)?;
                let vpc_id = cloud.find_vpc(&spec).await?;
                cloud.instances(&vpc_id, Duration::ZERO).await.map(|instances| (vpc_id, instances))
            };
            let waiting: Vec<_> = subjects.iter().filter(|subject| added.contains(subject)).cloned().collect();
            match listing.await {
                Ok((vpc_id, instances)) => {
                    let present = (scope == Scope::AllSets).then(|| Present::new(&vpc_id, &instances));
                    let room = |Subject { kind, key }: &Subject| match (kind, sets.get(key)) {
                        (Kind::MachineSet, Some(set)) => {
                            Room::in_set(&merged(set), members.get(key).map_or(&[], Vec::as_slice), present.as_ref())
                        }
                        _ => Room::NEW_MACHINE,
                    };
                    findings.judge(&spec.vpc, subjects, room, &names.unknown(&instances), adopt);
                }
                Err(_) if waiting.is_empty() => {}
                Err(error) => {
                    let task = format!("cannot look for existing VSIs of {}, so nothing is added", some(waiting));
                    findings.troubles.push(Trouble { task, error });
                }
            }
        }
    }

    fn by_vpc(
        &self,
        fleet: &Fleet,
        changes: &[Change],
        scope: Scope,
    ) -> BTreeMap<(Credential, String, String), Search> {
        let sets: HashMap<_, _> =
            self.manifests.sets.iter().map(|set| (set.metadata.key(), &set.spec.template.spec)).collect();
        let additions = changes.iter().filter_map(|Change { subject, action, .. }| match action {
            Action::AddMachine(machine) | Action::MoveMachine(machine) => Some((subject.clone(), &machine.spec)),
            Action::AddSet(_) | Action::Grow(_) => Some((subject.clone(), *sets.get(&subject.key)?)),
            _ => None,
        });
        let stored = fleet.sets.keys().filter(|_| scope == Scope::AllSets);
        let stored = stored.filter_map(|key| Some((Subject::set(key.clone()), *sets.get(key)?)));
        let mut places = BTreeMap::new();
        for (subject, spec) in additions.chain(stored) {
            let spec = spec.provider().spec;
            let place = (credential(&subject.key.namespace, &spec), spec.vpc.clone(), spec.network_group().to_owned());
            places.entry(place).or_insert_with(|| Search { spec, subjects: BTreeSet::new() }).subjects.insert(subject);
        }
        places
    }

    async fn scale_downs(&self, fleet: &Fleet, changes: &[Change], findings: &mut Findings) {
        let retires = changes.iter().filter(|change| matches!(change.action, Action::Retire));
        let retired: HashSet<&MachineKey> = retires.map(|change| &change.subject.key).collect();
        for (set, members) in fleet.members() {
            let (going, kept): (Vec<_>, Vec<_>) = members.into_iter().partition(|it| retired.contains(&it.key()));
            let going = going.iter().map(|machine| Subject::machine(machine.key())).collect();
            self.deletion(going, &kept, format!("{} is not scaled down yet", Subject::set(set)), findings).await;
        }
    }

    async fn prunes(&self, fleet: &Fleet, changes: &[Change], findings: &mut Findings) {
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
                let names = some(outdated.iter().map(|key| &key.name));
                findings.outdated.extend(outdated);
                CloudError::new(ErrorKind::RetryLater, format!("the VSI of {names} has changed, and is read again"))
            }
            Err(error) => error,
        };
        findings.troubles.push(Trouble { task, error });
    }

    /// Those of `machines` that are believed to have a running VSI, and have none.
    async fn not_running(&self, machines: &[&Machine]) -> Result<Vec<MachineKey>, CloudError> {
        let mut by_vpc = BTreeMap::<(Credential, String), HashMap<String, MachineKey>>::new();
        for machine in machines.iter().filter(|machine| is_believed_running(machine)) {
            let Some(vsi) = machine.record().ok().and_then(|record| record.vsi) else { continue };
            let (namespace, secret, _) = credential(&machine.metadata.namespace, &machine.spec.provider().spec);
            let place = ((namespace, secret, vsi.region().into()), vsi.vpc_id().into());
            by_vpc.entry(place).or_default().insert(vsi.id, machine.key());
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

impl Findings {
    fn judge(
        &mut self,
        vpc: &str,
        subjects: BTreeSet<Subject>,
        room: impl Fn(&Subject) -> Room,
        unknown: &ByOwner,
        adopt: bool,
    ) {
        let mut refused = Vec::new();
        for subject in subjects {
            let found = unknown.get(&(subject.kind, &subject.key.name)).cloned().unwrap_or_default();
            match room(&subject).make(found.len()) {
                _ if !adopt && !found.is_empty() => refused.extend(found),
                // Taking them all over would at once delete some.
                Err(lacking) => self.objections.push(format!(
                    "{subject} has room for {} of the {} VSIs that are named for it ({}). \
                     Raise its replicas by {lacking} to adopt them all, and scale it down afterwards.",
                    found.len().saturating_sub(lacking),
                    found.len(),
                    some(&found),
                )),
                Ok(displaced) => {
                    self.displaced.extend(displaced);
                    self.cleared.insert(subject, found);
                }
            }
        }
        if !refused.is_empty() {
            self.objections.push(format!(
                "VPC {vpc} has VSIs that are named for these manifests and that this state does not know: {}. \
                 Either the state was lost or is an old copy, or another vsictl or a cluster manages them. \
                 Name the right directory with --state or, if nothing else manages them, take them over with --adopt.",
                some(&refused)
            ));
        }
    }
}

/// The first few of `items`, and how many more there are.
pub(super) fn some(items: impl IntoIterator<Item: ToString, IntoIter: ExactSizeIterator>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if items.len() == 0 { first } else { format!("{first} and {} more", items.len()) }
}
