//! `recovery: replace`: which Machine of a set is followed by a new one, as it has lost its VSI.

use ibmcloud_provider::machine::{Loss, Machine, Recovery, ReplacementMode};

use super::members::{Members, Standing};

/// Above this share of a set, the cause is more likely the zone, the account or our sight of it than each VSI.
const MOST_UNHEALTHY_PERCENT: usize = 40;

pub(super) enum Step<'a> {
    Replace(&'a Machine, Loss),
    /// Too much of the set is unhealthy.
    Brake {
        lost: &'a Machine,
        unhealthy: usize,
    },
    /// One goes at a time, and `other` is still going or coming.
    Wait {
        lost: &'a Machine,
        other: &'a Machine,
    },
    /// A hold or a setting keeps it.
    Keep(&'a Machine),
}

/// None if no Machine has a loss that the setting is for.
pub(super) fn next<'a>(members: &Members<'a>) -> Option<Step<'a>> {
    let is_asked = |machine: &Machine| members.settings(machine).is_some_and(|it| it.recovery == Recovery::Replace);
    let losses = members.machines.iter().filter(|it| it.unhealthy().is_some() && is_asked(it));
    let (lost, loss) = losses.filter_map(|it| Some((*it, it.loss()?))).min_by_key(|(it, _)| is_kept(members, it))?;
    if is_kept(members, lost) {
        return Some(Step::Keep(lost));
    }

    let standings: Vec<_> = members.machines.iter().map(|it| (*it, members.standing(it))).collect();
    let is_unhealthy = |(machine, standing): &&(&Machine, Standing)| match standing {
        Standing::Serving => false,
        Standing::Coming => machine.has_joined(),
        Standing::Stuck => true,
    };
    let unhealthy = standings.iter().filter(is_unhealthy).count();
    if unhealthy > 1 && unhealthy * 100 > standings.len() * MOST_UNHEALTHY_PERCENT {
        return Some(Step::Brake { lost, unhealthy });
    }

    // A Machine that is stuck says nothing against the template once one that is no older has come into service.
    let proven = standings.iter().filter(|(_, it)| *it == Standing::Serving);
    let proven = proven.map(|(machine, _)| machine.metadata.creation_timestamp).max();
    let is_awaited = |(machine, standing): &&(&Machine, Standing)| match standing {
        _ if machine.has_joined() && machine.unhealthy().is_some() => false,
        Standing::Serving => false,
        Standing::Coming => true,
        Standing::Stuck => proven.is_none_or(|proven| machine.metadata.creation_timestamp > proven),
    };
    let other = members.leaving.first().copied().or(standings.iter().find(is_awaited).map(|(machine, _)| *machine));
    Some(other.map_or(Step::Replace(lost, loss), |other| Step::Wait { lost, other }))
}

pub(super) fn is_kept(members: &Members, machine: &Machine) -> bool {
    members.is_held(machine)
        || machine.is_control_plane()
        || members.settings(machine).is_none_or(|it| it.replacement == ReplacementMode::Disabled)
}

impl Step<'_> {
    /// What it means for the lost Machine of a set of `size`, as a clause that has its subject.
    pub(super) fn describe(&self, size: usize) -> String {
        let stays = |lost: &Machine| format!("machine/{} has lost its VSI, and is not replaced", lost.name());
        match self {
            Self::Replace(_, Loss::Gone) => {
                "its VSI is gone, and `recovery: replace` follows it with a new Machine".into()
            }
            Self::Replace(..) => {
                "its VSI has failed and could not be restarted, and `recovery: replace` follows it with a new Machine"
                    .into()
            }
            Self::Brake { lost, unhealthy } => format!(
                "{} while more than {MOST_UNHEALTHY_PERCENT}% of its set is unhealthy: {unhealthy} of {size} Machines are. \
                 Look for a common cause; `vsictl delete machine NAME` replaces one all the same",
                stays(lost)
            ),
            Self::Wait { lost, other } => {
                let until = if other.is_deleting() { "is gone" } else { "is in service" };
                format!("{} until machine/{} {until}, as one goes at a time", stays(lost), other.name())
            }
            Self::Keep(lost) => {
                format!("{}, as it is held, has `replacement: disabled` or is in the control plane", stays(lost))
            }
        }
    }
}
