//! The VSIs as they truly are, and what creating and deleting does to them.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use ibmcloud_provider::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};

use crate::consoles::Session;
use crate::power::{BAD_HOST, PROFILE, Power, blames_room, lacks_room, shows_an_earlier_run};
use crate::reach::Seen;
use crate::remedies::user_data;
use crate::restarts::Tries;
use crate::watching::Told;
use crate::world::{Moment, World};

pub const VPC: &str = "vpc-ours";
pub const SUBNET: &str = "compute";

pub fn vsi_id(v: usize) -> String {
    format!("vsi-{v}")
}

fn address(v: usize) -> IpAddr {
    Ipv4Addr::new(192, 0, 2, v as u8).into()
}

/// What a create asks for.
pub struct Build {
    pub user_data: String,
    pub subnet: String,
    pub profile: String,
    pub spot: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Runs,
    Fails,
    Hangs,
}

/// How far a guest gets by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guest {
    /// Its fetch times out.
    Stuck,
    /// It has no network, and prints nothing.
    Dark,
    /// Its user data has the wrong CA, which is a lasting cause.
    DistrustsServer,
    /// Its config drive comes late, so it reaches sshd without a config.
    GetsNoConfig,
    /// Ignition runs, and the kubelet does not.
    Ignites,
    /// Its certificate is never approved.
    Asks,
    AsksUnderWrongName,
    /// Its Node is never linked to the Machine.
    Registers,
    Joins,
}

pub struct Vsi {
    /// The Machine that it was created for, or may be adopted by. `None` is a stranger's.
    pub owner: Option<usize>,
    /// Each state that it has been in. `None` is gone.
    pub history: Vec<(Moment, Option<Instance>)>,
    pub id: String,
    pub born: Moment,
    /// How far listings lag behind it.
    pub list_lag: Duration,
    /// Until then, a new VSI gives a 404.
    pub readable_at: Moment,
    pub guest: Guest,
    pub user_data: String,
    pub subnet: String,
    /// How long an answer from its guest takes.
    pub latency: Duration,
    pub ignited: bool,
    pub got_no_config: bool,
    /// Until then, its ports are closed.
    pub reboots_until: Moment,
    /// When its guest last came to answer in another way.
    pub guest_changed: Moment,
    pub registered: bool,
    pub tagged: bool,
    pub preexisting: bool,
    /// Its Machine has since been restored, or has lost both its record and its status.
    pub inherited: bool,
    /// It was gone by then, and what came back knows of no replacement of it.
    pub forgotten: bool,
    pub had_false_404: bool,
    /// When its id was first stored on its Machine.
    pub recorded_at: Option<Moment>,
    /// A sign of its boot was stored, or handed to a pass that nothing kept from storing it.
    pub shown: bool,
    pub told: Told,
    pub power: Power,
    pub tries: Tries,
    pub session: Option<Session>,
    pub console_taken_until: Moment,
    /// The provider has been told that it cannot have the console now.
    pub console_was_refused: bool,
    /// A person has named it in a retry.
    pub retried: bool,
    /// The pass that first recorded it had no answer to a create to go by.
    pub found_by_name: bool,
    /// It has been recorded under a subnet that it is not in.
    pub misfiled: bool,
    /// The documented limit under which the provider may lose track of it.
    pub beyond_reach: Option<Seen>,
}

impl Vsi {
    pub fn is_recorded(&self) -> bool {
        self.recorded_at.is_some()
    }

    pub fn state(&self) -> Option<&Instance> {
        self.history.last()?.1.as_ref()
    }

    pub fn is(&self, status: InstanceStatus) -> bool {
        self.state().is_some_and(|state| state.status == status)
    }

    pub fn is_starting(&self) -> bool {
        self.is(InstanceStatus::Pending) || self.is(InstanceStatus::Starting)
    }

    pub fn has_been(&self, status: InstanceStatus) -> bool {
        self.history.iter().any(|(_, state)| state.as_ref().is_some_and(|state| state.status == status))
    }

    pub fn looks_as_if_it_ran(&self) -> bool {
        self.has_been(InstanceStatus::Running)
            || self.history.iter().flat_map(|(_, state)| state).any(shows_an_earlier_run)
    }

    pub fn has_lacked_room(&self) -> bool {
        self.history.iter().flat_map(|(_, state)| state).any(lacks_room)
    }

    /// The place in its history at a moment. `None` before its birth.
    pub fn version_at(&self, moment: Moment) -> Option<usize> {
        self.history.iter().rposition(|(since, _)| *since <= moment)
    }
}

impl World {
    pub fn vsi(&self, id: &str) -> Option<usize> {
        self.vsis.iter().position(|vsi| vsi.id == id)
    }

    pub fn live_vsis(&self, m: usize) -> Vec<usize> {
        (0..self.vsis.len()).filter(|v| self.vsis[*v].owner == Some(m) && self.vsis[*v].state().is_some()).collect()
    }

    /// Names are unique in the region, whatever the VPC.
    pub fn holder_of(&self, name: &str) -> Option<usize> {
        self.vsis.iter().position(|vsi| vsi.state().is_some_and(|state| state.name == name))
    }

    pub fn add_vsi(&mut self, owner: Option<usize>, name: &str, vpc: &str) -> usize {
        let (user_data, spot) = (user_data(self.secret_edits), self.plan.upkeep.spot && self.rng.bool());
        self.build_vsi(owner, name, vpc, Build { user_data, subnet: SUBNET.into(), profile: PROFILE.into(), spot })
    }

    pub fn build_vsi(&mut self, owner: Option<usize>, name: &str, vpc: &str, build: Build) -> usize {
        let (v, now) = (self.vsis.len(), self.now());
        let mut state = Instance::default();
        (state.id, state.crn, state.name, state.vpc_id) = (vsi_id(v), vsi_id(v), name.into(), vpc.into());
        (state.zone, state.profile, state.created_at) =
            ("us-south-1".into(), build.profile.clone(), self.cloud_stamp());
        state.spot = build.spot;
        let (start, guest) = self.destiny(&build);
        self.note(owner, format_args!("v{v} exists as {name} in {vpc}: {start:?}, {guest:?}"));
        let list_lag = self.up_to(self.plan.trouble.list_lag);
        let hidden = if self.chance(self.plan.trouble.false_404 * 3.0) { list_lag } else { Duration::ZERO };
        let latency = self.latency();
        self.vsis.push(Vsi {
            owner,
            id: state.id.clone(),
            history: vec![(now, Some(state))],
            born: now,
            list_lag,
            readable_at: now + hidden,
            guest,
            user_data: build.user_data,
            subnet: build.subnet,
            latency,
            ignited: false,
            got_no_config: false,
            reboots_until: Moment::ZERO,
            guest_changed: now,
            registered: false,
            tagged: false,
            preexisting: false,
            inherited: false,
            forgotten: false,
            had_false_404: false,
            recorded_at: None,
            shown: false,
            told: Told::default(),
            power: Power::default(),
            tries: Tries::default(),
            session: None,
            console_taken_until: Moment::ZERO,
            console_was_refused: false,
            retried: false,
            found_by_name: false,
            misfiled: false,
            beyond_reach: None,
        });
        let delay = self.takes(2, 25) + hidden;
        if self.plan.script.is_none() && self.rng.u8(..3) == 0 {
            self.after(delay / 2, move |w| {
                if w.vsis[v].is(InstanceStatus::Pending) {
                    // So that a VSI can be in a pool though it has never run.
                    let address = w.plan.upkeep.pools.then(|| address(v));
                    w.change(v, |state| (state.status, state.address) = (InstanceStatus::Starting, address));
                }
            });
        }
        if start == Start::Fails {
            self.choose_failing_starts(v);
        }
        self.start_after(v, delay, start);
        v
    }

    fn destiny(&mut self, build: &Build) -> (Start, Guest) {
        if let Some(script) = &self.plan.script {
            return script.vsis.get(self.vsis.len()).copied().unwrap_or((Start::Runs, Guest::Joins));
        }
        // Not every one, so that a sibling can join.
        if self.plan.wrong_ca && build.user_data == user_data(0) && self.rng.u8(..5) > 0 {
            return (Start::Runs, Guest::DistrustsServer);
        }
        let stuck = self.chance(self.plan.trouble.stuck);
        match (stuck, self.rng.u8(..10)) {
            (true, 0 | 1) => (Start::Fails, Guest::Joins),
            (true, 2) => (Start::Hangs, Guest::Joins),
            (true, 3 | 4) => (Start::Runs, Guest::Dark),
            (true, 5) => (Start::Runs, Guest::GetsNoConfig),
            (true, 6) if self.plan.wrong_ca => (Start::Runs, Guest::DistrustsServer),
            (true, _) => (Start::Runs, Guest::Stuck),
            (false, 0) => (Start::Runs, Guest::Ignites),
            (false, 1) => (Start::Runs, Guest::Asks),
            (false, 2) => (Start::Runs, Guest::AsksUnderWrongName),
            (false, 3) => (Start::Runs, Guest::Registers),
            (false, _) => (Start::Runs, Guest::Joins),
        }
    }

    pub fn start(&mut self, v: usize, start: Start) {
        if !self.vsis[v].is_starting() && !self.vsis[v].is(InstanceStatus::Stopped) {
            return;
        }
        match start {
            Start::Hangs => {}
            _ if !self.has_room_for(v) => self.find_no_room(v),
            Start::Fails => self.fail_vsi(v),
            Start::Runs => {
                self.turn_power(v, None);
                self.began_to_run(v);
                self.change(v, |state| {
                    (state.status, state.reasons) = (InstanceStatus::Running, Vec::new());
                    state.address = Some(address(v));
                });
                let delay = self.takes(5, self.plan.deadline.as_secs());
                self.after(delay, move |w| w.boot(v));
            }
        }
    }

    pub fn fail_vsi(&mut self, v: usize) {
        self.count(Seen::VsiFailed);
        self.bring_down(v, InstanceStatus::Failed, BAD_HOST);
    }

    pub fn change(&mut self, v: usize, change: impl FnOnce(&mut Instance)) {
        let Some(mut state) = self.vsis[v].state().cloned() else { return };
        change(&mut state);
        self.forgive(v);
        let (name, profile, why) = (&state.name, &state.profile, state.reasons.first().map_or("", |it| &it.code));
        self.note(self.vsis[v].owner, format_args!("v{v} is {} as {name}, {profile} {why}", state.status));
        let now = self.now();
        self.vsis[v].history.push((now, Some(state)));
        if !self.vsis[v].is(InstanceStatus::Running) {
            self.end_session(v);
        }
    }

    /// Starts a deletion, which may fall back.
    pub fn destroy(&mut self, v: usize) -> Result<(), CloudError> {
        let Some(before) = self.vsis[v].state().cloned() else {
            return Err(CloudError::new(ErrorKind::Missing, "no such instance"));
        };
        if before.status == InstanceStatus::Deleting {
            return Err(CloudError::new(ErrorKind::Conflict, "the instance is being deleted"));
        }
        self.change(v, |state| state.status = InstanceStatus::Deleting);
        let delay = self.takes(2, 25);
        self.after(delay, move |w| {
            if w.chance(w.plan.trouble.falling_back) {
                w.count(Seen::DeleteFellBack);
                let still_lacks_room = blames_room(&before);
                let status = match before.status {
                    _ if w.rng.bool() => InstanceStatus::Failed,
                    InstanceStatus::Stopping => InstanceStatus::Stopped,
                    status => status,
                };
                let stopped_by = w.vsis[v].power.stopped_by.filter(|_| status == InstanceStatus::Stopped);
                w.turn_power(v, stopped_by);
                w.vsis[v].tries.awaits_room &= status != InstanceStatus::Failed || still_lacks_room;
                return w.change(v, |state| state.status = status);
            }
            w.note(w.vsis[v].owner, format_args!("v{v} is gone"));
            let now = w.now();
            w.vsis[v].history.push((now, None));
        });
        Ok(())
    }
}
