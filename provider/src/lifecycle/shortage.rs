//! Takes turns in a shortage: of the VSIs that wait for the same room, one tries at a time, and its success releases the rest.

use std::time::Duration;

use super::host::{Host, HostError};
use crate::clock::{Reading, later};
use crate::machine::names::label;
use crate::machine::{Machine, MachineKey, ProviderSpec, Restart};
use crate::{Monotonic, Time};

/// A census reads every Machine, so one serves all the passes of a few seconds.
const CENSUS_LIFETIME: Duration = Duration::from_secs(5);
/// How long a turn is kept for a write that no census shows yet.
const GRANT_LIFETIME: Duration = Duration::from_secs(20);
/// A try that hangs, or whose requests are refused, holds up the others no longer than this.
const LONGEST_TURN: Duration = Duration::from_secs(5 * 60);
/// The head start of the VSI that has waited longest, in case another fails for a cause of its own.
const HEAD_START: Duration = Duration::from_secs(3);

/// The room that a VSI needs.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Demand {
    namespace: String,
    zone: String,
    spot: bool,
    placement: Option<String>,
    /// Any of these will do.
    profiles: Vec<String>,
}

impl Demand {
    /// `machine` has the labels of its VSI.
    pub(super) fn of(machine: &Machine, spec: &ProviderSpec) -> Self {
        let shown = |key| machine.metadata.label(key).unwrap_or_default().to_owned();
        let profiles = match spec.fallback_profiles.is_empty() {
            true => vec![shown(label::INSTANCE_TYPE)],
            false => spec.profiles().into_iter().map(Into::into).collect(),
        };
        let namespace = machine.metadata.namespace.clone();
        Self { namespace, zone: shown(label::ZONE), spot: spec.is_spot(), placement: spec.placement(), profiles }
    }

    fn overlaps(&self, other: &Self) -> bool {
        (&self.namespace, &self.zone, self.spot, &self.placement)
            == (&other.namespace, &other.zone, other.spot, &other.placement)
            && self.profiles.iter().any(|profile| other.profiles.contains(profile))
    }
}

/// A Machine whose VSI has no room.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Waiter {
    pub machine: MachineKey,
    pub demand: Demand,
    pub restart: Restart,
}

/// Whether a waiter may try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// Now, together with the others: a VSI has found room.
    Released,
    /// Now, alone. It is the try of this number among them.
    Granted(u32),
    /// Not before this time.
    From(Time),
    /// Another is trying.
    Taken,
}

#[derive(Default)]
struct Census {
    taken_at: Monotonic,
    waiters: Vec<Waiter>,
    /// The room that each restarted VSI has found, and when.
    successes: Vec<(Demand, Time)>,
}

impl Census {
    async fn take(host: &dyn Host, now: Monotonic) -> Result<Self, HostError> {
        let mut census = Self { taken_at: now, ..Self::default() };
        for machine in host.machines().await?.iter().filter(|machine| !machine.is_deleting()) {
            let shown = &machine.status.provider_status;
            let demand = || Demand::of(machine, &machine.spec.provider().spec);
            // A status that was lost has not ended its try.
            let recorded = || shown.instance_id.is_none().then(|| machine.record().ok()?.restart)?;
            if let Some(restart) = shown.restart.clone().or_else(recorded).filter(|restart| restart.shortage) {
                census.waiters.push(Waiter { machine: machine.key(), demand: demand(), restart });
            } else if let Some(at) = shown.started_at.filter(|_| shown.instance_state.as_deref() == Some("running")) {
                let profiles = machine.metadata.label(label::INSTANCE_TYPE).into_iter().map(Into::into).collect();
                census.successes.push((Demand { profiles, ..demand() }, at));
            }
        }
        Ok(census)
    }

    fn turn(&self, me: &Waiter, now: Time) -> Turn {
        let success = self.successes.iter().filter(|(room, _)| room.overlaps(&me.demand)).map(|(_, at)| *at).max();
        // By a clock that has been set back, every failure would come before it.
        let success = success.filter(|at| *at <= now);
        if success > Some(me.restart.at) {
            return Turn::Released;
        }
        let others = self.waiters.iter().filter(|it| it.machine != me.machine && it.demand.overlaps(&me.demand));
        let others: Vec<&Restart> = others.map(|it| &it.restart).collect();
        if others.iter().any(|it| it.is_under_way() && it.began.is_some_and(|at| now < later(at, LONGEST_TURN))) {
            return Turn::Taken;
        }
        let waiting = || others.iter().copied().filter(|it| !it.is_under_way() && Some(it.at) >= success);
        let tried = || waiting().chain([&me.restart]).filter(|it| it.tries > 0);
        let tries = tried().map(|it| it.tries).max().unwrap_or(0);
        let after_last = tried().map(|it| later(it.at, Restart::pause(tries))).max();
        let due = after_last.into_iter().fold(later(me.restart.at, Restart::pause(0)), Time::max);
        let due = if waiting().any(|it| it.at < me.restart.at) { later(due, HEAD_START) } else { due };
        if now < due { Turn::From(due) } else { Turn::Granted(tries.saturating_add(1)) }
    }
}

#[derive(Default)]
struct State {
    census: Option<Census>,
    granted: Vec<(MachineKey, Demand, Monotonic)>,
}

/// Hands out turns. The lock is held from the census to the grant, so that concurrent passes cannot both get one.
#[derive(Default)]
pub(super) struct Shortages(tokio::sync::Mutex<State>);

impl Shortages {
    pub(super) async fn ask(&self, host: &dyn Host, me: &Waiter, now: Reading) -> Result<Turn, HostError> {
        let State { census, granted } = &mut *self.0.lock().await;
        let census = match census.take().filter(|it| now.monotonic.since(it.taken_at) < CENSUS_LIFETIME) {
            Some(recent) => census.insert(recent),
            None => census.insert(Census::take(host, now.monotonic).await?),
        };
        granted.retain(|(.., at)| now.monotonic.since(*at) < GRANT_LIFETIME);
        let is_taken = granted.iter().any(|(machine, demand, _)| *machine != me.machine && demand.overlaps(&me.demand));
        Ok(match census.turn(me, now.wall) {
            Turn::Granted(_) if is_taken => Turn::Taken,
            turn @ Turn::Granted(_) => {
                granted.push((me.machine.clone(), me.demand.clone(), now.monotonic));
                turn
            }
            turn => turn,
        })
    }
}
