//! Follows the files under a running loop: an edit is refused, delayed or put in force.

use std::time::Duration;

use ibmcloud_provider::machine::format_duration;
use tokio::time::Instant;

use super::{Keeper, RETRY};
use crate::manifests::Manifests;
use crate::standalone::delete_delay::{Losses, Ruling, victims};
use crate::standalone::{Fleet, Plan, Report, plan};

impl Keeper<'_> {
    /// A line that says so, if an edit waits for the delete delay.
    pub(in crate::standalone) fn delayed_edit(&self) -> Option<String> {
        let is_delayed = self.pending.is_some() && self.obstacles.refusal.is_none();
        is_delayed.then(|| "an edit that deletes Machines waits for --delete-delay".into())
    }

    /// Looks at the files. True if other manifests are now in force.
    pub(in crate::standalone) async fn follow_files(&mut self) -> bool {
        let edit = if self.files.has_settled_on(self.intake.sources.fingerprint(), Instant::now()) {
            self.pending = None;
            let edit = self.intake.load();
            // A write that began during the load.
            self.files.see(self.intake.sources.fingerprint(), Instant::now());
            Some(edit)
        } else {
            self.pending.take_if(|(_, again)| Instant::now() >= *again).map(|(manifests, _)| Ok(manifests))
        };
        let outcome = match edit.filter(|_| !self.files.is_changing()) {
            None => return false,
            Some(Ok(manifests)) => self.weigh(manifests).await,
            Some(Err(refusal)) => Err(refusal),
        };
        if outcome.is_err() {
            self.cancel_delay();
        }
        let is_in_force = outcome == Ok(true);
        self.obstacles.refusal = outcome.err().map(|why| format!("{why}\nThe last good manifests stay in force."));
        is_in_force
    }

    /// True if `edit` is now in force. The whole of it waits, so that undoing it leaves no trace.
    async fn weigh(&mut self, edit: Manifests) -> Result<bool, String> {
        let keys_work = match self.check(&edit).await {
            Ok(keys_work) => keys_work,
            Err(refusal) => {
                self.pending = Some((edit, Instant::now() + RETRY));
                return Err(refusal);
            }
        };
        let (fleet, prune) = (self.host.store.fleet().clone(), self.intake.permits.prune);
        let in_force = plan(&self.host.manifests.lock(), &fleet, prune);
        let edited = plan(&edit, &fleet, prune);
        let losses = Losses::of(&edited, &in_force, &fleet, &self.intake.settings);
        let wait = match self.delay.weigh(&losses, Instant::now()) {
            Ruling::Apply => Duration::ZERO,
            Ruling::Wait(left) => left,
            Ruling::Announce => {
                self.announce(&losses);
                self.delay.length
            }
        };
        // The check can take long, and the edit may have been undone meanwhile.
        self.files.see(self.intake.sources.fingerprint(), Instant::now());
        if !wait.is_zero() || self.files.is_changing() {
            self.pending = Some((edit, Instant::now() + wait));
            return Ok(false);
        }
        if losses.grave().is_empty() {
            self.cancel_delay();
        }
        self.put_in_force(edit, keys_work).await?;
        self.delay.end();
        self.weighed = Some(victims(&edited));
        (self.host.reporter)(Report::Note("the edited manifests are in force"));
        Ok(true)
    }

    fn announce(&self, losses: &Losses) {
        (self.host.reporter)(Report::Warning(&format!(
            "the edited manifests {}. The edit waits {} (--delete-delay), and undoing it cancels it. \
             A loop that is started anew does not wait.",
            losses.describe(),
            format_duration(self.delay.length)
        )));
    }

    /// Whether the deletions of `plan` have had their wait. They are not those of the edit if Machines have joined since.
    pub(super) fn may_delete(&mut self, plan: &Plan, fleet: &Fleet) -> bool {
        let Some(weighed) = &mut self.weighed else { return true };
        let losses = Losses::beyond(weighed, plan, fleet);
        let ruling = self.second_delay.weigh(&losses, Instant::now());
        match ruling {
            Ruling::Apply => {
                weighed.extend(losses.joined);
                self.second_delay.end();
            }
            Ruling::Announce => self.announce(&losses),
            Ruling::Wait(_) => {}
        }
        ruling == Ruling::Apply
    }

    fn cancel_delay(&mut self) {
        if self.delay.end() {
            (self.host.reporter)(Report::Note("the deletion that was announced is cancelled"));
        }
    }
}
