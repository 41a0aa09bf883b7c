//! Directed runs of pool members.

use ibmcloud_provider::machine::Phase;
use ibmcloud_provider::machine::names::condition;

use super::{STUCK, cued, ending, play};
use crate::balancers::PLACES;
use crate::cloud::INJECTED;
use crate::outside::Outage;
use crate::plan::{Plan, Script, Upkeep};
use crate::reach::Seen;
use crate::wire::{Crash, Target};
use crate::world::{World, secs};

fn pooled(script: Script) -> Plan {
    Plan { upkeep: Upkeep { pools: true, ..Upkeep::default() }, ..Plan::scripted(script) }
}

#[test]
fn an_edit_keeps_the_old_member_though_the_add_of_the_new_one_fails() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" => w.after(secs(60), move |w| w.list_places(m, &[PLACES[3]])),
        "ADD" if w.seats.len() == 1 && w.first_time() => w.outage(Outage::Cloud, secs(1)),
        "add_member" => w.outages.clear(),
        _ => {}
    };
    assert_eq!(play(pooled(cued(cue))).reach.of(Seen::MemberRemovedForEdit), 1);
}

#[test]
fn a_member_makes_way_for_its_own_successor_in_another_network_load_balancer() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.list_places(m, &[PLACES[4]]);
            w.after(secs(60), move |w| w.list_places(m, &[PLACES[5]]));
        }
    };
    let world = play(pooled(cued(cue)));
    assert_eq!(world.seats.iter().map(|seat| seat.status.is_some()).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_pool_that_cannot_be_read_is_reported_though_another_refuses_the_vsi() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" => {
            w.add_strangers_seat(PLACES[5], "vsi-0");
            w.list_places(m, &[PLACES[4], PLACES[0]]);
            w.after(secs(55), move |w| w.edit(m, "touched", |_| {}));
            w.after(secs(100), |_| {});
        }
        // That pass comes between two requests, so it reads each pool once.
        "pool" if w.now() >= secs(55) && w.first_time() => w.outage(Outage::Cloud, secs(1) / 1000),
        _ => {}
    };
    assert!(play(pooled(cued(cue))).reach.of(Seen::CauseQuoted) > 0);
}

#[test]
fn a_credential_that_cannot_see_the_vpc_loses_no_member() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "instance" && !w.lives[m].is_wanted() && w.first_time() {
            w.outage(Outage::Sight, secs(60));
        }
    };
    let world = play(pooled(Script { delete_at: Some(secs(60)), ..cued(cue) }));
    assert_eq!((world.seats.len(), world.seats[0].status), (1, None));
}

#[test]
fn an_add_that_lands_in_time_is_undone_though_the_pool_is_not_read_until_later() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "remove_member" && w.first_time() {
            w.after(secs(30), |w| w.outage(Outage::Credentials, secs(300)));
        }
    };
    let mut script = Script { from: secs(1), delete_at: Some(secs(60)), late: Some(secs(200)), ..cued(cue) };
    let add = play(pooled(script.clone())).writes.iter().position(|target| *target == Target::Cloud).unwrap() + 1;
    script.crashes.push((add, Crash::During));
    let world = play(pooled(script));
    assert_eq!(world.seats.iter().map(|seat| seat.status).collect::<Vec<_>>(), [None, None]);
}

#[test]
fn a_strangers_member_with_our_target_is_removed_only_if_our_add_had_no_answer() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "ADD" && w.first_time() {
            w.add_strangers_seat(PLACES[0], "192.0.2.0");
        }
    };
    let mut script = Script { from: secs(1), delete_at: Some(secs(60)), ..cued(cue) };
    let answered = play(pooled(script.clone()));
    assert!(answered.seats[0].status.is_some());
    script
        .crashes
        .push((answered.writes.iter().position(|target| *target == Target::Cloud).unwrap() + 1, Crash::After));
    assert_eq!(play(pooled(script)).reach.of(Seen::LimitMemberTakenForOurs), 1);
}

#[test]
fn a_replacement_that_waits_for_evidence_does_not_blame_a_pool() {
    let cue = |w: &mut World, m: usize, call: &str| {
        let is_replacing = w.lives[m].record.replacement.is_some();
        if call == "pool" && is_replacing && w.first_time() {
            w.outage(Outage::Cloud, secs(1));
            w.outage(Outage::Evidence, secs(100));
            w.after(secs(50), move |w| {
                let shown = w.lives[m].stored().unwrap().status.condition(condition::POOL_MEMBERS_APPLIED);
                w.require(shown.is_none(), m, "6 never stuck: a pool is blamed");
            });
        }
    };
    let world = play(pooled(Script { vsis: vec![STUCK], ..cued(cue) }));
    assert_eq!((world.was_cued, world.reach.of(Seen::MemberFollowedReplacement)), (true, 1));
}

#[test]
fn a_machine_that_fails_no_longer_waits_to_be_added_to_a_pool() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.remove_balancer(0);
            w.after(secs(60), |w| drop(w.destroy(0)));
        }
    };
    assert_eq!(ending(&play(pooled(cued(cue)))).0, Some(Phase::Failed));
}

#[test]
fn a_member_whose_pool_was_unlisted_is_removed_though_the_status_is_lost() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.after(secs(60), move |w| {
                w.list_places(m, &[]);
                w.lose_status(m);
            });
        }
    };
    assert_eq!(play(pooled(cued(cue))).seats[0].status, None);
}

#[test]
fn an_unlisted_member_stays_only_if_the_record_is_lost_before_a_lost_status_is_rewritten() {
    fn stays<const GAP: u64>() -> bool {
        let cue = |w: &mut World, m: usize, call: &str| {
            if call == "create" {
                w.after(secs(60), move |w| {
                    w.lose_status(m);
                    if GAP == 0 { w.lose_record(m) } else { w.after(secs(GAP), move |w| w.lose_record(m)) }
                });
                w.after(secs(90), move |w| w.list_places(m, &[]));
            }
        };
        play(pooled(cued(cue))).seats[0].status.is_some()
    }
    assert_eq!((stays::<0>(), stays::<5>()), (true, false));
}

#[test]
fn a_member_that_waits_for_a_busy_load_balancer_does_not_blame_an_earlier_failure() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "ADD" && w.first_time() {
            w.outage(Outage::Cloud, secs(1));
            w.balancers[0].busy_until = secs(100);
            w.after(secs(50), move |w| {
                let shown = w.lives[m].stored().unwrap().message(condition::POOL_MEMBERS_APPLIED);
                w.require(shown.is_some_and(|it| !it.contains(INJECTED)), m, "6 never stuck: a fault is still blamed");
            });
        }
    };
    assert_eq!(play(pooled(cued(cue))).reach.of(Seen::MemberAddedByAddress), 1);
}

#[test]
fn a_deletion_that_waits_for_a_pool_does_not_blame_an_earlier_drain() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.after(secs(100), move |w| {
                w.outage(Outage::Evictions, secs(60));
                w.balancers[0].busy_until = secs(400);
                w.delete_machine(m);
            });
            w.after(secs(110), |w| drop(w.destroy(0)));
            w.after(secs(300), move |w| {
                let shown = w.lives[m].stored().unwrap().waiting_on();
                w.require(shown == Some(condition::POOL_MEMBERS_APPLIED), m, "6 never stuck: the drain is blamed");
            });
        }
    };
    assert_eq!(play(pooled(cued(cue))).seats[0].status, None);
}

#[test]
fn an_edit_keeps_the_old_member_while_the_vsi_is_read_without_an_address() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.after(secs(60), move |w| {
                let address = w.vsis[0].state().unwrap().address;
                w.change(0, |state| state.address = None);
                w.after(secs(150), move |w| w.list_places(m, &[PLACES[3]]));
                w.after(secs(200), move |w| {
                    w.require(w.seats[0].status.is_some(), m, "pools: an edit left a gap");
                    w.change(0, |state| state.address = address);
                });
            });
        }
    };
    assert_eq!(play(pooled(cued(cue))).reach.of(Seen::MemberRemovedForEdit), 1);
}
