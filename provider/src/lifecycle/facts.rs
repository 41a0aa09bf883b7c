//! What `decide` can ask for, and what a pass has found out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use chrono::TimeDelta;

use super::action::Action;
use super::cohort::{Admission, Candidate};
use super::console::Listening;
use super::guest::Drain;
use super::host::HostError;
use super::probes::{Probed, Spoken, Target};
use super::shortage::{Turn, Waiter};
use crate::Time;
use crate::actuator::tagging::Tags;
use crate::boot::UserData;
use crate::boot::evidence::GuestEvidence;
use crate::cloud::{CloudError, Instance, Pool, PoolState};
use crate::machine::{Location, Membership, PoolId, PoolMember};

/// Something to find out. A `max_age` of zero asks for a fresh answer.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Need {
    SetAnnotations(String),
    SpecVpc,
    VpcReadable(Location),
    ById {
        location: Location,
        id: String,
        max_age: Duration,
    },
    ByName {
        location: Location,
        max_age: Duration,
    },
    UserData,
    Obstacles {
        max_age: Duration,
    },
    Guest {
        ids: Vec<String>,
        address: Option<IpAddr>,
        fresh: bool,
    },
    Probe {
        target: Target,
        fresh: bool,
    },
    /// Whether a guest in the same network answers or refuses.
    Neighbours {
        ports: Vec<u16>,
    },
    /// Not a fact: the console is to be freed, whichever VSI it is.
    HangUp,
    Console {
        id: String,
        wish: Wish,
    },
    /// With `reserve`, a trial slot that is granted is also taken.
    Admission {
        candidate: Box<Candidate>,
        reserve: bool,
    },
    Tags {
        location: Location,
        crn: String,
    },
    /// A turn in a shortage. One that is granted is also taken.
    Turn(Box<Waiter>),
    NamedPool {
        location: Box<Location>,
        wanted: Membership,
        max_age: Duration,
    },
    Pool {
        location: Box<Location>,
        pool: PoolId,
        max_age: Duration,
    },
    /// The turn at the load balancer of this id, for the rest of the pass.
    BalancerTurn(String),
}

/// What is to become of a console that is asked about.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Wish {
    Listen { location: Location, created_at: Time, is_running: bool },
    HangUp,
    AsItIs,
}

/// The answer to a read of one VSI.
#[derive(Debug, Clone)]
pub(super) struct Lookup {
    /// The id of the VSI or, for a look-up by name, of the VPC.
    pub subject: String,
    pub max_age: Duration,
    pub result: Result<Option<Instance>, CloudError>,
}

/// What one pass has found out so far. `None` has not been asked.
#[derive(Debug, Clone, Default)]
pub(super) struct Facts {
    /// The account and the cloud's clock come with any successful read.
    pub account: String,
    pub skew: TimeDelta,
    pub set_annotations: Option<Result<BTreeMap<String, String>, HostError>>,
    pub spec_vpc: Option<Result<String, CloudError>>,
    pub vpc_readable: Option<Result<(), CloudError>>,
    pub by_id: Option<Lookup>,
    pub by_name: Option<Lookup>,
    /// The VSIs that any read has shown to have run. A later read takes the place of that one.
    pub ran: BTreeSet<String>,
    pub user_data: Option<Result<UserData, HostError>>,
    /// That of the user data, once it has been read. It is empty if the spec names none.
    pub fingerprint: String,
    pub obstacles: Option<(Duration, Vec<CloudError>)>,
    /// With whether they are fresh.
    pub guest: Option<(bool, Result<GuestEvidence, HostError>)>,
    pub probe: Option<(bool, Option<Probed>)>,
    pub spoken: Spoken,
    pub neighbour_reached: Option<bool>,
    pub console: Option<Listening>,
    pub hung_up: bool,
    /// With whether a slot was to be reserved.
    pub admission: Option<(bool, Result<Admission, HostError>)>,
    pub tags: Option<Result<Tags, CloudError>>,
    pub turn: Option<Result<Turn, HostError>>,
    pub named_pools: HashMap<Membership, Result<Pool, CloudError>>,
    /// With the `max_age` of each.
    pub pools: HashMap<PoolId, (Duration, Result<Option<PoolState>, CloudError>)>,
    pub balancer_turns: HashMap<String, bool>,

    /// These three outcomes are kept only until they have been stored, as each must be counted exactly once.
    pub created: Option<Result<Instance, CloudError>>,
    pub restarted: Option<(Action, Result<(), CloudError>)>,
    /// With the id of a member that was added.
    pub member_changed: Option<(PoolMember, Result<Option<String>, CloudError>)>,
    pub deleted: Option<Result<(), CloudError>>,
    pub retagged: Option<Result<(), CloudError>>,
    /// These two are by the Node's name.
    pub drained: BTreeMap<String, Result<Drain, HostError>>,
    pub nodes_deleted: BTreeMap<String, Result<(), HostError>>,
    pub kept: Option<Result<(), HostError>>,
}

impl Facts {
    /// Has every sign of boot looked for again.
    pub(super) fn forget_signs(&mut self) {
        (self.guest, self.probe, self.console) = (None, None, None);
    }

    /// The VSI that was read last.
    pub(super) fn instance(&self) -> Option<&Instance> {
        [&self.by_id, &self.by_name].into_iter().find_map(|lookup| lookup.as_ref()?.result.as_ref().ok()?.as_ref())
    }
}
