//! Makes a backup the state. See `docs/backup.md`.
//!
//! All the work is done on a private copy: `survey` reads the cloud, `align` decides, and only then is the state replaced.

mod align;
mod outlook;
mod step;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail, ensure};
use ibmcloud_provider::Time;

use self::align::{Aligned, align};
use self::outlook::Outlook;
use self::step::Step;
use self::survey::Survey;
use super::fleet::{Fleet, Subject, set_of};
use super::guard::Guard;
use super::preflight::endpoint_mismatch;
use super::state::{Backup, Edit, Fault, LockedDir, State};
use crate::manifests::Kind;

/// A request to restore.
pub(crate) struct Restore<'a> {
    pub source: &'a Path,
    pub dir: &'a Path,
    /// Its connector should refuse writes, though none is tried.
    pub guard: Guard<'a>,
    pub accept_endpoints: bool,
    pub dry_run: bool,
}

/// What a restore has done, or would do.
pub(crate) struct Restored {
    pub made_at: Option<Time>,
    pub machines: usize,
    pub steps: Vec<(Subject, Step)>,
    pub outlook: Outlook,
    /// Where the state that it replaced is.
    pub kept: Option<PathBuf>,
}

impl Restore<'_> {
    pub(crate) async fn run(self, now: Time) -> anyhow::Result<Restored> {
        const UNCHANGED: &str = "nothing was restored";
        let mut backup = Backup::open(self.source).context(UNCHANGED)?;
        // Before the cloud is read, so that no loop changes it afterwards.
        let locked = (!self.dry_run).then(|| LockedDir::new(self.dir)).transpose().map_err(|error| match error.fault {
            Fault::InUse(process) => {
                anyhow!("a loop or a restore is running on {}{process}; stop it first", self.dir.display())
            }
            _ => error.into(),
        });
        let locked = locked.context(UNCHANGED)?;
        // Otherwise the next loop would take each adopted VSI to have the backup's user data, and so to be outdated.
        if !backup.fleet.user_data.is_empty() {
            backup.state.edit(now, |edit| edit.take_user_data(backup.fleet.clone(), self.guard.manifests))?;
            backup.fleet = backup.state.fleet()?;
        }
        // It may be absent or damaged, which is what a restore is for.
        let present = State::read_only(self.dir).and_then(|state| state.fleet()).unwrap_or_default();
        let (aligned, refusals) = self.aligned(&backup.fleet, &present, now).await.context(UNCHANGED)?;

        let mut outlook = Outlook::of(self.guard.manifests, &aligned, now);
        let unread = |why| format!("a pool cannot be read, so members added since the backup will stay behind: {why}");
        outlook.notes.extend(refusals.iter().map(unread));
        backup.state.edit(now, |edit| store(edit, &backup.fleet, &aligned)).context(UNCHANGED)?;
        let kept = locked.map(|locked| locked.replace_state(&backup.state, now)).transpose().with_context(|| {
            format!("cannot replace the state in {}; mend the cause and restore again", self.dir.display())
        })?;
        let Aligned { fleet, steps } = aligned;
        let machines = fleet.machines.values().filter(|machine| !machine.is_deleting()).count();
        Ok(Restored { made_at: backup.made_at, machines, steps, outlook, kept: kept.flatten() })
    }

    /// Also returns why pools could not be read.
    async fn aligned(&self, backup: &Fleet, present: &Fleet, now: Time) -> anyhow::Result<(Aligned, Vec<String>)> {
        let (manifests, mut fleet) = (self.guard.manifests, backup.clone());
        // A copy from before the first loop's start has neither.
        fleet.endpoints = fleet.endpoints.or_else(|| present.endpoints.clone());
        fleet.boot_watch = fleet.boot_watch.or_else(|| present.boot_watch.clone());
        // This comes first, as the key would go to other endpoints.
        if let Some(mismatch) = endpoint_mismatch(&fleet, &manifests.endpoints).filter(|_| !self.accept_endpoints) {
            bail!(mismatch);
        }
        fleet.endpoints = Some(manifests.endpoints.clone());
        let found = self.guard.accounts(&fleet).await;
        ensure!(found.conflicts.is_empty(), found.conflicts.join("\n"));
        if let Some(check) = found.failed_checks.first() {
            bail!("{check}");
        }
        let survey = Survey::take(self.guard, &fleet).await.context("cannot tell which VSIs there are")?;
        let aligned = align(manifests, &fleet, present, &survey, now).map_err(|found| anyhow!(found.join("\n")))?;
        Ok((aligned, survey.refusals))
    }
}

/// Writes how `aligned` differs from `backup`, which is what the state of `edit` holds.
fn store(edit: &Edit, backup: &Fleet, Aligned { fleet, steps }: &Aligned) -> Result<(), Fault> {
    edit.forget_rollouts()?;
    fleet.endpoints.iter().try_for_each(|endpoints| edit.bind_endpoints(endpoints))?;
    fleet.boot_watch.iter().try_for_each(|watch| edit.remember_watch(watch))?;
    for subject in backup.deleted.symmetric_difference(&fleet.deleted) {
        edit.keep_deleted(subject, fleet.deleted.contains(subject))?;
    }
    backup.sets.keys().filter(|key| !fleet.sets.contains_key(key)).try_for_each(|key| edit.remove_set(key))?;
    let mut uids = BTreeMap::new();
    for (key, set) in &fleet.sets {
        uids.insert(key, edit.put_set((**set).clone())?.metadata.uid.unwrap_or_default());
    }
    for key in backup.machines.keys().filter(|key| !fleet.machines.contains_key(key)) {
        edit.remove_machine(key)?;
    }
    for (key, machine) in fleet.machines.iter().filter(|(key, machine)| backup.machines.get(key) != Some(machine)) {
        let mut machine = (**machine).clone();
        // A set that is new has only now got its uid.
        let uid = set_of(&machine).and_then(|set| uids.get(&set));
        machine.metadata.owner_references.iter_mut().zip(uid).for_each(|(owner, uid)| owner.uid.clone_from(uid));
        match fleet.holds.get(key).filter(|until| backup.holds.get(key) != Some(until)) {
            Some(until) => edit.hold(machine, Some(*until))?,
            None => drop(edit.put_machine(machine)?),
        }
    }
    let mut of_machines = steps.iter().filter(|(subject, _)| subject.kind == Kind::Machine);
    of_machines.try_for_each(|(subject, step)| edit.note(&subject.key, "Restored", &step.to_string()))
}
