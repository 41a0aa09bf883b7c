//! One pass over one Machine: finds out and does what `decide` asks for, and decides nothing itself.

mod guest;
mod offline;
mod pools;

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret as _, SecretString};

pub(super) use self::offline::stored_instance;
use self::pools::{Balancers, Turn};
use super::action::{Action, Next};
use super::cohort::Cohorts;
use super::console::Consoles;
use super::decide::{Inputs, decide};
use super::evidence::Evidence;
use super::facts::{Facts, Lookup, Need};
use super::guest::GuestQuery;
use super::host::{Event, Host, HostError};
use super::neighbours::Neighbours;
use super::options::Options;
use super::probes::Probes;
use super::report::{Decision, Reasons, events_between};
use super::shortage::Shortages;
use crate::Clock;
use crate::actuator::{Actuator, Removal};
use crate::boot::UserData;
use crate::clock::Reading;
use crate::cloud::{Access, Cloud, CloudError, Connector, ErrorKind, Instance, InstanceStatus, NewInstance};
use crate::machine::names::secret_key;
use crate::machine::{Location, Machine, ProviderSpec, SpecReading};

/// A normal pass takes up to about 60 steps, and 15 more for each pool. The limit turns a fault in `decide` into a retry, not a hang.
const MOST_STEPS: usize = 400;

/// Is told of a write that succeeded: the Machine before and after it, and its events.
pub type OnWrite<'a> = &'a (dyn Fn(&Machine, &Machine, &[Event]) + Sync);

/// What the passes of one engine share.
pub(super) struct Context {
    pub connector: Arc<dyn Connector>,
    pub clock: Arc<dyn Clock>,
    pub options: Options,
    pub cohorts: Cohorts,
    pub consoles: Consoles,
    pub probes: Option<Probes>,
    pub neighbours: Neighbours,
    pub shortages: Shortages,
    pub balancers: Balancers,
}

impl Context {
    pub(super) async fn cloud(
        &self,
        host: &dyn Host,
        namespace: &str,
        spec: &ProviderSpec,
    ) -> Result<Arc<dyn Cloud>, CloudError> {
        self.connector.connect(&access(host, namespace, &spec.region, spec.credentials_secret.as_deref()).await?)
    }
}

async fn access(
    host: &dyn Host,
    namespace: &str,
    region: &str,
    credentials: Option<&str>,
) -> Result<Access, CloudError> {
    let api_key = host.api_key(namespace, credentials).await.map_err(as_cloud_error)?;
    let endpoints = host.endpoints().await.map_err(as_cloud_error)?;
    Ok(Access { namespace: namespace.into(), api_key, region: region.into(), endpoints })
}

pub(super) struct Pass<'a> {
    engine: &'a Context,
    host: &'a dyn Host,
    on_write: OnWrite<'a>,
    /// As it is stored, for all we know.
    pub machine: Machine,
    reading: SpecReading,
    pub facts: Facts,
    /// The very user data that was checked is the one that is sent.
    user_data: Option<SecretString>,
    turns: Vec<Turn<'a>>,
    steps: usize,
    pub is_preview: bool,
    /// What stands in for the cloud, in a preview that may not ask it.
    pub stored_vsi: Option<Instance>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(engine: &'a Context, host: &'a dyn Host, machine: &Machine, on_write: OnWrite<'a>) -> Self {
        let (reading, facts) = (machine.spec.provider(), Facts::default());
        Self {
            engine,
            host,
            on_write,
            machine: machine.clone(),
            reading,
            facts,
            user_data: None,
            turns: Vec::new(),
            steps: 0,
            is_preview: false,
            stored_vsi: None,
        }
    }

    /// Finds things out until there is a decision.
    pub(super) async fn decide(&mut self) -> Result<Decision, HostError> {
        let record = self.machine.record();
        while self.steps < MOST_STEPS {
            self.steps += 1;
            self.collect_answers();
            let (options, now) = (&self.engine.options, self.engine.clock.now());
            match decide(&Inputs::new(&self.machine, &self.reading, &self.facts, options, now), &record) {
                Ok(decision) => return Ok(decision),
                Err(need) => self.find(need).await,
            }
        }
        Err(HostError::Unavailable(format!("the pass came to no end in {MOST_STEPS} steps")))
    }

    /// Writes what has changed: the spec first, as it has the record.
    pub(super) async fn store(
        &mut self,
        Decision { machine: new, reasons, next, .. }: &Decision,
    ) -> Result<(), HostError> {
        if (&new.metadata, &new.spec) != (&self.machine.metadata, &self.machine.spec) {
            let after = Machine { status: self.machine.status.clone(), ..new.clone() };
            let stored = self.host.write_spec(&self.machine, &after).await?;
            self.stored(&after, stored, reasons);
        }
        if new.status != self.machine.status && *next != Next::Act(Action::Release) {
            let after = Machine { status: new.status.clone(), ..self.machine.clone() };
            let stored = self.host.write_status(&self.machine, &after).await?;
            self.stored(&after, stored, reasons);
        }
        (self.facts.created, self.facts.restarted, self.facts.member_changed) = (None, None, None);
        Ok(())
    }

    fn stored(&mut self, written: &Machine, stored: Machine, reasons: &Reasons) {
        let events = events_between(&self.machine, written, reasons);
        (self.on_write)(&self.machine, &stored, &events);
        for event in events {
            let (machine, reason, text) = (written.key(), &event.reason, &event.message);
            match event.warning {
                true => tracing::warn!(%machine, %reason, "{text}"),
                false => tracing::info!(%machine, %reason, "{text}"),
            }
            self.host.record_event(written, event);
        }
        self.machine = stored;
    }

    async fn access(&self, location: &Location) -> Result<Access, CloudError> {
        self.may_call_cloud()?;
        access(self.host, &self.machine.metadata.namespace, &location.region, location.credentials.as_deref()).await
    }

    async fn cloud(&self, location: &Location) -> Result<Arc<dyn Cloud>, CloudError> {
        self.engine.connector.connect(&self.access(location).await?)
    }

    async fn spec_cloud(&self) -> Result<Arc<dyn Cloud>, CloudError> {
        self.may_call_cloud()?;
        self.engine.cloud(self.host, &self.machine.metadata.namespace, &self.reading.spec).await
    }

    async fn find(&mut self, need: Need) {
        let Some(need) = self.recall(need) else { return };
        let (host, now) = (self.host, Reading::of(&*self.engine.clock));
        match need {
            Need::SetAnnotations(set) => {
                self.facts.set_annotations = Some(host.set_annotations(&self.machine.metadata.namespace, &set).await);
            }
            Need::SpecVpc => {
                self.facts.spec_vpc = Some(async { self.spec_cloud().await?.find_vpc(&self.reading.spec).await }.await);
            }
            Need::VpcReadable(location) => {
                let readable = async { self.cloud(&location).await?.read_vpc(&location.vpc_id).await }.await;
                // The credential may have regained access only since the 404, so the VSI is read once more.
                self.facts.by_id.take_if(|_| readable.is_ok());
                self.facts.vpc_readable = Some(readable);
            }
            Need::ById { location, id, max_age } => {
                let result = self.read(&location, Some(&id), max_age).await;
                self.facts.by_id = Some(Lookup { subject: id, max_age, result });
            }
            Need::ByName { location, max_age } => {
                let result = self.read(&location, None, max_age).await;
                self.facts.by_name = Some(Lookup { subject: location.vpc_id, max_age, result });
            }
            Need::UserData => self.facts.user_data = Some(self.read_user_data().await),
            Need::Obstacles { max_age } => {
                let obstacles = match self.spec_cloud().await {
                    Ok(cloud) => cloud.obstacles(&self.reading.spec, max_age).await,
                    Err(error) => vec![error],
                };
                self.facts.obstacles = Some((max_age, obstacles));
            }
            Need::Guest { ids, address, fresh } => {
                let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
                let query = GuestQuery::new(&self.machine, &ids, address, fresh);
                self.facts.guest = Some((fresh, host.guest_evidence(&query).await));
                // The console goes on printing, and costs nothing to look at again.
                self.facts.console.take_if(|_| fresh);
            }
            Need::Probe { target, fresh } => self.probe(&target, fresh, now.monotonic).await,
            Need::Neighbours { ports } => self.try_neighbours(&ports, now.monotonic).await,
            Need::HangUp => {
                self.engine.consoles.hang_up(&self.machine.key());
                self.facts.hung_up = true;
            }
            Need::Console { id, wish } => self.look_at_console(&id, wish).await,
            Need::Admission { candidate, reserve } => {
                self.facts.admission = Some((reserve, self.engine.cohorts.ask(host, &candidate, reserve, now).await));
            }
            Need::Tags { location, crn } => {
                self.facts.tags = Some(async { self.cloud(&location).await?.tags(&crn).await }.await);
            }
            Need::Turn(waiter) => self.facts.turn = Some(self.engine.shortages.ask(host, &waiter, now).await),
            Need::NamedPool { location, wanted, max_age } => self.find_pool(&location, wanted, max_age).await,
            Need::Pool { location, pool, max_age } => self.read_pool(&location, pool, max_age).await,
            Need::BalancerTurn(id) => self.take_turn(id),
        }
    }

    /// Reads a VSI by `id`, or else by the Machine's name.
    async fn read(
        &mut self,
        at: &Location,
        id: Option<&str>,
        max_age: Duration,
    ) -> Result<Option<Instance>, CloudError> {
        let cloud = self.cloud(at).await?;
        self.facts.account = cloud.account().await?;
        let found = match id {
            Some(id) => cloud.instance(&at.vpc_id, id, max_age).await,
            None => cloud.instance_named(&at.vpc_id, self.machine.name(), max_age).await,
        };
        self.facts.skew = cloud.skew();
        let Some(vsi) = found? else { return Ok(None) };
        if vsi.shows_that_it_ran() {
            self.facts.ran.insert(vsi.id.clone());
        }
        Ok(Some(self.without_user_data(vsi).await))
    }

    async fn without_user_data(&self, vsi: Instance) -> Instance {
        if vsi.reasons.is_empty() { vsi } else { vsi.without_user_data(&self.user_data_to_hide().await) }
    }

    /// A Secret that cannot be read hides nothing, and must not keep a VSI from being seen.
    async fn user_data_to_hide(&self) -> SecretString {
        let Some(name) = &self.reading.spec.user_data_secret else { return SecretString::default() };
        self.host.secret(&self.machine.metadata.namespace, name, secret_key::USER_DATA).await.unwrap_or_default()
    }

    async fn read_user_data(&mut self) -> Result<UserData, HostError> {
        let Some(name) = &self.reading.spec.user_data_secret else { return Ok(UserData::default()) };
        let data = self.host.secret(&self.machine.metadata.namespace, name, secret_key::USER_DATA).await?;
        self.facts.fingerprint = UserData::fingerprint(&data, &self.engine.options.fingerprint_key);
        Ok(UserData::read(self.user_data.insert(data).expose_secret(), self.engine.clock.now()))
    }

    pub(super) async fn act(&mut self, action: Action) {
        match action {
            Action::Create(location) => {
                let new = NewInstance::new(
                    self.machine.name(),
                    &location.vpc_id,
                    &self.reading.spec,
                    self.user_data.as_ref(),
                );
                let created = async {
                    let vsi = Actuator::new(self.cloud(&location).await?).launch(new).await?;
                    Ok(self.without_user_data(vsi).await)
                };
                self.facts.created = Some(created.await);
                // What was seen before the request says nothing of the VSI that it made.
                (self.facts.by_name, self.facts.kept) = (None, None);
                self.facts.forget_signs();
            }
            Action::Delete { location, id, evidence } => {
                let removal =
                    async { Actuator::new(self.cloud(&location).await?).remove(&location.vpc_id, &id).await }.await;
                self.note_removal(id, removal);
                if let Some(evidence) = evidence {
                    let _ = self.keep(*evidence).await;
                }
            }
            Action::Stop { ref location, ref id } => {
                let outcome = async { self.cloud(location).await?.stop(&location.vpc_id, id).await }.await;
                self.note_restart(action, outcome);
            }
            Action::Resize { ref location, ref id, ref profile } => {
                let outcome = async { self.cloud(location).await?.resize(&location.vpc_id, id, profile).await }.await;
                self.note_restart(action, outcome);
            }
            Action::Start { ref location, ref id } => {
                let outcome = async { self.cloud(location).await?.start(&location.vpc_id, id).await }.await;
                self.note_restart(action, outcome);
            }
            Action::AddMember(member) => self.add_member(*member).await,
            Action::RemoveMember { member, id } => self.remove_member(*member, &id).await,
            Action::Retag { location, crn, attach, detach } => {
                self.facts.retagged =
                    Some(async { self.cloud(&location).await?.retag(&crn, &attach, &detach).await }.await);
            }
            Action::Drain(node) => {
                let result = self.host.drain(&node).await;
                self.facts.drained.insert(node, result);
            }
            Action::DeleteNode(node) => {
                let result = self.host.delete_node(&node).await;
                self.facts.nodes_deleted.insert(node.name, result);
            }
            Action::KeepEvidence(evidence) => self.facts.kept = Some(self.keep(*evidence).await),
            Action::Release => {}
        }
    }

    /// The VSI is read again, and a turn serves one try.
    fn note_restart(&mut self, action: Action, outcome: Result<(), CloudError>) {
        (self.facts.restarted, self.facts.by_id, self.facts.turn) = (Some((action, outcome)), None, None);
    }

    /// The answer to a delete is also news of the VSI, which saves reading it.
    fn note_removal(&mut self, id: String, removal: Result<Removal, CloudError>) {
        if let Ok(removal) = removal {
            let going = self.facts.instance().filter(|_| removal == Removal::UnderWay).cloned();
            let result = Ok(going.map(|vsi| Instance { status: InstanceStatus::Deleting, ..vsi }));
            self.facts.by_id = Some(Lookup { subject: id, max_age: Duration::ZERO, result });
        }
        self.facts.deleted = Some(removal.map(drop));
    }

    async fn keep(&self, evidence: Evidence) -> Result<(), HostError> {
        let console = self.engine.consoles.text(&self.machine.key(), &evidence.instance_id);
        let kept = self.host.keep_evidence(&Evidence { console, ..evidence }).await;
        kept.inspect_err(|error| tracing::warn!(machine = %self.machine.key(), %error, "evidence could not be kept"))
    }
}

/// A host's failure to supply what a cloud call needs, as that call's error.
fn as_cloud_error(error: HostError) -> CloudError {
    let kind = if matches!(error, HostError::Missing(_)) { ErrorKind::Denied } else { ErrorKind::RetryLater };
    CloudError::new(kind, error.to_string())
}
