//! One way in which a restored state differs from its backup.

use std::fmt;

use ibmcloud_provider::machine::Membership;
use ibmcloud_provider::{Time, stamp};

#[derive(Debug, Clone)]
pub(crate) enum Step {
    Adopted {
        vsi: String,
    },
    /// It had not joined, and now counts as adopted.
    Spared,
    /// The member that its VSI has there now counts as ours.
    InPool(Membership),
    /// It no longer stays deleted.
    Revived,
    Forgotten {
        had_vsi: bool,
    },
    /// Its VSI is gone or going, and it is marked as deleted.
    Leaving,
    EmptySet,
    Resized(u32),
    /// The hold is from the state that is replaced, or of a Machine that was rebuilt.
    Held(Time),
    RolloutDropped,
}

impl Step {
    pub(crate) fn verb(&self) -> &'static str {
        match self {
            Self::Adopted { .. } | Self::InPool(_) => "adopt",
            Self::Spared | Self::Revived | Self::Held(_) => "keep",
            Self::Forgotten { .. } | Self::Leaving | Self::EmptySet => "forget",
            Self::RolloutDropped => "stop",
            Self::Resized(_) => "scale",
        }
    }
}

/// The reason, as a clause.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Adopted { vsi } => write!(f, "VSI {vsi} is named for it, and is not in the backup"),
            Self::Spared => f.write_str("it had not joined and may have served since, so its VSI is never replaced"),
            Self::InPool(pool) => write!(f, "its member of {pool} is not in the backup, and will go with its VSI"),
            Self::Revived => f.write_str("it had been deleted, and has been built again"),
            Self::Forgotten { had_vsi: true } => f.write_str("its VSI is gone"),
            Self::Forgotten { had_vsi: false } => f.write_str("it has no VSI"),
            Self::Leaving => {
                f.write_str("its VSI is gone or going; the next loop first removes any pool members and Node")
            }
            Self::EmptySet => f.write_str("it has no VSIs, and is not in the manifests"),
            Self::Resized(count) => write!(f, "it has {count} VSIs, and the manifests give it no replicas"),
            Self::Held(until) => write!(f, "it is on hold until {}", stamp(*until)),
            Self::RolloutDropped => {
                f.write_str("its rollout may have been cancelled since, and goes on only after a new `vsictl rollout`")
            }
        }
    }
}
