//! One VSI. Its state at any time is read from its timeline.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc, time::Duration};

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;

use crate::{
    FaultId, Guest, Profile, Reason, Scene, Settings, Stocked,
    boot::Boot,
    clock::{Time, earlier, later},
};

/// What clients have done with a VSI's serial console.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConsoleUse {
    /// Whether a client is connected now.
    pub open: bool,
    /// How often it was opened.
    pub opened: usize,
    /// Whether a token was asked for with `force`.
    pub forced: bool,
    /// Whether anything was typed into it.
    pub got_input: bool,
}

/// All that the mock knows about a VSI, at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Instance {
    /// Its id.
    pub id: String,
    /// Its CRN.
    pub crn: String,
    /// Its name.
    pub name: String,
    /// Its zone.
    pub zone: String,
    /// The name of its VPC.
    pub vpc: String,
    /// The name of its profile.
    pub profile: String,
    /// IBM's status, or `gone` in the history.
    pub status: String,
    /// Its address, or `0.0.0.0` while it has none.
    pub address: Ipv4Addr,
    /// Whether its guest has ignited.
    pub ignited: bool,
    /// Whether it runs with an ignited guest that can join. A test that plays the kubelet goes by this.
    pub ready: bool,
    /// Whether it runs with its real root up, and so with sshd. Settings can still keep the greeting from a client.
    pub greets: bool,
    /// When its guest ignited.
    pub ignited_at: Option<DateTime<Utc>>,
    /// `created_at` as the cloud reports it: in whole seconds, and moved back by ageing.
    pub created_at: DateTime<Utc>,
    /// When it really appeared in the mock.
    pub appeared_at: DateTime<Utc>,
    /// When the first delete was accepted.
    pub delete_accepted_at: Option<DateTime<Utc>>,
    /// Whether its guest had ignited by then.
    pub ignited_when_deleted: bool,
    /// Whether that delete came from a [`Change`](crate::Change) and not through the API.
    pub deleted_from_outside: bool,
    /// When it ceased to exist.
    pub gone_at: Option<DateTime<Utc>>,
    /// Its user tags.
    pub tags: BTreeSet<String>,
    /// The body of its create request; `null` for an [`ExistingInstance`](crate::ExistingInstance).
    pub request: Arc<Value>,
    /// What was done with its console.
    pub console: ConsoleUse,
}

/// What a VSI is made of.
pub(crate) struct Build {
    pub(crate) zone: String,
    pub(crate) profile: Profile,
    pub(crate) group: Stocked,
    pub(crate) vpc: Stocked,
    pub(crate) subnet: Stocked,
    pub(crate) image: Option<Stocked>,
    pub(crate) placement: Option<Stocked>,
    pub(crate) request: Arc<Value>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Phase {
    pub(crate) status: String,
    pub(crate) reason: Option<Reason>,
}

impl Phase {
    pub(crate) fn new(status: &str, reason: Option<Reason>) -> Self {
        Self { status: status.into(), reason }
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.code == "resource_suspended_by_provider")
    }
}

/// How an accepted delete ends.
pub(crate) enum Ending {
    Gone(Duration),
    Failed(Duration, Reason),
    HeldBy(FaultId),
}

pub(crate) struct Vsi {
    pub(crate) serial: u64,
    pub(crate) id: String,
    pub(crate) crn: String,
    pub(crate) name: String,
    pub(crate) build: Build,
    pub(crate) address: Ipv4Addr,
    pub(crate) listed_from: Time,
    pub(crate) tags: BTreeSet<String>,
    /// The fields that `PATCH` has set.
    pub(crate) patched: Value,
    pub(crate) console: ConsoleState,
    /// Its JSON, and the phase that this shows. Rendering is what makes listing a large fleet slow.
    pub(crate) rendered: Option<(Phase, Arc<str>)>,
    pub(crate) timeline: Timeline,
}

#[derive(Default)]
pub(crate) struct ConsoleState {
    pub(crate) used: ConsoleUse,
    /// The one valid token, its expiry, and whether it forces.
    pub(crate) token: Option<(String, Time, bool)>,
    /// Wakes the session that holds the console.
    pub(crate) holder: Option<Arc<Notify>>,
    /// Whether a person holds it instead.
    pub(crate) person: bool,
    /// The fault that last held a reply about it.
    pub(crate) held_by: Option<FaultId>,
    pub(crate) text: Option<GivenText>,
}

/// Text that a console prints in place of the guest's.
pub(crate) struct GivenText {
    pub(crate) number: usize,
    pub(crate) at: Time,
    pub(crate) text: String,
}

impl ConsoleState {
    pub(crate) fn wake(&self) {
        self.holder.iter().for_each(|holder| holder.notify_one());
    }

    /// Throws off whoever is connected, in favour of a session or else of a person.
    pub(crate) fn hand_to(&mut self, session: Option<Arc<Notify>>) {
        self.wake();
        (self.person, self.holder) = (session.is_none(), session);
    }
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub(crate) guest: Guest,
    pub(crate) held_by: Option<FaultId>,
    pub(crate) created_at: Time,
    appeared_at: Time,
    first: Phase,
    /// In order of time.
    changes: Vec<(Time, Phase)>,
    /// When its real root first comes up.
    root_at: Option<Time>,
    /// In order of time.
    pub(crate) boots: Vec<Boot>,
    gone_at: Option<Time>,
    deleted: Option<Deleted>,
}

struct Deleted {
    at: Time,
    ignited: bool,
    from_outside: bool,
}

impl Timeline {
    /// A timeline that is `pending` from `now` on, until it is started.
    pub(crate) fn new(guest: Guest, now: Time) -> Self {
        Self { guest, created_at: now, appeared_at: now, first: Phase::new("pending", None), ..Self::default() }
    }

    pub(crate) fn created_at(&self) -> Time {
        self.created_at.trunc_subsecs(0)
    }

    pub(crate) fn phase(&self, now: Time) -> &Phase {
        self.changes.iter().rev().find(|(at, _)| *at <= now).map_or(&self.first, |(_, phase)| phase)
    }

    pub(crate) fn has_address(&self, now: Time) -> bool {
        self.changes.iter().any(|(at, phase)| *at <= now && matches!(phase.status.as_str(), "starting" | "running"))
    }

    fn ignited_at(&self, now: Time) -> Option<Time> {
        let ignites = !matches!(self.guest, Guest::Plays(scene) if !scene.ignites());
        self.root_at.filter(|at| ignites && *at <= now)
    }

    pub(crate) fn has_ignited(&self, now: Time) -> bool {
        self.ignited_at(now).is_some()
    }

    pub(crate) fn is_running(&self, now: Time) -> bool {
        self.phase(now).status == "running"
    }

    pub(crate) fn greets(&self, now: Time) -> bool {
        self.root_at.is_some_and(|at| at <= now) && self.is_running(now)
    }

    pub(crate) fn is_ready(&self, now: Time) -> bool {
        self.greets(now) && !matches!(self.guest, Guest::NeverJoins | Guest::Plays(_))
    }

    pub(crate) fn is_gone(&self, now: Time) -> bool {
        self.gone_at.is_some_and(|at| at <= now)
    }

    pub(crate) fn next_change(&self, now: Time) -> Option<Time> {
        let times = self.changes.iter().map(|(at, _)| *at).chain(self.root_at).chain(self.gone_at);
        times.filter(|at| *at > now).min()
    }

    /// Enters `phase` at `at`, in place of all that was to come afterwards.
    pub(crate) fn enter(&mut self, phase: Phase, at: Time) {
        self.changes.retain(|(time, _)| *time <= at);
        if phase.status != "running" {
            self.root_at.take_if(|time| *time > at);
            self.boots.retain(|boot| boot.up <= at);
            self.boots.iter_mut().for_each(|boot| boot.end(at));
        }
        (self.gone_at, self.held_by) = (None, None);
        self.changes.push((at, phase));
    }

    /// Starts at `at`, and continues as its guest is set to.
    pub(crate) fn start(&mut self, at: Time, starting: Duration, boot: Duration) {
        let up = later(at, starting);
        let failure = match &self.guest {
            Guest::StaysPending => return self.enter(Phase::new("pending", None), at),
            Guest::Fails(reason) => Some(reason.clone()),
            Guest::NoCapacity => {
                Some(Reason::new("cannot_start_capacity", "The zone has no capacity for this profile."))
            }
            Guest::Healthy | Guest::NeverJoins | Guest::IgnitesAfter(_) | Guest::Stuck | Guest::Plays(_) => None,
        };
        self.enter(Phase::new("starting", None), at);
        if failure.is_some() {
            return self.enter(Phase::new("failed", failure), up);
        }
        self.enter(Phase::new("running", None), up);
        self.boot(up, boot);
    }

    fn boot(&mut self, up: Time, usual: Duration) {
        let before = self.ignited_at(up);
        let plays = |scene| Boot::new(Some(scene), up, usual, before);
        let (boot, root_after) = match self.guest {
            Guest::Stuck => (plays(Scene::NoNetwork), None),
            Guest::Plays(scene) => (plays(scene), scene.reaches_real_root().then_some(usual)),
            Guest::IgnitesAfter(delay) if delay > usual && before.is_none() => {
                let mut boot = plays(Scene::NoNetwork);
                boot.release(later(up, delay));
                (boot, Some(delay))
            }
            Guest::IgnitesAfter(delay) => (Boot::new(None, up, delay.min(usual), before), Some(delay)),
            _ => (Boot::new(None, up, usual, before), Some(usual)),
        };
        self.boots.push(boot);
        self.root_at = self.root_at.or(root_after.map(|after| later(up, after)));
    }

    pub(crate) fn restart(&mut self, now: Time, settings: &Settings) {
        self.start(now, settings.starting, settings.boot);
    }

    /// Runs, with an ignited guest, from `now` on.
    pub(crate) fn ignite(&mut self, now: Time) {
        let before = self.ignited_at(now);
        (self.guest, self.root_at) = (Guest::Healthy, before.or(Some(now)));
        self.enter(Phase::new("running", None), now);
        self.boots.retain(|boot| boot.up <= now);
        if !self.boots.last_mut().is_some_and(|boot| boot.release(now)) {
            self.boots.iter_mut().for_each(|boot| boot.end(now));
            self.boots.push(Boot::new(None, now, Duration::ZERO, before));
        }
    }

    /// Moves its creation and start-up back. A delete keeps its times.
    pub(crate) fn age(&mut self, by: Duration) {
        self.created_at = earlier(self.created_at, by);
        if self.deleted.is_none() {
            let times = self.changes.iter_mut().map(|(at, _)| at).chain(&mut self.root_at);
            times.for_each(|at| *at = earlier(*at, by));
            self.boots.iter_mut().for_each(|boot| boot.age(by));
        }
    }

    pub(crate) fn delete(&mut self, ending: Ending, from_outside: bool, now: Time) {
        let ignited = self.has_ignited(now);
        self.deleted.get_or_insert(Deleted { at: now, ignited, from_outside });
        self.enter(Phase::new("deleting", None), now);
        match ending {
            Ending::Gone(after) => self.gone_at = Some(later(now, after)),
            Ending::Failed(after, reason) => self.enter(Phase::new("failed", Some(reason)), later(now, after)),
            Ending::HeldBy(fault) => self.held_by = Some(fault),
        }
    }
}

impl Vsi {
    pub(crate) fn shown_address(&self, now: Time) -> Ipv4Addr {
        if self.timeline.has_address(now) { self.address } else { Ipv4Addr::UNSPECIFIED }
    }

    pub(crate) fn snapshot(&self, now: Time) -> Instance {
        let timeline = &self.timeline;
        Instance {
            id: self.id.clone(),
            crn: self.crn.clone(),
            name: self.name.clone(),
            zone: self.build.zone.clone(),
            vpc: self.build.vpc.name.clone(),
            profile: self.build.profile.name.clone(),
            status: if timeline.is_gone(now) { "gone".into() } else { timeline.phase(now).status.clone() },
            address: self.shown_address(now),
            ignited: timeline.has_ignited(now),
            ready: timeline.is_ready(now),
            greets: timeline.greets(now),
            ignited_at: timeline.ignited_at(now),
            created_at: timeline.created_at(),
            appeared_at: timeline.appeared_at,
            delete_accepted_at: timeline.deleted.as_ref().map(|deleted| deleted.at),
            ignited_when_deleted: timeline.deleted.as_ref().is_some_and(|deleted| deleted.ignited),
            deleted_from_outside: timeline.deleted.as_ref().is_some_and(|deleted| deleted.from_outside),
            gone_at: timeline.gone_at.filter(|at| *at <= now),
            tags: self.tags.clone(),
            request: self.build.request.clone(),
            console: ConsoleUse { open: self.console.holder.is_some() && !timeline.is_gone(now), ..self.console.used },
        }
    }
}
