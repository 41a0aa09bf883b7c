//! When a Machine that had joined has lost its VSI for good, which is what `recovery: replace` acts on.

use super::{Machine, Restart, RestartStage, Unhealthy};
use crate::cloud::{Instance, InstanceStatus};

/// How a VSI was lost. One that a person stopped, or that cannot be read, is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// It no longer exists.
    Gone,
    /// It has failed, and every restart has been tried.
    Unrestartable,
}

impl Loss {
    /// Whether it still holds by a fresh listing, in which `vsi` has the VSI's id.
    pub fn is_shown_by(self, vsi: Option<&Instance>) -> bool {
        match self {
            Self::Gone => vsi.is_none(),
            Self::Unrestartable => {
                vsi.is_some_and(|vsi| vsi.status == InstanceStatus::Failed && vsi.restart_may_help())
            }
        }
    }
}

impl Machine {
    /// The loss that its status shows.
    pub fn loss(&self) -> Option<Loss> {
        let record = self.record().ok().filter(|record| self.has_joined_by(record) && !self.is_deleting())?;
        let is_spent = |restart: &Restart| {
            restart.stage == RestartStage::Waiting && !restart.shortage && restart.tries >= Restart::MOST_TRIES
        };
        let is_read = self.status.unmet(Unhealthy::InstanceMissing.condition()).is_none();
        match self.unhealthy()? {
            Unhealthy::InstanceMissing if self.has_failed() => Some(Loss::Gone),
            Unhealthy::InstanceFailed | Unhealthy::NoCapacity
                if is_read && record.restart.as_ref().is_some_and(is_spent) =>
            {
                Some(Loss::Unrestartable)
            }
            _ => None,
        }
    }
}
