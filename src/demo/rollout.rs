//! The rollout in `bad-image`: which set it is for, what the loop reports of it, and what it cost.

use std::collections::BTreeSet;

use anyhow::{Context as _, ensure};
use ibmcloud_provider::machine::{MachineKey, MachineSet, Settings};
use ibmcloud_provider::{Time, testkit};
use mock_ibmcloud::{Instance, Kind, MockCloud};

use super::incident::BAD_IMAGE;
use crate::manifests::Manifests;
use crate::standalone::rollout::{HaltCause, Rollout, Stage};

#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub set: MachineKey,
    /// How many Machines the manifests ask for, in this set and beside it.
    pub size: usize,
    /// The bad image's id in the mock.
    image: String,
}

/// What the mock's history shows of a rollout.
pub(super) struct Toll<'a> {
    /// The names of the VSIs with the bad image, which are those of their Machines.
    pub given_image: BTreeSet<&'a str>,
    pub old_deleted: Vec<&'a Instance>,
    pub most_vsis: usize,
}

impl Target {
    /// The first set that can be rolled. Also stocks `cloud` with the bad image.
    pub(super) fn choose(manifests: &Manifests, size: u64, cloud: &MockCloud) -> anyhow::Result<Self> {
        ensure!(
            cloud.resource(Kind::Image, BAD_IMAGE).is_err(),
            "the manifests name the image {BAD_IMAGE}, which bad-image needs for itself"
        );
        let mut sets = manifests.sets.iter().filter(|set| set.spec.replicas != Some(0)).peekable();
        let first =
            *sets.peek().context("bad-image rolls a MachineSet, and the manifests hold none with replicas above 0")?;
        let set = sets.find(|set| !is_held(set, cloud.now())).with_context(|| {
            format!(
                "bad-image has no set to roll: machineset/{} has a hold-until, or a setting that cannot be read, so a rollout would leave its Machines alone",
                first.metadata.name
            )
        })?;
        let mut spec = set.spec.template.spec.provider().spec;
        spec.image = BAD_IMAGE.into();
        testkit::stock(cloud, &spec)?;
        Ok(Self { set: set.metadata.key(), size: size.try_into()?, image: cloud.resource(Kind::Image, BAD_IMAGE)?.id })
    }

    pub(super) fn toll<'a>(&self, history: &'a [Instance]) -> Toll<'a> {
        let (new, old): (Vec<_>, Vec<_>) = history.iter().partition(|vsi| vsi.request["image"]["id"] == *self.image);
        let exists = |vsi: &Instance, at| vsi.appeared_at <= at && vsi.gone_at.is_none_or(|gone| gone > at);
        let counts = history.iter().map(|new| history.iter().filter(|vsi| exists(vsi, new.appeared_at)).count());
        Toll {
            given_image: new.into_iter().map(|vsi| &*vsi.name).collect(),
            old_deleted: old.into_iter().filter(|vsi| vsi.delete_accepted_at.is_some()).collect(),
            most_vsis: counts.max().unwrap_or_default(),
        }
    }
}

fn is_held(set: &MachineSet, now: Time) -> bool {
    let layers = [&set.metadata.annotations, &set.spec.template.metadata.annotations];
    let (settings, problems) = Settings::default().overridden_by(&layers);
    !problems.is_empty() || settings.hold_at(now).is_some()
}

#[derive(Debug, Clone)]
pub(crate) struct TrackedRollout {
    pub target: Target,
    /// The loop's changes to the fleet are shown. Before the edit they only build it.
    pub is_shown: bool,
    /// As the loop last stored it.
    pub stored: Rollout,
    /// The name of the newcomer that first halted it, and when.
    pub halted: Option<(String, Time)>,
}

impl TrackedRollout {
    pub(super) fn new(target: Target) -> Self {
        Self { target, is_shown: false, stored: Rollout::default(), halted: None }
    }

    pub(super) fn update(&mut self, stored: &Rollout, at: Time) {
        let newcomer = stored.halt.clone().filter(|halt| halt.cause == HaltCause::Newcomer).and_then(|it| it.machine);
        self.halted = self.halted.take().or(newcomer.map(|name| (name, at)));
        self.stored.clone_from(stored);
    }

    /// Whether an edit of the template has ended it.
    pub(super) fn has_ended(&self) -> bool {
        self.stored.run.as_ref().is_some_and(|run| run.stage == Stage::Abandoned)
    }
}
