//! The promises about pool members, checked against who truly added each.

use std::time::Duration;

use ibmcloud_provider::cloud::{CloudError, ErrorKind, InstanceStatus, MemberStatus};
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, PoolMember, Verdict};
use serde_json::Value;

use crate::balancers::{Place, Seat};
use crate::reach::Seen;
use crate::world::{Moment, World, moment, secs};

const IN_DOUBT: Duration = secs(5 * 60);

/// A request to add a member, on its way.
pub struct Addition {
    machine: usize,
    v: usize,
    place: Place,
    target: String,
    stamped: Moment,
    sent: Moment,
    mishaps: usize,
}

pub fn places(machine: &Machine) -> Vec<Place> {
    machine.spec.provider().spec.load_balancer_pool_members.iter().map(Place::named).collect()
}

fn place_of(member: &PoolMember) -> Place {
    Place::of(&member.pool, member.wanted.port)
}

fn field(member: &PoolMember, name: &str) -> Value {
    serde_json::to_value(member).unwrap()[name].clone()
}

fn is_open(member: &PoolMember) -> bool {
    field(member, "unanswered").as_u64() > Some(0)
}

/// What the record and the status hold between them.
fn known_members(machine: &Machine) -> Vec<PoolMember> {
    [machine.record().unwrap_or_default().members, machine.status.provider_status.pool_members.clone()].concat()
}

impl World {
    pub fn balancer_called(&mut self, m: usize) {
        self.require(self.plan.upkeep.pools, m, "upkeep: a fleet without pools called a load balancer");
    }

    /// When the stored intent for a request was stamped.
    fn check_member_request(&mut self, m: usize, place: Place, target: &str, stamp: &str) -> Moment {
        let pass = &mut self.lives[m].pass;
        let mut members = pass.machine.status.provider_status.pool_members.iter();
        let member = members.find(|it| place_of(it) == place && it.target == target).filter(|_| pass.effects > 1);
        let stamped = member.and_then(|it| field(it, stamp).as_str()?.parse().ok()).map(moment);
        let is_stored = stamped.is_some_and(|stamped| stamped + secs(1) >= pass.began);
        let was_read = pass.pools_afresh.contains(&(place.balancer, place.pool));
        pass.pools_afresh.retain(|(balancer, _)| *balancer != place.balancer);
        self.require(is_stored, m, "3 no leak: a pool was changed without a stored intent");
        self.require(was_read, m, "5 doubt: a pool was changed without being read afresh");
        stamped.unwrap_or_default()
    }

    pub fn add_sent(&mut self, m: usize, place: Place, target: &str) -> Addition {
        self.note(m, format_args!("POST {target} to {place:?}"));
        let (stamped, known) =
            (self.check_member_request(m, place, target, "addSentAt"), self.lives[m].pass.machine.clone());
        let v = known.status.provider_status.instance_id.as_ref().and_then(|id| self.vsi(id)).unwrap_or_default();
        let has_joined = known.has_joined() || !self.lives[m].joins.is_empty();
        let rules = [
            (self.target(v, place).as_deref() == Some(target), "4 only ours: a member was added for another VSI"),
            (places(&known).contains(&place), "pools: a member was added that the spec does not list"),
            (!known.is_deleting() && !known.has_failed(), "pools: a member was added for a lost Machine"),
            (self.plan.joining == Joining::NodeLink || has_joined, "pools: a member was added before the join"),
        ];
        rules.into_iter().for_each(|(holds, promise)| self.require(holds, m, promise));
        self.cue(m, "ADD");
        self.race_for_seat(place, target);
        Addition {
            machine: m,
            v,
            place,
            target: target.into(),
            stamped,
            sent: self.now(),
            mishaps: self.lives[m].pass.mishaps,
        }
    }

    pub fn add_landed(&mut self, request: &Addition) -> Result<String, CloudError> {
        let (m, s) = (request.machine, self.seats.len());
        let id = self.add_seat(request.place, &request.target, Some(request.v))?;
        self.count(if request.place.takes_ids() { Seen::MemberAddedById } else { Seen::MemberAddedByAddress });
        self.count_if(self.has_successor(m), Seen::MemberFollowedReplacement);
        let is_too_late = self.now() >= request.stamped + IN_DOUBT;
        self.count_if(is_too_late, Seen::LimitRequestTooLate);
        // A stranger's member has been taken for the answer to this request.
        let is_twin = |it: &Seat| it.added_for.is_none() && it.place == request.place && it.target == request.target;
        let is_answered = self.seats.iter().any(is_twin) && !self.is_known(m, s) && self.now() > request.sent;
        self.count_if(is_answered, Seen::LimitMemberTakenForOurs);
        // A later request for the same place does not bring this one back: its own answer closes it.
        let mishaps = &self.lives[m].mishaps[request.mishaps..];
        let is_forgotten = mishaps.iter().any(|open| !open.contains(&request.place));
        self.seats[s].is_lost =
            is_too_late || is_answered || is_forgotten || (!mishaps.is_empty() && !self.is_known(m, s));
        let is_expected = self.lives[m].stored().is_some() || self.seats[s].is_lost;
        self.require(is_expected, m, "3 no leak: a member was added after its Machine had been released");
        Ok(id)
    }

    pub fn add_answered(&mut self, m: usize, place: Place, answer: &Result<String, CloudError>) {
        if answer.as_ref().is_err_and(|error| error.kind == ErrorKind::OutcomeUnknown) {
            self.lives[m].doubtful_places.insert(place);
        }
    }

    /// The last pass may have stored an add and never sent it, or have lost the answer.
    pub fn doubt_adds(&mut self, m: usize, machine: &Machine) {
        self.lives[m].doubtful_places.extend(known_members(machine).iter().filter(|it| is_open(it)).map(place_of));
    }

    pub fn remove_sent(&mut self, m: usize, s: usize) {
        self.note(m, format_args!("DELETE member-{s}"));
        let (place, target, known) =
            (self.seats[s].place, self.seats[s].target.clone(), self.lives[m].pass.machine.clone());
        self.check_member_request(m, place, &target, "removeSentAt");
        let is_target = |v: &usize| self.vsis[*v].owner == Some(m) && self.target(*v, place).as_ref() == Some(&target);
        let Some(v) = (0..self.vsis.len()).find(is_target) else {
            return self.require(false, m, "4 only ours: another VSI's member was removed");
        };
        if self.seats[s].added_for.is_none() {
            self.count(Seen::LimitMemberTakenForOurs);
            let is_in_doubt = self.lives[m].doubtful_places.contains(&place);
            self.require(is_in_doubt, m, "4 only ours: a stranger's member was removed");
        }
        self.count_if(self.vsis[v].state().is_none(), Seen::MemberRemovedAfterVsi);
        let vsi = &self.vsis[v];
        let why = match () {
            () if known.is_deleting() => Seen::MemberRemovedForDeletion,
            () if known.has_failed() => Seen::MemberRemovedForFailure,
            () if known.verdict() == Some(Verdict::Replacing) => Seen::MemberRemovedForReplacement,
            () if vsi.has_been(InstanceStatus::Deleting) => return,
            () if !self.seats[s].was_active && places(&known).contains(&place) => return,
            () => {
                let is_served = |it: &Place| self.has_served(v, *it);
                let makes_way = places(&known).iter().any(|it| it.clashes_with(place));
                let is_covered = makes_way || places(&known).iter().all(is_served) || !self.is_ready(v, &known);
                self.require(!places(&known).contains(&place), m, "pools: a member was removed that the spec lists");
                self.require(is_covered, m, "pools: an edit removed a member before it had added the new one");
                Seen::MemberRemovedForEdit
            }
        };
        self.count(why);
    }

    fn has_served(&self, v: usize, place: Place) -> bool {
        let target = self.target(v, place);
        self.seats.iter().any(|seat| seat.place == place && Some(&seat.target) == target.as_ref() && seat.was_active)
    }

    fn is_ready(&self, v: usize, machine: &Machine) -> bool {
        let has_address = self.vsis[v].state().is_some_and(|state| state.address.is_some());
        has_address && (self.plan.joining == Joining::NodeLink || machine.has_joined())
    }

    /// The members that the provider has added for a Machine, and can be held to.
    fn own_seats(&self, m: usize) -> impl Iterator<Item = &Seat> {
        let is_its = move |seat: &&Seat| seat.added_for.is_some_and(|v| self.vsis[v].owner == Some(m));
        self.seats.iter().filter(is_its).filter(|seat| seat.status.is_some() && !seat.is_lost)
    }

    pub fn check_left_pools(&mut self, m: usize, v: Option<usize>, promise: &str) {
        let stays = self.own_seats(m).any(|seat| v.is_none() || seat.added_for == v);
        self.require(!stays, m, promise);
    }

    fn is_known(&self, m: usize, s: usize) -> bool {
        let (seat, members) = (&self.seats[s], self.lives[m].stored().map(|it| known_members(it)).unwrap_or_default());
        members.iter().any(|it| {
            let is_awaited = is_open(it) && place_of(it) == seat.place && it.target == seat.target;
            is_awaited || it.id.as_ref().and_then(|id| self.seat(id)) == Some(s)
        })
    }

    /// Both the record and the status are gone or old. Nothing else tells whose a member is.
    pub fn lose_unknown_members(&mut self, m: usize) {
        let members = self.lives[m].stored().map(|it| known_members(it)).unwrap_or_default();
        self.lives[m].mishaps.push(members.iter().filter(|it| is_open(it)).map(place_of).collect());
        for s in 0..self.seats.len() {
            if self.seats[s].added_for.is_some_and(|v| self.vsis[v].owner == Some(m)) && !self.is_known(m, s) {
                self.seats[s].is_lost = true;
            }
        }
    }

    /// How a Machine's members differ from what its spec calls for. `v` is its VSI, unless it has failed.
    pub fn unpooled(&self, m: usize, v: Option<usize>, machine: &Machine) -> Option<&'static str> {
        if !self.plan.upkeep.pools {
            return None;
        }
        let listed = if v.is_some() { places(machine) } else { Vec::new() };
        let is_ready = v.is_some_and(|v| self.is_ready(v, machine));
        let holder = |place: &Place| self.rival(*place, &self.target(v?, *place)?);
        let is_in = |place: &&Place| {
            holder(place).is_some_and(|seat| seat.place == **place && seat.status == Some(MemberStatus::Active))
        };
        let lacking: Vec<&Place> = listed.iter().filter(|place| is_ready && !is_in(place)).collect();
        let is_barred = |place: &&Place| {
            let is_foreign = |seat: &Seat| seat.place == **place && (seat.added_for.is_none() || seat.is_lost);
            self.balancers[place.balancer].is_gone || holder(place).is_some_and(is_foreign)
        };
        let may_stay = |seat: &Seat| seat.added_for == v && (listed.contains(&seat.place) || !lacking.is_empty());
        let is_shown = machine.status.condition(condition::POOL_MEMBERS_APPLIED).is_some();
        let rules = [
            (lacking.iter().all(is_barred), "a VSI is not in a pool that its spec lists"),
            (
                !known_members(machine).iter().any(|it| is_open(it) && listed.contains(&place_of(it))),
                "an add stays in doubt",
            ),
            (self.own_seats(m).all(may_stay), "a member stays that should have been removed"),
            (is_shown != lacking.is_empty(), "PoolMembersApplied does not tell the truth"),
        ];
        rules.into_iter().find_map(|(holds, why)| (!holds).then_some(why))
    }
}
