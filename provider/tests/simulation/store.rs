//! The Machines as they are truly stored, and the cache that lags behind them.

use std::collections::BTreeSet;
use std::sync::Arc;

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::{annotation, label, provider_condition};
use ibmcloud_provider::machine::{Machine, Record};
use serde_json::json;
use tokio::sync::Notify;

use crate::balancers::Place;
use crate::fleet::SUBNET;
use crate::leader::PassLog;
use crate::power::{FALLBACKS, PROFILE};
use crate::reach::Seen;
use crate::world::{Moment, World};

/// What sets a Machine apart from the usual worker.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Worker,
    OtherCohort,
    Tagged,
    ControlPlane,
    ReplacementDisabled,
    InvalidSpec,
}

/// One Machine, from before it is created until after it is gone.
pub struct Life {
    pub kind: Kind,
    /// The stored versions that the cache may still show, each with when it does. `None` is no Machine.
    pub versions: Vec<(Moment, Option<Arc<Machine>>)>,
    /// The record of the last version.
    pub record: Record,
    pub wake: Arc<Notify>,
    /// The pass under way, or else the last one.
    pub pass: PassLog,
    pub passes: usize,
    pub idle_passes: u32,
    /// The last VSI that a DELETE was sent for while the Machine was wanted.
    pub condemned: Option<usize>,
    pub ever_joined: bool,
    /// Each join that was ever stored. A successor's record forgets that of a predecessor.
    pub joins: BTreeSet<Time>,
    /// Its trial was stored by a leader that had already lost the lead.
    pub late_trial: bool,
    /// Its replacement took no slot: it was recovered from the status, or a person asked for it.
    pub outside_slots: bool,
    /// So said the last pass that gave a verdict.
    pub held_for_lasting_cause: bool,
    /// The last pass should have freed its console, and no other has begun.
    pub console_is_unwanted: bool,
    /// The provider has written the record, and may have a status to write that goes with it.
    pub status_is_behind: bool,
    pub backup: Option<Arc<Machine>>,
    /// Its record has been lost or put back, at some time and by the write under way.
    pub had_mishap: bool,
    pub in_mishap: bool,
    /// Each time that both the record and the status were lost or put back: the places that still had an open add.
    pub mishaps: Vec<BTreeSet<Place>>,
    /// What is stored may rest on a request whose answer is not: a pass has written, and none has ended well since.
    pub is_interrupted: bool,
    /// Where the provider cannot know what came of an add.
    pub doubtful_places: BTreeSet<Place>,
}

impl Life {
    pub fn stored(&self) -> Option<&Arc<Machine>> {
        self.versions.last()?.1.as_ref()
    }

    pub fn cached(&self, now: Moment) -> Option<&Arc<Machine>> {
        self.versions.iter().rev().find(|(from, _)| *from <= now)?.1.as_ref()
    }

    pub fn is_wanted(&self) -> bool {
        self.stored().is_some_and(|machine| !machine.is_deleting())
    }
}

pub fn replacement_stage(machine: &Machine) -> Option<&str> {
    Some(&machine.status.provider_status.condition(provider_condition::REPLACEMENT)?.reason)
}

impl World {
    pub fn add_life(&mut self, kind: Kind) {
        self.count(Seen::Life);
        self.count_if(!self.plan.upkeep.is_used(), Seen::LifeWithoutUpkeep);
        self.lives.push(Life {
            kind,
            versions: Vec::new(),
            record: Record::default(),
            wake: Arc::default(),
            pass: PassLog::default(),
            passes: 0,
            idle_passes: 0,
            condemned: None,
            ever_joined: false,
            joins: BTreeSet::new(),
            late_trial: false,
            outside_slots: false,
            held_for_lasting_cause: false,
            console_is_unwanted: false,
            status_is_behind: false,
            backup: None,
            had_mishap: false,
            in_mishap: false,
            mishaps: Vec::new(),
            is_interrupted: false,
            doubtful_places: BTreeSet::new(),
        });
    }

    pub fn create_machine(&mut self, m: usize) {
        let kind = self.lives[m].kind;
        let mut spec = json!({
            "region": "us-south", "zone": "us-south-1", "vpc": "ours", "resourceGroup": "group",
            "image": "rhcos", "profile": PROFILE, "primaryNetworkInterface": {"subnet": SUBNET},
            "userDataSecret": {"name": "user-data"}, "credentialsSecret": {"name": "credentials"},
        });
        self.ask_for_upkeep(&mut spec);
        match kind {
            Kind::OtherCohort if spec.get("fallbackProfiles").is_none() => {
                (spec["image"], spec["profile"]) = (json!("other"), json!(FALLBACKS[0]));
            }
            Kind::OtherCohort => spec["image"] = json!("other"),
            Kind::Tagged => spec["tags"] = json!([{"name": "team", "value": "sre"}]),
            Kind::InvalidSpec => spec["profile"] = json!(""),
            Kind::Worker | Kind::ControlPlane | Kind::ReplacementDisabled => {}
        }
        let mut machine = Machine::new("machines", &format!("m{m}"), "cluster", spec);
        (machine.metadata.uid, machine.metadata.creation_timestamp) = (Some("first".into()), Some(self.stamp()));
        if kind == Kind::ControlPlane {
            machine.metadata.labels.insert(label::ROLE.into(), "master".into());
        }
        if kind == Kind::ReplacementDisabled {
            machine.metadata.annotations.insert(format!("{}replacement", annotation::PREFIX), "disabled".into());
        }
        self.put(m, &format!("created as {kind:?}"), machine);
    }

    /// When a change that is made now reaches the cache, which then wakes the Machine.
    pub fn reaches_cache(&mut self, m: usize) -> Moment {
        let lag = if self.rng.u8(..3) == 0 { self.up_to(self.plan.trouble.cache_lag) } else { Moment::ZERO };
        match lag.is_zero() {
            true => self.lives[m].wake.notify_one(),
            false => self.after(lag, move |w| w.lives[m].wake.notify_one()),
        }
        self.now() + lag
    }

    /// Brings every cache up to date, as a new listing does.
    pub fn fill_caches(&mut self) {
        let now = self.now();
        for life in &mut self.lives {
            life.versions.iter_mut().for_each(|(from, _)| *from = now.min(*from));
            life.wake.notify_one();
        }
        for sign in &mut self.signs {
            sign.cached_from = sign.cached_from.min(now);
            sign.cached_until = sign.cached_until.map(|until| until.min(now));
        }
    }

    /// A write by someone other than the provider.
    pub fn edit(&mut self, m: usize, who: &str, change: impl FnOnce(&mut Machine)) {
        if let Some(mut machine) = self.lives[m].stored().map(|machine| Machine::clone(machine)) {
            change(&mut machine);
            self.put(m, who, machine);
        }
    }

    /// The provider's write of either half, which succeeds only on the version that it read.
    pub fn write(&mut self, m: usize, after: Machine, status_only: bool) -> Result<Machine, HostError> {
        let stored = self.lives[m].stored().cloned();
        let Some(stored) = stored.filter(|stored| stored.metadata.resource_version == after.metadata.resource_version)
        else {
            self.count(Seen::WriteConflict);
            self.note(m, format_args!("a write conflicts"));
            return Err(HostError::Conflict);
        };
        let (mut machine, status) =
            if status_only { (Machine::clone(&stored), after.status) } else { (after, stored.status.clone()) };
        machine.status = status;
        self.require(machine != *stored, m, "7 quiet: a write changed nothing");
        (self.lives[m].status_is_behind, self.lives[m].is_interrupted) = (!status_only, true);
        self.back_up_by_chance(m, &machine);
        Ok(self.put(m, if status_only { "status" } else { "spec" }, machine))
    }

    fn put(&mut self, m: usize, who: &str, mut machine: Machine) -> Machine {
        let before = self.lives[m].stored().cloned();
        let version = before.as_ref().and_then(|before| before.metadata.resource_version.as_ref()?.parse().ok());
        machine.metadata.resource_version = Some((version.unwrap_or(0_u64) + 1).to_string());
        let gone = machine.is_deleting() && machine.metadata.finalizers.is_empty();
        if self.trace.is_some() {
            self.note(m, format_args!("stored ({who}): {}", if gone { "removed".into() } else { describe(&machine) }));
        }
        let (now, cached_from) = (self.now(), self.reaches_cache(m));
        self.last_stored = now;
        let life = &mut self.lives[m];
        let shown = life.versions.iter().rposition(|(from, _)| *from <= now);
        life.versions.drain(..shown.unwrap_or_default());
        life.versions.push((cached_from, (!gone).then(|| Arc::new(machine.clone()))));
        let earlier = std::mem::replace(&mut life.record, machine.record().expect("the record can be read"));
        if let Some(before) = before.filter(|_| !life.in_mishap) {
            self.machine_stored(m, &before, &earlier, &machine);
        }
        self.link_soon(m);
        machine
    }
}

fn describe(machine: &Machine) -> String {
    let mut record: serde_json::Value =
        machine.metadata.annotations.get(annotation::RECORD).and_then(|text| text.parse().ok()).unwrap_or(json!({}));
    for dull in [
        "/version",
        "/machine",
        "/uid",
        "/fromBirth",
        "/console/summary",
        "/console/diagnosis/lines",
        "/replacement/finding",
    ]
    .into_iter()
    .map(String::from)
    .chain(
        ["builtFrom", "region", "vpcId", "credentials", "createdAt"]
            .into_iter()
            .flat_map(|key| [format!("/vsi/{key}"), format!("/creating/{key}")]),
    ) {
        let (parent, key) = dull.rsplit_once('/').unwrap();
        record.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(key));
    }
    for member in record.get_mut("members").and_then(|it| it.as_array_mut()).into_iter().flatten() {
        let dull = ["region", "vpcId", "credentials", "loadBalancerId", "poolId", "vsi"];
        member.as_object_mut().unwrap().retain(|key, _| !dull.contains(&key.as_str()));
    }
    let (status, provider) = (&machine.status, &machine.status.provider_status);
    let words = [
        status.phase.map(|phase| phase.to_string()),
        machine.verdict().map(|verdict| verdict.to_string()),
        replacement_stage(machine).map(Into::into),
        provider.instance_id.clone(),
        provider.instance_state.clone(),
        machine.spec.provider_id.as_ref().map(|_| "providerID".into()),
        status.node_ref.as_ref().map(|_| "nodeRef".into()),
        machine.unhealthy().map(|cause| cause.to_string()),
        Some(record.to_string().replace('"', "").replace("2027-01-15T", "")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
