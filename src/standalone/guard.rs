//! Asks the cloud whether adding Machines would double a fleet, and whether the key is still the fleet's account's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::cloud::{Access, Cloud, CloudError, Connector, ErrorKind, Instance, InstanceStatus};
use ibmcloud_provider::machine::{MachineKey, ProviderId, ProviderSpec};
use secrecy::SecretString;

use super::replicas::generated_for;
use super::{Action, Change, Fleet, Subject, set_of};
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
    /// What may be added, each with the names of the VSIs that it takes over.
    pub cleared: BTreeMap<Subject, Vec<String>>,
    /// Why a person has to decide.
    pub objections: Vec<String>,
    /// What could not be found out.
    pub troubles: Vec<Trouble>,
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

/// What is about to be added in one VPC, each with the number of Machines that it has room for.
struct Additions {
    spec: ProviderSpec,
    room: BTreeMap<Subject, usize>,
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
        let mut accounts = BTreeMap::<Credential, BTreeMap<&str, &str>>::new();
        for machine in fleet.machines.values() {
            let known = accounts.entry(credential(&machine.metadata.namespace, &machine.spec.provider().spec));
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

    /// Looks for VSIs that are named for what `changes` add, and that `fleet` does not know. No answer clears nothing.
    pub async fn strangers(&self, fleet: &Fleet, changes: &[Change], adopt: bool) -> Findings {
        let names = Names::new(self.manifests, fleet);
        let mut findings = Findings::default();
        for ((credential, ..), Additions { spec, room }) in self.by_vpc(changes) {
            let listing = async {
                let cloud = self.cloud(&credential)?;
                cloud.instances(&cloud.find_vpc(&spec).await?, Duration::ZERO).await
            };
            match listing.await {
                Ok(instances) => findings.judge(&spec.vpc, room, &names.unknown(&instances), adopt),
                Err(error) => {
                    let task = format!("cannot look for existing VSIs of {}, so nothing is added", some(room.keys()));
                    findings.troubles.push(Trouble { task, error });
                }
            }
        }
        findings
    }

    fn by_vpc(&self, changes: &[Change]) -> BTreeMap<(Credential, String, String), Additions> {
        let sets: HashMap<_, _> = self.manifests.sets.iter().map(|set| (set.metadata.key(), set)).collect();
        let mut places = BTreeMap::new();
        for Change { subject, action, .. } in changes {
            let (spec, count) = match (action, sets.get(&subject.key)) {
                (Action::AddMachine(machine), _) => (&machine.spec, 1),
                (Action::AddSet(set), _) => (&set.spec.template.spec, 0),
                (Action::Grow(count), Some(set)) => (&set.spec.template.spec, *count),
                _ => continue,
            };
            let spec = spec.provider().spec;
            let place = (credential(&subject.key.namespace, &spec), spec.vpc.clone(), spec.network_group().to_owned());
            let additions = places.entry(place).or_insert_with(|| Additions { spec, room: BTreeMap::new() });
            *additions.room.entry(subject.clone()).or_default() += count;
        }
        places
    }
}

impl Findings {
    fn judge(&mut self, vpc: &str, room: BTreeMap<Subject, usize>, unknown: &ByOwner, adopt: bool) {
        let mut refused = Vec::new();
        for (subject, room) in room {
            let found = unknown.get(&(subject.kind, &subject.key.name)).cloned().unwrap_or_default();
            if !adopt && !found.is_empty() {
                refused.extend(found);
            } else if found.len() > room {
                // Taking them all over would at once delete some.
                self.objections.push(format!(
                    "{subject} has room for {room} of the {} VSIs that are named for it ({}). \
                     Raise its replicas by {} to adopt them all, and scale it down afterwards.",
                    found.len(),
                    some(&found),
                    found.len() - room
                ));
            } else {
                self.cleared.insert(subject, found);
            }
        }
        if !refused.is_empty() {
            self.objections.push(format!(
                "VPC {vpc} has VSIs that are named for these manifests and that this state does not know: {}. \
                 Either the state was lost, or another vsictl or a cluster manages them. \
                 Name the right directory with --state or, if nothing else manages them, take them over with --adopt.",
                some(&refused)
            ));
        }
    }
}

/// The names of VSIs, by the kind and name of what they are named for.
type ByOwner<'a> = BTreeMap<(Kind, &'a str), Vec<String>>;

/// Tells whose a VSI is.
struct Names<'a> {
    /// A Machine is stored before its create is sent, and until its VSI is gone, so its name covers both.
    stored: HashSet<&'a str>,
    /// These cover a VSI that has been renamed.
    ids: HashSet<&'a str>,
    /// The manifests' Machines, each with its set if that is in the manifests too.
    written: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Names<'a> {
    fn new(manifests: &'a Manifests, fleet: &'a Fleet) -> Self {
        let sets: BTreeSet<MachineKey> = manifests.sets.iter().map(|set| set.metadata.key()).collect();
        let written = manifests.machines.iter().map(|machine| {
            (machine.name(), set_of(machine).filter(|set| sets.contains(set)).and_then(|_| machine.set_name()))
        });
        let ids = fleet.machines.values().filter_map(|machine| machine.status.provider_status.instance_id.as_deref());
        let stored = fleet.machines.keys().map(|key| key.name.as_str());
        Self { stored: stored.collect(), ids: ids.collect(), written: written.collect() }
    }

    fn unknown(&self, instances: &'a [Instance]) -> ByOwner<'a> {
        let mut found = ByOwner::new();
        for Instance { id, name, status, .. } in instances {
            if *status == InstanceStatus::Deleting || self.stored.contains(&**name) || self.ids.contains(&**id) {
                continue;
            }
            let owner = match self.written.get(&**name) {
                Some(None) => Some((Kind::Machine, name.as_str())),
                Some(Some(set)) => Some((Kind::MachineSet, *set)),
                None => generated_for(name).map(|set| (Kind::MachineSet, set)),
            };
            if let Some(owner) = owner {
                found.entry(owner).or_default().push(name.clone());
            }
        }
        found
    }
}

/// The first few of `items`, and how many more there are.
fn some(items: impl IntoIterator<Item: ToString, IntoIter: ExactSizeIterator>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if items.len() == 0 { first } else { format!("{first} and {} more", items.len()) }
}
