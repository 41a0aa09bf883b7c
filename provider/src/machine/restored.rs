//! What a Machine is told after its host's store was restored from a backup, and the cloud was read.

use chrono::TimeDelta;

use super::names::FINALIZER;
use super::{Location, Machine, Membership, Phase, PoolMember, Record};
use crate::actuator::identity::{self, Origin};
use crate::cloud::{Instance, InstanceStatus, Member, Pool};

impl Machine {
    /// Makes `vsi`, of `account`, the VSI of this new Machine, as an adoption by its first pass would.
    pub fn adopt(&mut self, vsi: &Instance, account: &str) {
        let (reading, mut record) = (self.spec.provider(), Record::default());
        let location = Location::of(&reading.spec, vsi.vpc_id.clone());
        identity::remember(&mut record, vsi, location, Origin::Adopted, &reading, TimeDelta::zero());
        identity::publish(self, vsi, account, &reading.spec.region, None);
        self.status.phase = Some(if vsi.shows_that_it_ran() { Phase::Provisioned } else { Phase::Provisioning });
        // Without it, a deletion before the first pass would leave the VSI behind.
        self.metadata.finalizers = vec![FINALIZER.into()];
        self.set_record(&record);
    }

    /// Withdraws what the backup meant to do to `vsi`, which is still this Machine's and may have served since.
    pub fn spare(&mut self, vsi: &Instance) {
        let (has_joined, is_running) = (self.has_joined(), vsi.status == InstanceStatus::Running);
        self.status.provider_status.restart.take_if(|_| is_running);
        self.edit_record(|record| {
            record.restart.take_if(|_| is_running);
            record.vsi.iter_mut().for_each(|recorded| recorded.adopted |= !has_joined);
        });
    }

    /// Counts the one of `listed` that is `vsi`'s place in `pool` as added by this provider, unless it is known to be
    /// someone else's. Returns whether that is news.
    pub fn claim_member(&mut self, vsi: &Instance, wanted: &Membership, pool: &Pool, listed: &[Member]) -> bool {
        let target = if pool.takes_ids { Some(vsi.id.clone()) } else { vsi.address.map(|it| it.to_string()) };
        let listed = listed.iter().find(|it| Some(&it.target) == target.as_ref() && it.port == wanted.port);
        let Some((listed, recorded)) = listed.zip(self.record().ok().and_then(|record| record.vsi)) else {
            return false;
        };
        let mut new =
            PoolMember::new(wanted.clone(), pool.id.clone(), recorded.location, &vsi.id, listed.target.clone());
        new.id = Some(listed.id.clone());
        let is_known = |old: &PoolMember| old.is_same(&new) && (old.foreign || old.id == new.id);
        if self.pool_members().iter().any(is_known) {
            return false;
        }
        let others = self.pool_members().into_iter().filter(|old| !old.is_same(&new));
        self.set_pool_members(others.chain([new.clone()]).collect());
        true
    }

    /// The pool members that the record and the status have between them.
    pub fn pool_members(&self) -> Vec<PoolMember> {
        let mut record = self.record().unwrap_or_default();
        record.recover_members(self);
        record.members
    }

    /// Stores `members` in both, as either would bring back what the other has lost.
    pub fn set_pool_members(&mut self, members: Vec<PoolMember>) {
        self.status.provider_status.pool_members.clone_from(&members);
        self.edit_record(|record| record.members = members);
    }

    /// A record that cannot be read stays as it is.
    fn edit_record(&mut self, edit: impl FnOnce(&mut Record)) {
        let Ok(before) = self.record() else { return };
        let mut record = before.clone();
        edit(&mut record);
        if record != before {
            self.set_record(&record);
        }
    }
}
