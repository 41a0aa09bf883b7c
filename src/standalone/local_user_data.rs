//! Says beforehand whose stuck VSIs the boot watch will keep because of their user data.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, MachineKey, ReplacementMode, Settings};
use ibmcloud_provider::{Clock as _, SystemClock};
use secrecy::ExposeSecret as _;

use super::boot::BootCheck;
use super::fleet::{Fleet, Subject, set_of};
use crate::manifests::Manifests;
use crate::output::first_few;

/// The sets and Machines whose stuck VSIs are kept, by cause.
#[derive(Debug, Default)]
pub(crate) struct LocalUserData(BTreeMap<Cause, BTreeSet<Subject>>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    content: Content,
    /// An annotation says `auto`, so the flag would change nothing.
    is_annotated: bool,
}

/// What the user data is, and in which Secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Nothing,
    Ignition(MachineKey),
    Other(MachineKey),
}

impl LocalUserData {
    /// `flags` are the settings before any annotation.
    pub(crate) fn find(manifests: &Manifests, fleet: &Fleet, check: &BootCheck, flags: &Settings) -> Self {
        let mut found = Self::default();
        if *check == BootCheck::None {
            return found;
        }
        let mut judge = Judge { manifests, flags, read: HashMap::new() };
        let stored_sets = fleet.sets.values().map(|set| &**set);
        let sets: HashMap<_, _> = stored_sets.chain(&manifests.sets).map(|set| (set.metadata.key(), set)).collect();
        for set in &manifests.sets {
            let mut member = Machine::default();
            (member.metadata, member.spec) = (set.spec.template.metadata.clone(), set.spec.template.spec.clone());
            member.metadata.namespace.clone_from(&set.metadata.namespace);
            found.add(judge.cause(&member, Some(&set.metadata.annotations)), Subject::set(set.metadata.key()));
        }
        // The manifest of a set's Machine is not used.
        let has_set = |machine: &Machine| set_of(machine).is_some_and(|set| sets.contains_key(&set));
        let is_own = |it: &&Machine| !has_set(it) && fleet.machines.get(&it.key()).is_none_or(|it| !has_set(it));
        let written = manifests.machines.iter().filter(is_own);
        // A set's Machines keep the Secret and the annotations of the template that they were made from.
        let stored = fleet.machines.values().map(|machine| &**machine).filter(|machine| may_get_stuck(machine));
        let machines: BTreeMap<_, _> = stored.chain(written).map(|machine| (machine.key(), machine)).collect();
        for (key, machine) in machines {
            let set = set_of(machine).and_then(|set| sets.get(&set));
            let cause = judge.cause(machine, set.map(|set| &set.metadata.annotations));
            let set = set.map(|set| Subject::set(set.metadata.key()));
            let is_covered = |cause: &Cause| found.0.get(cause).zip(set).is_some_and(|(all, set)| all.contains(&set));
            let cause = cause.filter(|cause| !is_covered(cause));
            found.add(cause, Subject::machine(key));
        }
        found
    }

    fn add(&mut self, cause: Option<Cause>, subject: Subject) {
        if let Some(cause) = cause {
            self.0.entry(cause).or_default().insert(subject);
        }
    }

    /// One for each cause.
    pub(crate) fn notes(&self) -> Vec<String> {
        self.0.iter().map(|(cause, subjects)| cause.note(subjects)).collect()
    }

    /// Becomes `later`, and gives the notes of the causes that have reached a further set or Machine.
    pub(super) fn update(&mut self, later: Self) -> Vec<String> {
        let earlier = std::mem::replace(self, later).0;
        let news = self.0.iter().filter(|(cause, now)| earlier.get(cause).is_none_or(|before| !now.is_subset(before)));
        news.map(|(cause, subjects)| cause.note(subjects)).collect()
    }
}

/// Whether the boot watch may yet replace its VSI, if the user data allows.
fn may_get_stuck(machine: &Machine) -> bool {
    let is_kept = machine.status.unmet(condition::REPLACEABLE).is_some();
    !(is_kept || machine.has_joined() || machine.has_failed() || machine.is_deleting())
}

struct Judge<'a> {
    manifests: &'a Manifests,
    flags: &'a Settings,
    /// Each Secret is read once.
    read: HashMap<MachineKey, Option<Content>>,
}

impl Judge<'_> {
    /// None also where something else keeps the VSI, as `always` would not help there.
    fn cause(&mut self, machine: &Machine, of_set: Option<&BTreeMap<String, String>>) -> Option<Cause> {
        let layers: Vec<_> = of_set.into_iter().chain([&machine.metadata.annotations]).collect();
        let (settings, problems) = self.flags.overridden_by(&layers);
        if settings.replacement != ReplacementMode::Auto || !problems.is_empty() || machine.is_control_plane() {
            return None;
        }
        let mut always = self.flags.clone();
        always.replacement = ReplacementMode::Always;
        let is_annotated = always.overridden_by(&layers).0.replacement == ReplacementMode::Auto;
        Some(Cause { content: self.local_content(machine)?, is_annotated })
    }

    fn local_content(&mut self, machine: &Machine) -> Option<Content> {
        let Some(name) = machine.spec.provider().spec.user_data_secret else {
            return UserData::default().is_local().then_some(Content::Nothing);
        };
        let read = |secret: &MachineKey| {
            let text = self.manifests.secret(&secret.namespace, &secret.name, USER_DATA).ok()?;
            let data = UserData::read(text.expose_secret(), SystemClock.now());
            let content = if data.is_ignition { Content::Ignition } else { Content::Other };
            data.is_local().then(|| content(secret.clone()))
        };
        let secret = MachineKey { namespace: machine.metadata.namespace.clone(), name };
        self.read.entry(secret).or_insert_with_key(read).clone()
    }
}

impl Cause {
    fn note(&self, subjects: &BTreeSet<Subject>) -> String {
        let why = match &self.content {
            Content::Nothing => "there is no user data".into(),
            Content::Ignition(secret) => format!("the Ignition config in Secret {secret} fetches no remote config"),
            Content::Other(secret) => format!("the user data in Secret {secret} is not an Ignition config"),
        };
        let key = format!("{}replacement", annotation::PREFIX);
        let remedy = match self.is_annotated {
            true => format!("change the annotation {key} from auto to always; it overrides --replacement"),
            false => format!("run with --replacement always, or annotate the set or Machine with {key}: always"),
        };
        format!(
            "a VSI of {} that runs and never boots will not be replaced, because {why}. By default, only guests \
             that fetch a remote Ignition config are replaced. To have it replaced once, {remedy}",
            first_few(subjects)
        )
    }
}
