//! `Machine::loss`, on which a standalone set deletes a Machine, checked against what truly became of its VSI.

use ibmcloud_provider::cloud::InstanceStatus::{Failed, Running};
use ibmcloud_provider::machine::{Loss, Machine};

use crate::reach::Seen;
use crate::restarts::MOST_TRIES;
use crate::world::World;

impl World {
    /// Deletes some of the VSIs that have joined, and fails some for good. Returns the latter.
    pub fn lose_joined_vsis(&mut self) -> Vec<usize> {
        let joined = (0..self.lives.len()).filter(|m| self.lives[*m].stored().is_some_and(|it| it.has_joined()));
        let running = joined.flat_map(|m| self.live_vsis(m)).filter(|v| self.vsis[*v].is(Running));
        let mut failed = Vec::new();
        for v in running.collect::<Vec<_>>() {
            match self.rng.u8(..8) {
                0 => drop(self.destroy(v)),
                1 => {
                    self.fail_vsi(v);
                    self.vsis[v].power.failing_starts = u32::MAX;
                    failed.push(v);
                }
                _ => {}
            }
        }
        failed
    }

    /// What the sender had read is checked here, as its write may land during another pass.
    pub fn loss_sent(&mut self, m: usize, before: &Machine, after: &Machine) {
        if after.loss() == Some(Loss::Unrestartable) && before.loss().is_none() {
            self.check_read_as_failed(m);
        }
    }

    /// Called for each version of a Machine that is stored.
    pub fn loss_stored(&mut self, m: usize, before: &Machine, after: &Machine) {
        let Some(loss) = after.loss() else { return };
        let life = &self.lives[m];
        let id = life.record.vsi.as_ref().map(|vsi| &vsi.id).or(after.status.provider_status.instance_id.as_ref());
        let Some(v) = id.and_then(|id| self.vsi(id)) else {
            return self.require(false, m, "loss: a Machine that names no VSI has lost one");
        };
        let (vsi, is_new) = (&self.vsis[v], before.loss() != Some(loss));
        let (seen, holds, promise) = match loss {
            Loss::Gone => (Seen::LostAsGone, vsi.state().is_none(), "loss: a VSI that exists counts as gone"),
            _ => {
                let is_spent = vsi.tries.all_recoveries >= MOST_TRIES;
                (Seen::LostAfterTries, is_spent, "loss: a VSI counts as lost with tries left")
            }
        };
        self.require(life.ever_joined, m, "loss: a Machine that never joined has lost its VSI");
        self.require(holds, m, promise);
        self.count_if(is_new, seen);
    }

    /// A pass has ended that stored all that it saw.
    pub fn check_loss_shown(&mut self, m: usize, machine: &Machine) {
        if machine.loss() == Some(Loss::Unrestartable) {
            self.check_read_as_failed(m);
        }
        let pass = &self.lives[m].pass;
        if pass.given.loss().is_some() && machine.loss().is_none() && !machine.is_deleting() {
            self.count(if pass.last_read.is_some() { Seen::LossEndedByRead } else { Seen::LossInDoubt });
        }
    }

    /// One that a person has stopped is not `failed`, even if it still shows why it was.
    fn check_read_as_failed(&mut self, m: usize) {
        let read = self.lives[m].pass.last_read.as_ref().map(|(_, state)| state.status.clone());
        self.require(read.is_some(), m, "loss: a VSI counts as lost though it could not be read");
        self.require(read == Some(Failed), m, "loss: a VSI counts as lost that was not read as failed");
    }
}
