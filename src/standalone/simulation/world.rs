//! One set: its files, its stored fleet, the truth beside them, and the loop's round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{MachineKey, Settings};
use secrecy::SecretString;
use serde_json::{from_value, json};

use super::lives::{DEADLINE, Life, Moment, Pool, Stage, time};
use super::{Reach, Seen};
use crate::manifests::{Manifests, Sources};
use crate::standalone::rollout::{Amount, HaltCause, Request, Rollout};
use crate::standalone::{Action, Change, Fleet, ProjectedFleet, Subject, Terms, permitted, plan};

/// How many images there are, and how many versions of the user data.
pub(super) const VERSIONS: usize = 3;

/// Manifests with each version of the user data, and no set.
static SECRETS: LazyLock<[Manifests; VERSIONS]> = LazyLock::new(|| {
    std::array::from_fn(|data| {
        let (metadata, data) = (json!({ "namespace": "ns", "name": "data" }), json!({ "userData": user_data(data) }));
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data });
        Sources::from_text("secret", &secret.to_string()).load().unwrap()
    })
});
static FINGERPRINTS: LazyLock<[String; VERSIONS]> = LazyLock::new(|| {
    std::array::from_fn(|data| UserData::fingerprint(&user_data(data).into(), &SecretString::default()))
});

fn user_data(version: usize) -> String {
    format!("#cloud-config\n# {version}\n")
}

pub(super) fn key(name: &str) -> MachineKey {
    MachineKey { namespace: "ns".into(), name: name.into() }
}

/// What the manifests in force say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Files {
    pub replicas: usize,
    pub image: usize,
    pub data: usize,
    pub has_pool: bool,
    /// `recovery` is `replace`.
    pub replaces: bool,
    pub is_control_plane: bool,
    pub lacks_set: bool,
}

impl Files {
    fn manifests(self) -> Manifests {
        let pools = self.has_pool.then(|| json!([{ "loadBalancer": "front", "pool": { "name": "blue" }, "port": 80 }]));
        let spec = json!({
            "image": self.image.to_string(), "userDataSecret": { "name": "data" }, "loadBalancerPoolMembers": pools,
        });
        let labels =
            json!({ label::CLUSTER: "test", label::ROLE: if self.is_control_plane { "master" } else { "worker" } });
        let template = json!({ "metadata": { "labels": labels }, "spec": { "providerSpec": { "value": spec } } });
        let settings = json!({ "ibmcloud-provider/recovery": if self.replaces { "replace" } else { "restart" } });
        let set = json!({
            "metadata": { "namespace": "ns", "name": "web", "annotations": settings },
            "spec": { "replicas": self.replicas, "template": template },
        });
        let mut manifests = SECRETS[self.data].clone();
        manifests.sets.extend((!self.lacks_set).then(|| from_value(set).unwrap()));
        manifests
    }

    pub(super) fn outdates(self, life: &Life) -> bool {
        life.image != self.image || life.vsi.is_some_and(|(_, data)| data != self.data)
    }
}

/// The flags of `vsictl rollout`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Flags {
    pub surge: Option<Amount>,
    pub unavailable: Option<Amount>,
    pub all: bool,
}

/// A rollout as its user understands it, worked out without the stored one.
#[derive(Debug, Clone)]
pub(super) struct TrueRun {
    pub surge: Amount,
    pub unavailable: Amount,
    pub all: bool,
    /// As they were when it began.
    pub files: Files,
    /// The Machines that the set had by then, and those of them that are to go.
    pub earlier: BTreeSet<String>,
    pub old: BTreeSet<String>,
    pub was_scaled_down: bool,
    /// `Cancelled` or `Abandoned`, once it is ending.
    pub ends_as: Option<Seen>,
}

pub(super) type Lives = BTreeMap<String, Life>;

#[derive(Default)]
pub(super) struct World {
    pub now: Moment,
    pub files: Files,
    manifests: Manifests,
    pub fleet: Fleet,
    pub lives: Lives,
    /// The lives as the fleet shows them.
    shown: Lives,
    /// How many Machines there have been.
    pub added: usize,
    pub asked: Option<Flags>,
    pub run: Option<TrueRun>,
    /// How many Machines the user's scale-downs may still take.
    pub scaled_away: usize,
    pub reach: Reach,
    pub broken: Option<&'static str>,
    pub trace: Vec<String>,
}

/// What one round of the loop did.
#[derive(Default)]
pub(super) struct Round {
    pub may_roll: bool,
    /// The guard cleared all that was planned.
    pub is_whole: bool,
    pub made: Vec<Change>,
    pub warnings: Vec<String>,
}

impl World {
    /// A set whose Machines are all in service. They are `m0` and so on, the oldest first.
    pub(super) fn settled(files: Files) -> Self {
        let mut world = Self::default();
        world.edit(files);
        world.round(true, |_| true);
        for (index, (name, life)) in world.lives.iter_mut().enumerate() {
            life.born = index as Moment - 100;
            life.enter(Stage::Running, life.born);
            (life.vsi, life.pool) = (Some((life.born, 0)), life.pool.and(Some(Pool::In)));
            let machine = Arc::make_mut(world.fleet.machines.get_mut(&key(name)).unwrap());
            machine.metadata.creation_timestamp = Some(time(life.born));
        }
        world
    }

    pub(super) fn note(&mut self, what: impl std::fmt::Display) {
        if self.broken.is_none() {
            self.trace.push(format!("{:5} {what}", self.now));
        }
    }

    pub(super) fn count(&mut self, seen: Seen, reached: bool) {
        *self.reach.entry(seen).or_default() += u64::from(reached);
    }

    /// Notes the first broken promise, which ends the run.
    pub(super) fn require(&mut self, holds: bool, promise: &'static str) {
        if !holds {
            self.note(format!("BROKEN: {promise}\n{:#?}", self.run));
            self.broken.get_or_insert(promise);
        }
    }

    pub(super) fn members(&self) -> usize {
        self.lives.values().filter(|life| life.is_member()).count()
    }

    pub(super) fn stored(&self) -> Rollout {
        self.fleet.rollouts.get(&key("web")).map(|it| (**it).clone()).unwrap_or_default()
    }

    pub(super) fn halt(&self) -> Option<HaltCause> {
        self.stored().halt.map(|halt| halt.cause)
    }

    pub(super) fn store(&mut self, rollout: &Rollout) {
        let read = serde_json::from_str(&serde_json::to_string(rollout).unwrap()).unwrap();
        self.fleet.rollouts.insert(key("web"), Arc::new(read));
    }

    pub(super) fn edit(&mut self, files: Files) {
        self.note(format!("{files:?}"));
        let most = |replicas| replicas + self.run.as_ref().map_or(0, |run| run.surge_of(replicas));
        self.scaled_away += most(self.files.replicas).saturating_sub(most(files.replicas));
        (self.files, self.manifests) = (files, files.manifests());
        self.fleet.take_user_data(&self.manifests);
        for life in self.lives.values_mut() {
            life.pool = files.has_pool.then(|| life.pool.unwrap_or(Pool::Out));
        }
    }

    /// As `vsictl rollout` does.
    pub(super) fn request(&mut self, flags: Flags) {
        self.note(format!("rollout {flags:?}"));
        let earlier = self.asked.unwrap_or_default();
        let (surge, unavailable) = (flags.surge.or(earlier.surge), flags.unavailable.or(earlier.unavailable));
        let all = flags.all || earlier.all;
        self.asked = Some(Flags { surge, unavailable, all });
        let request = Request { at: time(self.now), max_surge: surge, max_unavailable: unavailable, all };
        self.store(&Rollout { request: Some(request), halt: None, ..self.stored() });
    }

    pub(super) fn cancel(&mut self) {
        self.note("rollout --cancel");
        let mut rollout = self.stored();
        rollout.cancel();
        self.store(&rollout);
        self.asked = None;
        self.run.iter_mut().for_each(|run| run.ends_as = run.ends_as.or(Some(Seen::Cancelled)));
    }

    /// Stores what the passes have seen.
    pub(super) fn show(&mut self) {
        self.fleet.machines.retain(|key, _| self.lives.contains_key(&key.name));
        for (name, life) in self.lives.clone() {
            if self.shown.get(&name) != Some(&life) {
                self.note(format!("  {name} {life:?}"));
                life.show(Arc::make_mut(self.fleet.machines.get_mut(&key(&name)).unwrap()), &*FINGERPRINTS);
            }
        }
        self.shown.clone_from(&self.lives);
    }

    /// The changes and the warnings of a plan that is not carried out.
    pub(super) fn plan(&mut self, may_roll: bool) -> (Vec<Change>, Vec<String>) {
        self.show();
        self.count(Seen::Plan, true);
        let mut settings = Settings::default();
        settings.boot_deadline = Duration::from_secs(DEADLINE as u64);
        let plan = plan(&self.manifests, &self.fleet, &Terms { may_roll, ..Terms::new(settings, time(self.now)) });
        (plan.changes, plan.warnings)
    }

    /// Plans, makes the changes that the guard `clears`, and checks them.
    pub(super) fn round(&mut self, may_roll: bool, mut clears: impl FnMut(&Change) -> bool) -> Round {
        let (changes, warnings) = self.plan(may_roll);
        let mut cleared = BTreeMap::<Subject, Vec<String>>::new();
        for change in changes.iter().filter(|change| change.action.is_guarded() && clears(change)) {
            // Named here, as the loop's names are random.
            let count = if let Action::Grow(count) = change.action { count } else { 0 };
            cleared.insert(change.subject.clone(), (0..count).map(|nth| format!("m{}", self.added + nth)).collect());
        }
        let planned = changes.len();
        let made = permitted(changes, &cleared);
        let round = Round { may_roll, is_whole: made.len() == planned, made, warnings };
        self.note(format!("round: may_roll {may_roll}, {} of {planned} changes", round.made.len()));

        let (before, halt_before) = (self.lives.clone(), self.halt());
        self.fleet = ProjectedFleet::of(&self.fleet, &round.made, &cleared, time(self.now)).fleet;
        round.made.iter().for_each(|change| self.follow(change));
        self.check(&round, &before, halt_before);
        round
    }

    /// Brings the truth into line with a change that is stored.
    fn follow(&mut self, Change { subject, action, why }: &Change) {
        self.note(format!("  {} {subject}: {why}", action.verb()));
        let (files, now, life) = (self.files, self.now, self.lives.get_mut(&subject.key.name));
        match (action, life) {
            (Action::Grow(count), _) => {
                for _ in 0..*count {
                    self.lives.insert(format!("m{}", self.added), Life::new(now, files.image, files.has_pool));
                    self.added += 1;
                    self.count(Seen::Life, true);
                }
            }
            (Action::Rollout(rollout), _) => self.store(rollout),
            (Action::UpdateMachine(machine), Some(life)) => {
                let image = machine.spec.provider().spec.image.parse().unwrap();
                let is_rebuilt = life.vsi.is_some() && image != life.image;
                life.image = image;
                if machine.status.phase.is_none() {
                    life.enter(Stage::New, now);
                }
                self.require(!is_rebuilt, "edit: a Machine with a VSI was given another image");
            }
            (Action::Retire | Action::Roll | Action::Recover(_) | Action::Recycle, Some(life)) => {
                life.is_deleted = true
            }
            (Action::AddSet(_) | Action::UpdateSet(_), _) => {}
            _ => self.require(false, "edit: the plan has a change that nothing calls for"),
        }
    }
}
