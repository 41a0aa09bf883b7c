//! The manifests of a demo.
//!
//! The loop never reads the user's files. It gets a copy of their Machines and MachineSets, their user data, and the
//! mock's endpoints and key, so nothing in them can lead to a real cloud.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::{Machine, MachineKey, MachineSpec, Metadata, Settings};
use mock_ibmcloud::MockCloud;
use secrecy::ExposeSecret as _;
use serde_json::{Value, json};

use super::incident::{BAD_IMAGE, DOMAIN, Incident};
use super::rollout::Target;
use super::{ca, mock_setup};
use crate::manifests::{Manifests, Sources};

const BUILT_IN: &str = include_str!("../../examples/fleet.yaml");
const NODE_DOMAIN: &str = "ibmcloud-provider/node-domain";
const PROBE_PORTS: &str = "ibmcloud-provider/probe-ports";
/// The loop listens to 512 consoles at most.
const MOST_MACHINES: u64 = 500;
const LONGEST_DEADLINE: Duration = Duration::from_hours(24 * 7);

pub(super) struct Inputs {
    /// What the loop reads.
    pub sources: Sources,
    /// The same, as it is once every input has arrived.
    pub manifests: Manifests,
    pub built_in: bool,
    /// The Secrets that the mock stands in for.
    pub stand_ins: BTreeSet<String>,
    /// The shortest and the longest boot deadline.
    pub deadlines: (Duration, Duration),
    /// What `bad-image` rolls.
    pub target: Option<Target>,
    /// The part of `sources` that an event can edit. It never holds a Secret of the user's.
    file: PathBuf,
    /// The user-data Secrets that are held back until their event.
    late: Vec<Value>,
}

impl Inputs {
    /// Also stocks `cloud` with all that the manifests name. Whatever ports they name, only `probe_port` is probed.
    pub(super) fn new(
        incident: Incident,
        own: Option<Manifests>,
        cloud: &MockCloud,
        probe_port: Option<u16>,
        dir: &Path,
    ) -> anyhow::Result<Self> {
        let built_in = own.is_none();
        let mut given = own.map_or_else(|| Sources::from_text("examples/fleet.yaml", BUILT_IN).load(), Ok)?;
        ensure!(!given.declared.is_empty(), "the manifests hold no Machine or MachineSet");
        if built_in {
            given.sets.iter_mut().for_each(|set| set.spec.replicas = Some(incident.workers()));
        }
        make_new(&mut given, incident, probe_port);
        let size = size(&given);
        ensure!(size <= MOST_MACHINES, "the manifests ask for {size} Machines, and a demo takes {MOST_MACHINES}");
        let deadlines = deadlines(&given);
        ensure!(deadlines.1 <= LONGEST_DEADLINE, "a demo cannot wait for a boot-deadline of more than a week");

        let (mut secrets, mut stand_ins) =
            (mock_setup::stand_in_secrets(cloud.info(), &given, |_, _| true), BTreeSet::new());
        let edits_user_data = matches!(incident, Incident::DayTwoInputs | Incident::WrongCa);
        for secret in &mut secrets {
            let [namespace, name] =
                ["namespace", "name"].map(|key| secret["metadata"][key].as_str().unwrap_or_default());
            match given.secret(namespace, name, USER_DATA) {
                Ok(own) if !edits_user_data && has_user_data(secret) => {
                    secret["stringData"][USER_DATA] = own.expose_secret().into();
                }
                _ => _ = stand_ins.insert(name.to_owned()),
            }
        }
        let (edited, mut fixed): (Vec<_>, Vec<_>) =
            secrets.into_iter().partition(|secret| edits_user_data && has_user_data(secret));
        let (early, late) = match incident {
            Incident::WrongCa => (trusting(&edited, ca::WRONG), trusting(&edited, ca::RIGHT)),
            _ => (Vec::new(), edited),
        };
        fixed.push(mock_setup::infrastructure(cloud.info()));

        let file = dir.join("fleet.json");
        let sources = Sources::new(std::slice::from_ref(&file), None).with_text("<demo>", &list(fixed));
        let mut inputs = Self { sources, manifests: given, built_in, stand_ins, deadlines, target: None, file, late };
        inputs.add_user_data()?;
        inputs.manifests = inputs.sources.load()?;
        inputs.write(&inputs.manifests, &early)?;
        mock_setup::stock(cloud, &inputs.manifests)?;
        if incident == Incident::BadImage {
            inputs.target = Some(Target::choose(&inputs.manifests, size, cloud)?);
        }
        Ok(inputs)
    }

    /// How far the clock jumps at a time: further for a large fleet or a long deadline, which would take too long.
    pub(super) fn step(&self) -> Duration {
        Duration::from_secs(10 * size(&self.manifests).div_ceil(10).clamp(1, 6)).max(self.deadlines.1 / 90)
    }

    /// Adds the Secrets that were held back, in place of any that they mend.
    pub(super) fn add_user_data(&self) -> anyhow::Result<()> {
        self.write(&self.manifests, &self.late)
    }

    /// Annotates every Machine and MachineSet with the misnamed guest's domain.
    pub(super) fn set_node_domain(&self) -> anyhow::Result<()> {
        let mut edited = self.manifests.clone();
        let sets = edited.sets.iter_mut().map(|set| &mut set.metadata);
        for metadata in sets.chain(edited.machines.iter_mut().map(|machine| &mut machine.metadata)) {
            metadata.annotations.insert(NODE_DOMAIN.into(), DOMAIN.into());
        }
        self.write(&edited, &[])
    }

    /// Gives the template of the set `key` the bad image.
    pub(super) fn edit_image(&self, key: &MachineKey) -> anyhow::Result<()> {
        let mut edited = self.manifests.clone();
        let set = edited.sets.iter_mut().find(|set| set.metadata.key() == *key);
        let spec = set.and_then(|set| set.spec.template.spec.provider_spec.value.as_object_mut());
        spec.context("the set has no providerSpec")?.insert("image".into(), BAD_IMAGE.into());
        self.write(&edited, &[])
    }

    pub(super) fn restore_image(&self) -> anyhow::Result<()> {
        self.write(&self.manifests, &[])
    }

    fn write(&self, manifests: &Manifests, secrets: &[Value]) -> anyhow::Result<()> {
        let (sets, machines) = (manifests.sets.iter(), manifests.machines.iter());
        let objects = sets.map(|set| json!(set)).chain(machines.map(|machine| json!(machine)));
        let text = list(objects.chain(secrets.iter().cloned()).collect());
        fs::write(&self.file, text).with_context(|| format!("cannot write {}", self.file.display()))
    }
}

fn has_user_data(secret: &Value) -> bool {
    secret["stringData"].get(USER_DATA).is_some()
}

fn trusting(secrets: &[Value], ca: &str) -> Vec<Value> {
    let mut secrets = secrets.to_vec();
    secrets.iter_mut().for_each(|secret| secret["stringData"][USER_DATA] = ca::user_data(ca).into());
    secrets
}

fn list(items: Vec<Value>) -> String {
    format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

/// Takes away what ties an object to a cluster or a real VSI, and the hooks that nobody would remove here.
fn make_new(manifests: &mut Manifests, incident: Incident, probe_port: Option<u16>) {
    let renew = |metadata: &mut Metadata| {
        (metadata.uid, metadata.resource_version) = (None, None);
        (metadata.creation_timestamp, metadata.deletion_timestamp) = (None, None);
        metadata.finalizers.clear();
        metadata.annotations.remove(annotation::RECORD);
        // One that cannot be read names no port, and stays because it rules out a replacement.
        if metadata.annotations.get(PROBE_PORTS).is_some_and(|ports| are_readable(ports)) {
            metadata.annotations.insert(PROBE_PORTS.into(), probe_port.map_or("none".into(), |port| port.to_string()));
        }
        if incident == Incident::NameMismatch {
            metadata.annotations.remove(NODE_DOMAIN);
        }
    };
    let unbind = |spec: &mut MachineSpec| (spec.provider_id, spec.lifecycle_hooks) = Default::default();
    for set in &mut manifests.sets {
        renew(&mut set.metadata);
        renew(&mut set.spec.template.metadata);
        unbind(&mut set.spec.template.spec);
    }
    for machine in &mut manifests.machines {
        renew(&mut machine.metadata);
        unbind(&mut machine.spec);
        machine.status = Default::default();
    }
}

fn are_readable(ports: &str) -> bool {
    Settings::default().overridden_by(&[&[(PROBE_PORTS.into(), ports.into())].into()]).1.is_empty()
}

fn size(manifests: &Manifests) -> u64 {
    let replicas = manifests.sets.iter().map(|set| u64::from(set.replicas()));
    let single = manifests.machines.iter().filter(|machine| set_annotations(manifests, machine).is_none());
    replicas.sum::<u64>() + single.count() as u64
}

fn set_annotations<'a>(manifests: &'a Manifests, machine: &Machine) -> Option<&'a BTreeMap<String, String>> {
    let key = crate::standalone::set_of(machine)?;
    manifests.sets.iter().find(|set| set.metadata.key() == key).map(|set| &set.metadata.annotations)
}

/// A Machine's settings, and whether all of them could be read.
pub(super) fn settings(manifests: &Manifests, machine: &Machine) -> (Settings, bool) {
    let layers: Vec<_> =
        set_annotations(manifests, machine).into_iter().chain([&machine.metadata.annotations]).collect();
    let (settings, problems) = Settings::default().overridden_by(&layers);
    (settings, problems.is_empty())
}

fn deadlines(manifests: &Manifests) -> (Duration, Duration) {
    let of_sets = manifests.sets.iter().map(|set| {
        Settings::default().overridden_by(&[&set.metadata.annotations, &set.spec.template.metadata.annotations]).0
    });
    let all = of_sets.chain(manifests.machines.iter().map(|machine| settings(manifests, machine).0));
    let all: BTreeSet<Duration> = all.map(|settings| settings.boot_deadline).collect();
    (all.first().copied().unwrap_or_default(), all.last().copied().unwrap_or_default())
}
