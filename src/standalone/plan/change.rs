//! One change to the stored fleet.

use std::fmt;

use ibmcloud_provider::machine::{Loss, Machine, MachineSet};

use crate::standalone::fleet::Subject;
use crate::standalone::rollout::Rollout;

/// One change to the stored fleet. What it means for a VSI is the engine's to decide.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub subject: Subject,
    pub action: Action,
    pub why: Why,
}

/// The reason for a change, as a clause.
#[derive(Debug, Clone)]
pub(crate) struct Why {
    /// The object whose name begins the clause.
    pub about: Option<Subject>,
    pub text: String,
}

impl Why {
    pub(crate) fn about(subject: &Subject, text: impl Into<String>) -> Self {
        Self { about: Some(subject.clone()), text: text.into() }
    }

    /// As a sentence. An object's name keeps its case.
    pub(crate) fn sentence(&self) -> String {
        match self.text.split_at_checked(1).filter(|_| self.about.is_none()) {
            Some((first, rest)) => format!("{}{rest}.", first.to_uppercase()),
            None => format!("{self}."),
        }
    }
}

impl<T: Into<String>> From<T> for Why {
    fn from(text: T) -> Self {
        Self { about: None, text: text.into() }
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.about.iter().try_for_each(|subject| write!(f, "{subject} "))?;
        f.write_str(&self.text)
    }
}

/// What happens to a change's subject.
#[derive(Debug, Clone)]
pub(crate) enum Action {
    AddMachine(Box<Machine>),
    UpdateMachine(Box<Machine>),
    /// An update that points a Machine without a VSI at another VPC, where it would adopt any VSI of its name.
    MoveMachine(Box<Machine>),
    AddSet(Box<MachineSet>),
    UpdateSet(Box<MachineSet>),
    /// The set gets this many new Machines.
    Grow(usize),
    /// The Machine is deleted, as one too many in its set.
    Retire,
    /// The set's rollout has moved on.
    Rollout(Box<Rollout>),
    /// The Machine is deleted by its set's rollout.
    Roll,
    /// The Machine is deleted under `recovery: replace`.
    Recover(Loss),
    /// The Machine is deleted, as it was pre-empted. That is what spot asks for, so it is not guarded.
    Recycle,
    /// The Machine or the set is deleted, as the manifests no longer hold it.
    Prune,
    /// What `vsictl delete` deleted has left the manifests, and may be added again.
    Forget,
    /// The Machine has no VSI, and leaves the state to make room for one that is taken over.
    Displace,
}

impl Action {
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::AddMachine(_) | Self::AddSet(_) => "create",
            Self::UpdateMachine(_) | Self::MoveMachine(_) | Self::UpdateSet(_) => "update",
            Self::Grow(_) => "scale",
            Self::Rollout(_) => "rollout",
            Self::Retire | Self::Roll | Self::Recover(_) | Self::Recycle | Self::Prune => "delete",
            Self::Forget | Self::Displace => "forget",
        }
    }

    /// Whether it could double a fleet, and so must pass the guard first.
    pub(crate) fn adds(&self) -> bool {
        matches!(self, Self::AddMachine(_) | Self::MoveMachine(_) | Self::AddSet(_) | Self::Grow(_))
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.adds() || self.deletes()
    }

    /// Whether it is a deletion that an edit can bring about, and that could so be a mistake.
    pub(crate) fn deletes(&self) -> bool {
        matches!(self, Self::Retire | Self::Roll | Self::Recover(_) | Self::Prune)
    }
}
