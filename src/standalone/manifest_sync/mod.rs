//! Keeps the stored fleet as the manifests say, one round at a time.

mod apply;
pub(super) mod debounce;
pub(super) mod delete_delay;
mod edits;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::{Connector, Endpoints};
use ibmcloud_provider::machine::{Machine, MachineKey, ProviderSpec, Settings};
use tokio::time::{Instant, sleep};

use self::apply::apply;
use self::debounce::{Debounce, QUIET};
use self::delete_delay::{DeleteDelay, Losses};
use super::fleet::Fleet;
use super::guard::{FailedCheck, Findings, Guard, Scope};
use super::host::{NewMessages, Passes, Report, StandaloneHost};
use super::local_user_data::LocalUserData;
use super::plan::{Change, Plan, Terms, plan, plan_displacing};
use super::preflight::{Permits, preflight};
use super::state::Edit;
use crate::manifests::{Fingerprint, Manifests, Sources};

pub(crate) use apply::permitted;

/// How soon the cloud is asked again after it gave no answer, or one that holds a change back.
const RETRY: Duration = Duration::from_secs(5);

/// Where the manifests come from, and what may be done for them.
pub(super) struct SyncConfig {
    pub sources: Sources,
    pub endpoints: Option<Endpoints>,
    pub permits: Permits,
    pub delete_delay: Duration,
    /// What the flags set.
    pub settings: Settings,
    pub connector: Arc<dyn Connector>,
    pub clock: Arc<dyn Clock>,
}

/// What keeps the fleet from matching the manifests.
#[derive(Debug, Default)]
pub(super) struct Obstacles {
    /// Why the files as they are now are not used.
    pub refusal: Option<String>,
    /// Why something is not added unless a person decides.
    pub conflicts: Vec<String>,
    pub failed_checks: Vec<FailedCheck>,
    /// Why a rollout or a recovery has stopped.
    pub halts: Vec<String>,
}

impl Obstacles {
    pub(super) fn messages(&self) -> Vec<String> {
        let failed_checks = self.failed_checks.iter().map(ToString::to_string);
        self.refusal.iter().chain(&self.conflicts).chain(&self.halts).cloned().chain(failed_checks).collect()
    }
}

pub(super) struct ManifestSync<'a> {
    config: SyncConfig,
    host: &'a StandaloneHost,
    files: Debounce<Fingerprint>,
    /// An edit that is refused or delayed, and when to evaluate it again: the cause can end without another edit.
    pending: Option<(Manifests, Instant)>,
    delay: DeleteDelay,
    /// The Machines that the last edit was known to delete. `None` under the manifests that the loop started with.
    known_deletions: Option<BTreeSet<MachineKey>>,
    /// The wait for any others.
    second_delay: DeleteDelay,
    /// The keys have been seen to work since the manifests last changed.
    keys_work: bool,
    ask_again: Instant,
    /// The first round checks every set, and later ones only additions.
    scope: Scope,
    /// The last round found nothing to change.
    is_done: bool,
    /// When to plan again even if nothing has changed.
    plan_again: Option<Instant>,
    pub obstacles: Obstacles,
    diagnostics: NewMessages,
    key_notes: NewMessages,
    local_user_data: LocalUserData,
    notes: NewMessages,
    warnings: NewMessages,
}

impl<'a> ManifestSync<'a> {
    /// Reads the manifests and puts them in force, or says why the loop cannot start.
    pub(super) async fn start(config: SyncConfig, host: &'a StandaloneHost) -> anyhow::Result<Self> {
        let (fingerprint, manifests) = loop {
            let fingerprint = config.sources.fingerprint();
            let manifests = config.load().map_err(|error| anyhow!(error))?;
            let fleet = host.store.fleet().clone();
            if !fleet.machines.is_empty()
                && !plan(&manifests, &fleet, &Terms { may_roll: false, ..config.terms() }).changes.is_empty()
            {
                sleep(QUIET).await;
            }
            if config.sources.fingerprint() == fingerprint {
                break (fingerprint, manifests);
            }
        };
        let mut sync = Self {
            delay: DeleteDelay::new(config.delete_delay),
            known_deletions: None,
            second_delay: DeleteDelay::new(config.delete_delay),
            config,
            host,
            files: Debounce::new(fingerprint),
            pending: None,
            keys_work: false,
            ask_again: Instant::now(),
            scope: Scope::AllSets,
            is_done: false,
            plan_again: None,
            obstacles: Obstacles::default(),
            diagnostics: NewMessages::default(),
            key_notes: NewMessages::default(),
            local_user_data: LocalUserData::default(),
            notes: NewMessages::default(),
            warnings: NewMessages::default(),
        };
        // The user has just chosen these files, so the delete delay does not apply.
        let keys_work = sync.check(&manifests).await.map_err(|refusal| anyhow!(refusal))?;
        sync.put_in_force(manifests, keys_work).await.map_err(|refusal| anyhow!(refusal))?;
        // The flag covers only the manifests at the start, not a file that goes missing later.
        sync.config.permits.accept_endpoints = false;
        Ok(sync)
    }

    /// Whether `fleet` is as the files say, with no edit under way.
    pub(super) fn is_in_sync_with(&self, fleet: &Fleet) -> bool {
        self.files_are_in_force() && plan(&self.host.manifests.lock(), fleet, &self.config.terms()).changes.is_empty()
    }

    fn files_are_in_force(&self) -> bool {
        !self.files.is_changing() && self.obstacles.refusal.is_none() && self.pending.is_none()
    }

    /// Whether an edit has been seen that does not count yet.
    pub(super) fn awaits_edit(&self) -> bool {
        self.files.is_changing()
    }

    /// Whether the last round left nothing to do and nothing to ask again.
    pub(super) fn is_done(&self) -> bool {
        self.is_done && self.keys_work && self.plan_again.is_none_or(|again| Instant::now() < again)
    }

    /// Why `manifests` may not be used, or else whether their keys were seen to work.
    async fn check(&self, manifests: &Manifests) -> Result<bool, String> {
        let fleet = self.host.store.fleet().clone();
        let mut found =
            Findings { conflicts: preflight(manifests, &fleet, self.config.permits), ..Findings::default() };
        if found.conflicts.is_empty() {
            found = self.guard(manifests).accounts(&fleet).await;
        }
        if found.conflicts.is_empty() { Ok(found.failed_checks.is_empty()) } else { Err(found.conflicts.join("\n")) }
    }

    async fn put_in_force(&mut self, mut manifests: Manifests, keys_work: bool) -> Result<(), String> {
        let fleet = self.host.store.fleet().clone();
        let mut after = fleet.clone();
        after.take_user_data(&manifests);
        if fleet.endpoints.as_ref() != Some(&manifests.endpoints) || after.user_data != fleet.user_data {
            let new = manifests.clone();
            let bind = move |edit: &Edit, fleet: &Fleet| {
                edit.bind_endpoints(&new.endpoints).and_then(|()| edit.take_user_data(fleet.clone(), &new))
            };
            if let Err(error) = self.host.store.change(bind).await {
                self.pending = Some((manifests, Instant::now() + RETRY));
                return Err(error.to_string());
            }
        }
        self.report_on(&manifests, &fleet);
        // These hold the parsed files, which for a thousand Machines is many megabytes.
        manifests.declared = Vec::new();
        *self.host.manifests.lock() = Arc::new(manifests);
        (self.keys_work, self.is_done, self.ask_again) = (keys_work, false, Instant::now());
        Ok(())
    }

    fn report_on(&mut self, manifests: &Manifests, fleet: &Fleet) {
        let report = &*self.host.reporter;
        let warnings: Vec<String> = manifests.warnings.iter().map(ToString::to_string).collect();
        self.diagnostics.update(&warnings, |text| report(Report::Diagnostic(text)));

        let secret = |namespace: &str, spec: &ProviderSpec| (namespace.to_owned(), spec.credentials_secret.clone());
        let written = manifests.declared.iter().map(|declared| secret(&declared.key.namespace, &declared.spec));
        let stored = |machine: &Arc<Machine>| secret(&machine.metadata.namespace, &machine.spec.provider().spec);
        let secrets: BTreeSet<_> = written.chain(fleet.machines.values().map(stored)).collect();
        let notices = secrets.iter().filter_map(|(namespace, name)| {
            manifests.api_key(namespace, name.as_deref(), self.host.api_key.as_ref()).ok()?.notice
        });
        self.key_notes.update(&notices.collect::<Vec<_>>(), |text| report(Report::Note(text)));

        let local = LocalUserData::find(manifests, fleet, &self.host.guests.boot_check, &self.config.settings);
        self.local_user_data.update(local).iter().for_each(|text| report(Report::Note(text)));
    }

    fn guard<'b>(&'b self, manifests: &'b Manifests) -> Guard<'b> {
        Guard { connector: &*self.config.connector, manifests, api_key: self.host.api_key.as_ref() }
    }

    /// Makes the changes that the manifests in force call for, as far as they may be made.
    pub(super) async fn converge(&mut self, passes: &Passes<'_>) {
        let (manifests, fleet) = (self.host.manifests.lock().clone(), self.host.store.fleet().clone());
        if fleet.rollouts.values().any(|rollout| rollout.request.is_some()) {
            // A request means the files as they were when it was made, which may be since the last look at them.
            self.files.see(self.config.sources.fingerprint(), Instant::now());
        }
        // Whoever edits the files in mid-rollout may be trying to stop it.
        let may_roll = self.files_are_in_force() && passes.know_each_vsi();
        let are_files_refused = self.obstacles.refusal.is_some() && !self.files.is_changing();
        let (mut terms, report) = (Terms { may_roll, are_files_refused, ..self.config.terms() }, &*self.host.reporter);
        let planned = plan(&manifests, &fleet, &terms);
        // Deletions are chosen by status, so no Machine with a VSI may have a pass pending.
        let may_delete = passes.know_each_vsi() && self.may_delete(&planned, &fleet);
        let Plan { mut changes, notes, warnings, depends_on_time, .. } = planned;
        self.obstacles.halts = warnings;
        let pause = if passes.know_each_vsi() { RETRY } else { Duration::ZERO };
        self.plan_again = depends_on_time.then(|| Instant::now() + pause);
        self.notes.update(&notes, |text| report(Report::Note(text)));
        self.is_done = changes.is_empty();
        changes.retain(|change| may_delete || !change.action.deletes());

        let scope = std::mem::replace(&mut self.scope, Scope::Additions);
        let found = self.ask(&manifests, &fleet, &changes, scope).await;
        if !found.outdated.is_empty() {
            passes.wake_all(|machine| found.outdated.contains(&machine.key()));
        }
        let has_conflicts = !self.obstacles.conflicts.is_empty();
        // The flag covers only the VSIs at the start, not those that another operator creates later.
        self.config.permits.adopt &= changes.iter().any(|change| change.action.adds());
        // Manifests that keep the loop from starting may be the wrong ones, and must leave no trace.
        if (changes.is_empty() && found.displaced.is_empty()) || (has_conflicts && scope == Scope::AllSets) {
            return;
        }
        drop(changes);
        let (known_deletions, rollouts) = (self.known_deletions.clone(), fleet.rollouts);
        // Planned again within the transaction: passes and other commands have written meanwhile.
        let work = move |edit: &Edit, fleet: &Fleet| {
            if fleet.rollouts != rollouts {
                (terms.may_roll, terms.are_files_refused) = (false, false);
            }
            let mut plan = plan_displacing(&manifests, fleet, &terms, &found.displaced);
            let are_known = known_deletions
                .is_none_or(|known_deletions| Losses::beyond(&known_deletions, &plan, fleet).joined.is_empty());
            plan.changes.retain(|change| (may_delete && are_known && !has_conflicts) || !change.action.deletes());
            apply(edit, fleet, plan.changes, &found.cleared)
        };
        // The store reports its own failures, and the next round tries again.
        for change in self.host.store.change(work).await.unwrap_or_default() {
            report(Report::Change(&change));
        }
    }

    /// Asks the guard about `changes`, unless it has just failed to clear some. What it holds back goes to `obstacles`.
    async fn ask(&mut self, manifests: &Manifests, fleet: &Fleet, changes: &[Change], scope: Scope) -> Findings {
        let mut found = Findings::default();
        let has_questions =
            !self.keys_work || scope == Scope::AllSets || changes.iter().any(|change| change.action.is_guarded());
        if has_questions && Instant::now() < self.ask_again {
            return found;
        }
        if !self.keys_work {
            found = self.guard(manifests).accounts(fleet).await;
            self.keys_work = found.conflicts.is_empty() && found.failed_checks.is_empty();
        }
        if has_questions {
            self.guard(manifests).clear(fleet, changes, self.config.permits.adopt, scope, &mut found).await;
        }
        if !found.conflicts.is_empty() || !found.failed_checks.is_empty() {
            self.ask_again = Instant::now() + RETRY;
        }
        self.obstacles.conflicts = std::mem::take(&mut found.conflicts);
        self.obstacles.failed_checks = std::mem::take(&mut found.failed_checks);
        found
    }

    /// Warns of the obstacles that are new.
    pub(super) fn warn(&mut self) {
        self.warnings.update(&self.obstacles.messages(), |text| (self.host.reporter)(Report::Warning(text)));
    }
}

impl SyncConfig {
    fn terms(&self) -> Terms {
        Terms { prune: self.permits.prune, ..Terms::new(self.settings.clone(), self.clock.now()) }
    }

    fn load(&self) -> Result<Manifests, String> {
        let mut manifests = self.sources.load().map_err(|found| format!("the manifests cannot be used:\n{found}"))?;
        if let Some(endpoints) = &self.endpoints {
            manifests.endpoints.clone_from(endpoints);
        }
        Ok(manifests)
    }
}
