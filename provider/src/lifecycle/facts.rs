//! The words that pass between deciding and doing: what can be asked, what is known, and what can be done.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use chrono::TimeDelta;

use super::cohort::{Admission, Candidate};
use super::console::Sampling;
use super::{Drain, Evidence, GuestEvidence, HostError, Node, Priority};
use crate::Time;
use crate::actuator::tagging::Tags;
use crate::boot::UserData;
use crate::cloud::{CloudError, Instance};
use crate::machine::{Location, Machine};

/// The result of one decision.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    /// Find this out, and decide again.
    Find(Need),
    /// Store the Machine like this, and only then go on.
    Store(Box<Machine>, Then),
}

/// What follows once the Machine is stored.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Then {
    /// Do this, and decide again.
    Act(Action),
    /// Decide again, on signs of boot that are read after the write.
    Reconsider,
    /// End the pass, and make another at this time.
    Wait(Time, Priority),
    /// End the pass. Only a change to the Machine calls for another.
    Rest,
    /// The finalizer is gone, and the Machine with it.
    Released,
}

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
    GuestEvidence {
        ids: Vec<String>,
        address: Option<IpAddr>,
        fresh: bool,
    },
    Console(String),
    /// With `reserve`, a trial slot that is granted is also taken.
    Admission {
        candidate: Box<Candidate>,
        reserve: bool,
    },
    Tags {
        location: Location,
        crn: String,
    },
}

/// Something to do.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Action {
    Create(Location),
    /// The evidence is kept after the request, so as not to delay it.
    Delete {
        location: Location,
        id: String,
        evidence: Option<Box<Evidence>>,
    },
    Retag {
        location: Location,
        crn: String,
        attach: Tags,
        detach: Tags,
    },
    Drain(String),
    DeleteNode(Node),
    Listen {
        location: Location,
        id: String,
        listen: Duration,
    },
    Keep(Box<Evidence>),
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
    pub obstacles: Option<(Duration, Vec<CloudError>)>,
    /// With whether they are fresh.
    pub guest_evidence: Option<(bool, Result<GuestEvidence, HostError>)>,
    pub console: Option<Sampling>,
    /// With whether a slot was to be reserved.
    pub admission: Option<(bool, Result<Admission, HostError>)>,
    pub tags: Option<Result<Tags, CloudError>>,

    /// The outcome of a create, until it has been stored: it must be counted exactly once.
    pub created: Option<Result<Instance, CloudError>>,
    pub deleted: Option<Result<(), CloudError>>,
    pub retagged: Option<Result<(), CloudError>>,
    /// These two are by the Node's name.
    pub drained: BTreeMap<String, Result<Drain, HostError>>,
    pub nodes_deleted: BTreeMap<String, Result<(), HostError>>,
    pub kept: Option<Result<(), HostError>>,
}
