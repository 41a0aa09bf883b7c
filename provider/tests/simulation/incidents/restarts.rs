//! Directed runs of shortages, recovery and pre-emption.

use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::{Phase, Verdict};

use super::{Cue, STUCK, cued, ending, is_first_create, play};
use crate::fleet::{Guest, Start};
use crate::outside::Outage;
use crate::plan::{Plan, Script, Upkeep};
use crate::power::{Actor, FALLBACKS, HOST_FAILED, PREEMPTED, PROFILE};
use crate::reach::Seen;
use crate::run::check;
use crate::wire::{Crash, Target};
use crate::world::{Moment, World, secs};

/// There is no room for the usual profile for so many seconds.
fn short_for(seconds: u64, vsis: &[(Start, Guest)], cue: Cue) -> Plan {
    let shortages = vec![(PROFILE, secs(seconds))];
    Plan::scripted(Script { vsis: vsis.into(), shortages, cue: Some(cue), ..Script::default() })
}

fn with_fallbacks(plan: Plan) -> Plan {
    Plan { upkeep: Upkeep { fallbacks: true, ..plan.upkeep.clone() }, ..plan }
}

fn recovering(vsis: &[(Start, Guest)], cue: Cue) -> Plan {
    let plan = Plan::scripted(Script { vsis: vsis.into(), cue: Some(cue), ..Script::default() });
    Plan { upkeep: Upkeep { restarts: true, ..Upkeep::default() }, ..plan }
}

/// Each time that VSI `v` came to have `status`.
fn times(world: &World, v: usize, status: InstanceStatus) -> Vec<Moment> {
    let history = world.vsis[v].history.iter();
    history.filter(|(_, state)| state.as_ref().is_some_and(|it| it.status == status)).map(|(at, _)| *at).collect()
}

fn profile(world: &World) -> &str {
    &world.vsis[0].state().expect("the VSI is still there").profile
}

#[test]
fn the_pause_in_a_shortage_doubles_up_to_five_minutes() {
    let world = play(short_for(1000, &[], |_, _, _| {}));
    let tries = times(&world, 0, InstanceStatus::Failed).into_iter().zip(times(&world, 0, InstanceStatus::Stopping));
    let pauses: Vec<_> = tries.map(|(failed, stopped)| ((stopped - failed).as_secs() + 2) / 5 * 5).collect();
    assert_eq!(pauses, [15, 30, 60, 120, 240, 300, 300]);
    assert!(world.reach.of(Seen::LongestPause) > 0);
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::Joined)));
}

#[test]
fn a_success_releases_the_others_within_half_a_minute() {
    let world = play(Plan { machines: 4, ..short_for(400, &[], |_, _, _| {}) });
    let ran: Vec<_> = (0..4).map(|v| times(&world, v, InstanceStatus::Running)[0]).collect();
    assert!(ran.iter().all(|at| ran.iter().all(|other| *at <= *other + secs(30))), "{ran:?}");
    assert_eq!((world.vsis.len(), world.reach.of(Seen::ReleasedBySuccess)), (4, 3));
}

#[test]
fn a_try_that_hangs_holds_up_the_others_for_five_minutes() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "start" && w.first_time() {
            w.turn_power(w.live_vsis(m)[0], None);
        }
    };
    let world = play(Plan { machines: 2, deadline: secs(900), ..short_for(10, &[], cue) });
    let [first, second] = [0, 1].map(|v| times(&world, v, InstanceStatus::Stopping)[0]);
    assert!((secs(299)..secs(330)).contains(&first.abs_diff(second)), "{first:?} and {second:?}");
}

#[test]
fn no_try_begins_in_the_last_quarter_of_an_hour_of_the_approvers_window() {
    let world = check(&Plan { deadline: secs(900), ..short_for(7000, &[], |_, _, _| {}) }).unwrap();
    let last = times(&world, 0, InstanceStatus::Stopping).pop().unwrap();
    assert!((secs(5500)..secs(6300)).contains(&last), "{last:?}");
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::ApprovalWindowClosed)));
}

#[test]
fn a_persons_stop_that_got_ours_refused_stands_though_the_next_read_fails() {
    let cue = |w: &mut World, _, call: &str| match call {
        "ACTION" if w.first_time() => w.switch_power(0),
        "stop" => w.outage(Outage::Cloud, secs(1)),
        _ => {}
    };
    let world = play(short_for(10, &[], cue));
    assert!(world.vsis.len() == 1 && world.vsis[0].is(InstanceStatus::Stopped));
}

#[test]
fn a_persons_stop_is_taken_for_ours_if_ours_had_no_answer() {
    let cue = |w: &mut World, _, _: &str| {
        if w.term == 1 && w.first_time() {
            w.switch_power(0);
        }
    };
    let mut plan = short_for(10, &[], cue);
    let script = plan.script.as_mut().unwrap();
    // The third write from then on is the stop.
    (script.from, script.crashes) = (secs(10), vec![(3, Crash::Before)]);
    let world = play(plan);
    assert_eq!((world.reach.of(Seen::LimitStopTakenForOurs), ending(&world).1), (1, Some(Verdict::Joined)));
}

#[test]
fn a_stop_that_lands_once_the_vsi_runs_again_is_taken_for_a_persons() {
    let mut plan = short_for(10, &[], |_, _, _| {});
    let script = plan.script.as_mut().unwrap();
    (script.from, script.crashes, script.late) = (secs(10), vec![(3, Crash::During)], Some(secs(100)));
    let world = play(plan);
    assert!(world.reach.of(Seen::LimitActionOvertaken) == 1 && world.vsis[0].is(InstanceStatus::Stopped));
}

#[test]
fn a_vsi_that_a_person_stops_before_its_shortage_is_seen_is_not_replaced() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Cloud, secs(20));
            w.after(secs(5), |w| w.switch_power(0));
        }
    };
    let mut plan = short_for(10, &[], cue);
    plan.upkeep.keeps_reasons = true;
    let world = play(plan);
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::WaitingForCapacity)));
}

#[test]
fn a_listing_that_still_shows_a_preemption_fails_no_machine() {
    let cue = |w: &mut World, _, _: &str| {
        if w.first_time() {
            w.after(secs(1) / 2, |w| {
                w.outage(Outage::Cloud, secs(60));
                w.vsis[0].list_lag = secs(45);
            });
            w.after(secs(5), |w| w.bring_down(0, InstanceStatus::Stopped, PREEMPTED));
            w.after(secs(50), |w| w.switch_power(0));
        }
    };
    // The third write is the POST.
    let plan = Plan::scripted(Script { crashes: vec![(3, Crash::After)], ..cued(cue) });
    let world = play(Plan { deadline: secs(300), upkeep: Upkeep { spot: true, ..Upkeep::default() }, ..plan });
    assert_eq!(ending(&world), (Some(Phase::Running), Some(Verdict::Joined)));
}

#[test]
fn a_try_that_a_backup_brings_back_does_not_resize_the_vsi() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "stop" && w.first_time() {
            let backup = w.lives[m].stored().cloned().unwrap();
            w.after(secs(1), move |w| w.restore(m, &backup));
        }
    };
    let world = play(with_fallbacks(short_for(100, &[], cue)));
    assert_eq!((profile(&world), ending(&world).1), (PROFILE, Some(Verdict::Joined)));
}

#[test]
fn a_vsi_that_has_run_is_not_resized_though_its_record_is_lost() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" => w.after(secs(20), |w| {
            w.shortage(PROFILE, secs(100));
            w.find_no_room(0);
        }),
        "instance" if w.vsis[0].tries.awaits_room && w.first_time() => w.lose_record(m),
        _ => {}
    };
    let world = play(with_fallbacks(short_for(0, &[(Start::Runs, Guest::Asks)], cue)));
    assert_eq!((world.reach.of(Seen::RecordLost), profile(&world)), (1, PROFILE));
}

#[test]
fn a_vsi_that_ran_unseen_is_resized() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Cloud, secs(20));
            w.after(secs(5), |w| w.find_no_room(0));
        }
    };
    let world = play(with_fallbacks(short_for(0, &[], cue)));
    assert_eq!((world.reach.of(Seen::LimitRunMissed), profile(&world)), (1, FALLBACKS[0]));
}

#[test]
fn the_deadline_counts_from_a_start_whose_run_fell_between_two_reads() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "start" && w.has_room_for(0) {
            w.outage(Outage::Cloud, secs(20));
            w.after(secs(3), |w| w.bring_down(0, InstanceStatus::Stopped, HOST_FAILED));
        }
    };
    // With less time than this, the deadline would pass while the start is still given time to show.
    let world = play(Plan { deadline: secs(200), ..short_for(200, &[STUCK], cue) });
    assert!(times(&world, 0, InstanceStatus::Deleting)[0] >= times(&world, 0, InstanceStatus::Running)[0] + secs(200));
}

#[test]
fn a_shortage_between_two_restarts_adds_no_try() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.vsis[0].power.failing_starts = u32::MAX;
            w.after(secs(100), |w| w.shortage(PROFILE, secs(60)));
        }
    };
    let world = play(recovering(&[(Start::Fails, Guest::Joins)], cue));
    assert!(world.reach.of(Seen::NoRoom) > 0);
    assert_eq!([Seen::RecoveryTried, Seen::ReplacedAfterTries].map(|seen| world.reach.of(seen)), [5, 1]);
}

#[test]
fn a_hold_between_the_stop_and_the_start_only_delays_the_start_unless_it_is_long() {
    fn hold<const SECONDS: u64>(w: &mut World, m: usize, call: &str) {
        match call {
            "create" => w.after(secs(30), |w| w.fail_vsi(0)),
            "stop" => {
                w.hold(m, secs(SECONDS));
                w.after(secs(SECONDS), |_| {});
            }
            _ => {}
        }
    }
    assert!(play(recovering(&[], hold::<500>)).vsis[0].is(InstanceStatus::Running));
    assert_eq!(play(recovering(&[], hold::<700>)).reach.of(Seen::LimitTryLapsed), 1);
}

#[test]
fn a_vsi_that_ran_between_two_tries_is_kept_while_it_is_out_of_reach() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(5), |w| w.outage(Outage::Cloud, secs(30)));
            [6, 10, 20].into_iter().for_each(|at| w.after(secs(at), |w| w.switch_power(0)));
        }
    };
    let plan = recovering(&[(Start::Fails, Guest::Joins)], cue);
    let world = play(Plan { joining: Joining::SignOfBoot, probes: true, firewalled: true, ..plan });
    assert_eq!((world.vsis[0].power.stopped_by, world.reach.of(Seen::KeptOutOfReach)), (Some(Actor::Person), 1));
}

#[test]
fn a_restart_goes_on_after_someones_delete_has_fallen_back() {
    let cue = |w: &mut World, _, call: &str| match call {
        "create" => w.after(secs(30), |w| w.fail_vsi(0)),
        "stop" if w.first_time() => {
            // So that a pass sees it, and it falls back to what it was.
            let stopping = w.vsis[0].state().cloned().unwrap();
            w.change(0, |state| state.status = InstanceStatus::Deleting);
            w.after(secs(10), move |w| w.change(0, |state| *state = stopping));
            w.after(secs(11), |w| w.change(0, |state| state.status = InstanceStatus::Stopped));
        }
        _ => {}
    };
    assert!(play(recovering(&[], cue)).vsis[0].is(InstanceStatus::Running));
}

#[test]
fn a_shortages_stop_is_not_repeated_once_the_vsi_has_failed_for_another_cause() {
    let cue = |w: &mut World, _, call: &str| match call {
        "ACTION" if w.first_time() => w.outage(Outage::Actions, secs(1)),
        "stop" => w.fail_vsi(0),
        _ => {}
    };
    assert!(times(&play(short_for(10, &[], cue)), 0, InstanceStatus::Stopping).is_empty());
}

#[test]
fn a_join_that_shows_after_the_stop_does_not_leave_the_vsi_stopped() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" => w.after(secs(20), |w| w.find_no_room(0)),
        // The Node is linked only now.
        "stop" => {
            w.vsis[0].guest = Guest::Joins;
            w.link_soon(m);
        }
        _ => {}
    };
    let world = play(short_for(0, &[(Start::Runs, Guest::Registers)], cue));
    assert!(world.vsis[0].is(InstanceStatus::Running) && ending(&world).1 == Some(Verdict::Joined));
}

#[test]
fn a_start_without_an_answer_is_not_repeated_once_a_person_has_stopped_the_vsi() {
    let cue = |w: &mut World, _, call: &str| match call {
        "create" => w.after(secs(30), |w| w.bring_down(0, InstanceStatus::Stopped, HOST_FAILED)),
        "ACTION" if w.first_time() => {
            w.outage(Outage::Cloud, secs(10));
            [1, 5].into_iter().for_each(|at| w.after(secs(at), |w| w.switch_power(0)));
        }
        _ => {}
    };
    assert_eq!(play(recovering(&[], cue)).vsis[0].power.stopped_by, Some(Actor::Person));
}

#[test]
fn a_persons_start_gives_five_new_tries() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.vsis[0].power.failing_starts = u32::MAX;
            w.after(secs(150), |w| w.switch_power(0));
            // It is starting when the provider next looks.
            w.after(secs(160), |w| {
                w.switch_power(0);
                w.lives[0].wake.notify_one();
            });
        }
    };
    let world = play(Plan { deadline: secs(600), ..recovering(&[(Start::Fails, Guest::Joins)], cue) });
    assert_eq!([Seen::VsiStarted, Seen::RecoveryTried].map(|seen| world.reach.of(seen)), [1, 8]);
}

#[test]
fn a_vsi_that_has_failed_since_it_was_listed_is_restarted_before_it_is_replaced() {
    let cue = |w: &mut World, _, _: &str| {
        if w.first_time() {
            w.after(secs(1) / 2, |w| {
                w.outage(Outage::Cloud, secs(100));
                w.vsis[0].list_lag = secs(45);
            });
            w.after(secs(95), |w| w.fail_vsi(0));
        }
    };
    let mut plan = recovering(&[STUCK], cue);
    // The third write is the POST.
    plan.script.as_mut().unwrap().crashes.push((3, Crash::After));
    assert_eq!(play(plan).reach.of(Seen::RecoveryTried), 1);
}

#[test]
fn a_loss_after_five_tries_lasts_only_while_the_vsi_is_read_as_failed() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(200), |w| {
                w.fail_vsi(0);
                w.vsis[0].power.failing_starts = u32::MAX;
            });
            w.after(secs(1500), |w| w.outage(Outage::Cloud, secs(200)));
            w.after(secs(2000), |w| w.switch_power(0));
        }
    };
    for keeps_reasons in [false, true] {
        let upkeep = Upkeep { restarts: true, replaces: true, keeps_reasons, ..Upkeep::default() };
        let world = play(Plan { upkeep, ..recovering(&[], cue) });
        let story = [Seen::RecoveryTried, Seen::LostAfterTries, Seen::LossInDoubt, Seen::LossEndedByRead];
        assert_eq!(story.map(|seen| world.reach.of(seen)), [5, 2, 1, 1]);
        assert_eq!((world.vsis.len(), world.lives[0].stored().unwrap().loss()), (1, None));
    }
}

#[test]
fn a_start_that_was_never_seen_still_gives_the_guest_a_whole_deadline() {
    let cue = |w: &mut World, _, call: &str| match call {
        "create" if w.vsis.len() == 1 => w.after(secs(25), |w| w.bring_down(0, InstanceStatus::Stopped, HOST_FAILED)),
        "start" if w.first_time() => w.after(secs(1) / 2, |w| w.switch_power(0)),
        _ => {}
    };
    let mut plan = recovering(&[STUCK], cue);
    plan.script.as_mut().unwrap().from = secs(25);
    let start = play(plan.clone()).writes.iter().position(|target| *target == Target::Cloud).unwrap() + 1;
    plan.script.as_mut().unwrap().crashes = vec![(start, Crash::After)];
    let world = play(plan);
    let started = times(&world, 0, InstanceStatus::Starting).pop().unwrap();
    assert!(started > secs(25) && times(&world, 0, InstanceStatus::Deleting)[0] >= started + world.plan.deadline);
}

#[test]
fn a_vsi_that_fails_unseen_after_a_persons_start_gets_its_pause() {
    let cue = |w: &mut World, _, call: &str| match call {
        "create" if w.vsis.len() == 1 => w.after(secs(25), |w| w.bring_down(0, InstanceStatus::Stopped, HOST_FAILED)),
        "start" if w.first_time() => {
            w.after(secs(1) / 2, |w| w.switch_power(0));
            w.after(secs(400), |w| {
                w.switch_power(0);
                w.fail_vsi(0);
            });
        }
        _ => {}
    };
    let world = play(Plan { deadline: secs(900), ..recovering(&[STUCK], cue) });
    let [failed, stopped] =
        [InstanceStatus::Failed, InstanceStatus::Stopping].map(|status| times(&world, 0, status).pop().unwrap());
    assert!(stopped >= failed + secs(15), "{failed:?} and {stopped:?}");
}

#[test]
fn a_vsi_that_finds_no_room_unseen_after_a_persons_start_gets_its_pause() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "start" && w.first_time() {
            w.after(secs(1) / 2, |w| w.switch_power(0));
            w.after(secs(400), |w| {
                w.switch_power(0);
                w.find_no_room(0);
            });
        }
    };
    let world = play(Plan { deadline: secs(900), ..short_for(100, &[], cue) });
    let [failed, stopped] =
        [InstanceStatus::Failed, InstanceStatus::Stopping].map(|status| times(&world, 0, status).pop().unwrap());
    assert!(failed > secs(400) && stopped >= failed + secs(15), "{failed:?} and {stopped:?}");
}

#[test]
fn a_start_seems_to_hang_if_a_person_repeats_it_between_two_reads() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "start" && w.first_time() {
            let deadline = w.plan.deadline;
            w.after(secs(1) / 2, move |w| w.outage(Outage::Cloud, deadline - secs(1)));
            w.after(secs(40), |w| w.switch_power(0));
            w.after(secs(50), |w| w.change(0, |state| state.status = InstanceStatus::Starting));
            w.after(deadline, move |w| w.edit(m, "touched", |_| {}));
        }
    };
    assert_eq!(play(short_for(10, &[STUCK], cue)).reach.of(Seen::LimitHangAssumed), 1);
}
