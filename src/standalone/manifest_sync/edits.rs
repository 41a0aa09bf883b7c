//! Follows the files under a running loop: an edit is refused, delayed or put in force.

use std::time::Duration;

use ibmcloud_provider::machine::format_duration;
use tokio::time::Instant;

use super::delete_delay::{Decision, Losses, weigh};
use super::{ManifestSync, RETRY};
use crate::manifests::Manifests;
use crate::standalone::fleet::Fleet;
use crate::standalone::host::Report;
use crate::standalone::plan::Plan;

impl ManifestSync<'_> {
    /// A line that says so, if an edit waits for the delete delay.
    pub(crate) fn delayed_edit(&self) -> Option<String> {
        let is_delayed = self.pending.is_some() && self.obstacles.refusal.is_none();
        is_delayed.then(|| "an edit that deletes Machines waits for --delete-delay".into())
    }

    /// Looks at the files. True if other manifests are now in force.
    pub(crate) async fn follow_files(&mut self) -> bool {
        let edit = if self.files.has_settled_on(self.config.sources.fingerprint(), Instant::now()) {
            self.pending = None;
            let edit = self.config.load();
            // A write that began during the load.
            self.files.see(self.config.sources.fingerprint(), Instant::now());
            Some(edit)
        } else {
            self.pending.take_if(|(_, again)| Instant::now() >= *again).map(|(manifests, _)| Ok(manifests))
        };
        let outcome = match edit.filter(|_| !self.files.is_changing()) {
            None => return false,
            Some(Ok(manifests)) => self.evaluate(manifests).await,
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
    async fn evaluate(&mut self, edit: Manifests) -> Result<bool, String> {
        let keys_work = match self.check(&edit).await {
            Ok(keys_work) => keys_work,
            Err(refusal) => {
                self.pending = Some((edit, Instant::now() + RETRY));
                return Err(refusal);
            }
        };
        let (fleet, in_force) = (self.host.store.fleet().clone(), self.host.manifests.lock().clone());
        let (losses, deletions) = weigh(&edit, &in_force, &fleet, &self.config.terms());
        let wait = match self.delay.decide(&losses, Instant::now()) {
            Decision::Apply => Duration::ZERO,
            Decision::Wait(left) => left,
            Decision::Announce => {
                self.announce(&losses);
                self.delay.length
            }
        };
        // The check can take long, and the edit may have been undone meanwhile.
        self.files.see(self.config.sources.fingerprint(), Instant::now());
        if !wait.is_zero() || self.files.is_changing() {
            self.pending = Some((edit, Instant::now() + wait));
            return Ok(false);
        }
        if losses.needing_delay().is_empty() {
            self.cancel_delay();
        }
        self.put_in_force(edit, keys_work).await?;
        self.delay.end();
        self.known_deletions = Some(deletions);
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
        let Some(known_deletions) = &mut self.known_deletions else { return true };
        let losses = Losses::beyond(known_deletions, plan, fleet);
        let decision = self.second_delay.decide(&losses, Instant::now());
        match decision {
            Decision::Apply => {
                known_deletions.extend(losses.joined);
                self.second_delay.end();
            }
            Decision::Announce => self.announce(&losses),
            Decision::Wait(_) => {}
        }
        decision == Decision::Apply
    }

    fn cancel_delay(&mut self) {
        if self.delay.end() {
            (self.host.reporter)(Report::Note("the deletion that was announced is cancelled"));
        }
    }
}
