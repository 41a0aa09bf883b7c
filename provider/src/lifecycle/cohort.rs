//! Cohorts: when every new machine is stuck for one reason, only a few spend their second chance on finding that out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use super::host::{Host, HostError};
use super::report::Cohort;
use crate::boot::UserData;
use crate::clock::{Reading, later};
use crate::machine::names::{label, provider_condition, secret_key};
use crate::machine::{Machine, MachineKey, ProviderSpec, Record};
use crate::{Monotonic, Time};

/// Ignition retries for ever, so once its server is back many held machines boot by themselves, at first unseen.
const RELEASE_DELAY: Duration = Duration::from_secs(5 * 60);
/// A census reads every Machine, so one serves all the passes of a few seconds.
const CENSUS_LIFETIME: Duration = Duration::from_secs(5);
/// How long a slot stays reserved for a write that no census shows.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(5 * 60);

impl Cohort {
    pub(super) fn of(machine: &Machine, spec: &ProviderSpec, source: Option<String>) -> Self {
        Self {
            namespace: machine.metadata.namespace.clone(),
            cluster: machine.metadata.label(label::CLUSTER).unwrap_or_default().into(),
            zone: spec.zone.clone(),
            image: spec.image.clone(),
            source,
        }
    }
}

/// An overdue Machine that asks to be replaced.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Candidate {
    pub machine: MachineKey,
    pub cohort: Cohort,
    /// The name of the Secret from which its Ignition source was read.
    pub secret: Option<String>,
    pub deadline: Time,
    pub period: Duration,
    pub slots: u32,
}

/// The cohort's answer.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Admission {
    /// Go ahead, as a trial.
    Trial,
    /// A sibling joined after the candidate's deadline. Go ahead from this time.
    Released(Time),
    /// These trials have the slots. One more may start at `next`.
    Held { trials: Vec<String>, next: Time },
}

#[derive(Debug, Clone)]
struct Trial {
    machine: MachineKey,
    started: Time,
}

/// `joins` is sorted.
fn admit(candidate: &Candidate, joins: &[Time], mut trials: Vec<&Trial>, now: Time) -> Admission {
    if let Some(join) = joins.get(joins.partition_point(|join| *join <= candidate.deadline)) {
        return Admission::Released(later(*join, RELEASE_DELAY));
    }
    trials.retain(|trial| trial.machine != candidate.machine);
    trials.sort_by_key(|trial| (trial.started, &trial.machine));
    let next = trials.last().map_or(now, |last| later(last.started, candidate.period));
    if trials.len() < candidate.slots as usize || now >= next {
        return Admission::Trial;
    }
    Admission::Held { trials: trials.iter().map(|trial| trial.machine.name.clone()).collect(), next }
}

/// The cohorts as the stored Machines show them.
#[derive(Default)]
struct Census {
    taken_at: Monotonic,
    joins: HashMap<Cohort, Vec<Time>>,
    trials: HashMap<Cohort, Vec<Trial>>,
    /// The Machines that have not joined, each with the start of the trial that it shows.
    waiting: HashMap<MachineKey, Option<Time>>,
    /// The Ignition source in each Secret, by namespace and name.
    sources: HashMap<(String, Option<String>), Option<String>>,
}

impl Census {
    async fn take(host: &dyn Host, now: Reading) -> Result<Self, HostError> {
        let mut census = Self { taken_at: now.monotonic, ..Self::default() };

        for machine in host.machines().await? {
            let record = machine.record().unwrap_or_default();
            let waiting = !machine.is_deleting() && !machine.has_joined_by(&record);
            let trial = trial_start(&machine, &record).filter(|_| waiting);
            if waiting {
                census.waiting.insert(machine.key(), trial);
            }
            if trial.is_none() && record.joined_at.is_none() {
                continue;
            }
            let spec = machine.spec.provider().spec;
            let secret = (machine.metadata.namespace.clone(), spec.user_data_secret.clone());
            if !census.sources.contains_key(&secret) {
                census.sources.insert(secret.clone(), source(host, &secret.0, secret.1.as_deref(), now.wall).await?);
            }
            let key = Cohort::of(&machine, &spec, census.sources.get(&secret).cloned().flatten());
            match trial {
                Some(started) => census.trials.entry(key).or_default().push(Trial { machine: machine.key(), started }),
                None => census.joins.entry(key).or_default().extend(record.joined_at),
            }
        }
        census.joins.values_mut().for_each(|joins| joins.sort());
        Ok(census)
    }

    /// Whether a reservation must stand in for `trial`. A request that a crash cut short can still show an earlier one.
    fn lacks(&self, trial: &Trial) -> bool {
        let is_earlier = |shown: Time| shown.timestamp() < trial.started.timestamp();
        self.waiting.get(&trial.machine).is_some_and(|shown| shown.is_none_or(is_earlier))
    }

    /// A Secret can change or go between two reads, and the Machines that share it must still count as one cohort.
    fn cohort_of(&self, candidate: &Candidate) -> Cohort {
        let counted = self.sources.get(&(candidate.machine.namespace.clone(), candidate.secret.clone()));
        Cohort { source: counted.unwrap_or(&candidate.cohort.source).clone(), ..candidate.cohort.clone() }
    }
}

/// The Go provider knows no cohorts, so each of its replacements counts as a trial.
fn trial_start(machine: &Machine, record: &Record) -> Option<Time> {
    match &record.replacement {
        Some(replacement) => replacement.trial.then_some(replacement.at),
        None => machine.status.provider_status.condition(provider_condition::REPLACEMENT)?.last_transition_time,
    }
}

async fn source(
    host: &dyn Host,
    namespace: &str,
    secret: Option<&str>,
    now: Time,
) -> Result<Option<String>, HostError> {
    let Some(name) = secret else { return Ok(None) };
    match host.secret(namespace, name, secret_key::USER_DATA).await {
        Ok(data) => Ok(UserData::read(secrecy::ExposeSecret::expose_secret(&data), now).source),
        Err(HostError::Missing(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// A slot that is kept for a Machine until a census shows its trial.
struct Reservation {
    cohort: Cohort,
    trial: Trial,
    made: Monotonic,
    /// The passes whose write has started the trial, or still may. A later pass that fails says nothing of theirs.
    claims: u32,
}

/// Hands out trial slots.
#[derive(Default)]
pub(super) struct Cohorts {
    /// Held from counting the trials to reserving a slot, so that concurrent passes cannot overfill a cohort.
    census: tokio::sync::Mutex<Option<Census>>,
    reserved: parking_lot::Mutex<HashMap<MachineKey, Reservation>>,
}

impl Cohorts {
    pub(super) async fn ask(
        &self,
        host: &dyn Host,
        candidate: &Candidate,
        reserve: bool,
        now: Reading,
    ) -> Result<Admission, HostError> {
        let mut held = self.census.lock().await;
        let census = match held
            .take()
            .filter(|census| (census.taken_at..census.taken_at + CENSUS_LIFETIME).contains(&now.monotonic))
        {
            Some(census) => held.insert(census),
            None => {
                let census = held.insert(Census::take(host, now).await?);
                self.reserved.lock().retain(|_, Reservation { trial, made, .. }| {
                    census.lacks(trial) && now.monotonic.since(*made) < RESERVATION_LIFETIME
                });
                census
            }
        };
        let mut reserved = self.reserved.lock();
        let pending = reserved.values().filter(|slot| slot.cohort == candidate.cohort).map(|slot| &slot.trial);
        let cohort = census.cohort_of(candidate);
        let stored = census.trials.get(&cohort).into_iter().flatten();
        let trials = stored.filter(|trial| !reserved.contains_key(&trial.machine)).chain(pending).collect();
        let joins = census.joins.get(&cohort).map_or(&[][..], Vec::as_slice);
        let admission = admit(candidate, joins, trials, now.wall);
        if reserve && admission == Admission::Trial {
            let claims = reserved.get(&candidate.machine).map_or(0, |slot| slot.claims).saturating_add(1);
            let trial = Trial { machine: candidate.machine.clone(), started: now.wall };
            let slot = Reservation { cohort: candidate.cohort.clone(), trial, made: now.monotonic, claims };
            reserved.insert(candidate.machine.clone(), slot);
        }
        Ok(admission)
    }

    /// Withdraws the claim of a pass that is known not to have started a trial.
    pub(super) fn cancel(&self, machine: &MachineKey) {
        if let Entry::Occupied(mut slot) = self.reserved.lock().entry(machine.clone()) {
            slot.get_mut().claims -= 1;
            if slot.get().claims == 0 {
                slot.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_stands_until_a_census_shows_that_very_trial() {
        let at = |millis| Time::from_timestamp_millis(millis).unwrap();
        let trial = Trial { machine: Machine::default().key(), started: at(60_500) };
        for (shown, stands) in [(None, true), (Some(at(10_000)), true), (Some(at(60_000)), false)] {
            let census = Census { waiting: [(trial.machine.clone(), shown)].into(), ..Census::default() };
            assert_eq!(census.lacks(&trial), stands, "{shown:?}");
        }
        assert!(!Census::default().lacks(&trial));
    }
}
