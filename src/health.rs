//! What a Machine's status says of its health, for whatever shows or counts it.

use std::fmt;

use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Condition, Machine, MachineState, Restart, RestartStage, Unhealthy};
use serde::{Serialize, Serializer};

/// What is wrong with a Machine apart from its boot, or not finished. The first that fits is its trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    Unhealthy(Unhealthy),
    PoolMembersFailing,
    PoolMembersUpdating,
    /// No status shows this, so only a look at the Node finds it.
    NodeNotReady,
}

impl Trouble {
    pub(crate) fn of(machine: &Machine) -> Option<Self> {
        match machine.unhealthy().filter(|_| !machine.is_deleting()) {
            Some(cause) => Some(Self::Unhealthy(cause)),
            None if pool_failure(machine).is_some() => Some(Self::PoolMembersFailing),
            None => machine.status.unmet(condition::POOL_MEMBERS_APPLIED).map(|_| Self::PoolMembersUpdating),
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unhealthy(cause) => fmt::Display::fmt(cause, f),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

impl Serialize for Trouble {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The condition, if a change to the Machine's pools fails.
pub(crate) fn pool_failure(machine: &Machine) -> Option<&Condition> {
    machine.status.unmet(condition::POOL_MEMBERS_APPLIED).filter(|unmet| unmet.severity == "Warning")
}

/// The tries at getting its VSI to run, until that runs. A preview has them only in the status.
pub(crate) fn open_restart(machine: &Machine) -> Option<&Restart> {
    let restart = machine.status.provider_status.restart.as_ref();
    restart.filter(|restart| restart.stage != RestartStage::Done && !machine.is_deleting())
}

/// Whether its VSI has found no room so far. Unlike the verdict and the cause, this lasts for the whole shortage.
pub(crate) fn is_in_shortage(machine: &Machine) -> bool {
    open_restart(machine).is_some_and(|restart| restart.shortage)
}

/// Whether the provider waits for room. It does not for a VSI that a person has stopped meanwhile.
pub(crate) fn awaits_room(machine: &Machine) -> bool {
    is_in_shortage(machine) && machine.unhealthy() != Some(Unhealthy::InstanceStopped)
}

/// Whether the boot watch leaves its VSI alone until a restart has ended.
pub(crate) fn boot_is_put_off(machine: &Machine) -> bool {
    let has_no_deadline = || matches!(machine.state(), MachineState::Booting { deadline: None, .. });
    is_in_shortage(machine) || (open_restart(machine).is_some() && has_no_deadline())
}
