//! Directed runs: faults that the engine once had, and both sides of the limits. Every promise is checked in each.

mod pools;
mod restarts;

use std::time::Duration;

use ibmcloud_provider::cloud::InstanceStatus;
use ibmcloud_provider::lifecycle::Joining;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Phase, Verdict};
use serde_json::json;

use crate::fleet::{Guest, Start, VPC};
use crate::outside::Outage;
use crate::plan::{Plan, Script};
use crate::reach::Seen;
use crate::run::check;
use crate::store::Kind;
use crate::wire::{Crash, Target};
use crate::world::{World, secs};

const STUCK: (Start, Guest) = (Start::Runs, Guest::Stuck);

fn play(plan: Plan) -> World {
    check(&Plan { busy: false, ..plan }).unwrap_or_else(|report| panic!("the incident broke {report}"))
}

fn ending(world: &World) -> (Option<Phase>, Option<Verdict>) {
    let machine = world.lives[0].stored().expect("the Machine is still there");
    (machine.status.phase, machine.verdict())
}

#[test]
fn a_new_vsi_that_gives_404s_is_waited_for_though_the_clouds_clock_is_behind() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.vsis[0].readable_at = secs(60);
        }
    };
    let world = play(Plan { skew: -400, ..Plan::scripted(Script { cue: Some(cue), ..Script::default() }) });
    assert!(world.reach.of(Seen::False404) > 1);
    assert_eq!(ending(&world), (Some(Phase::Running), Some(Verdict::Joined)));
}

#[test]
fn a_slow_cloud_clock_does_not_make_a_strangers_namesake_older_than_the_machine() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(100), |w| w.lose_record(0));
            w.after(secs(200), |w| {
                w.change(0, |state| state.name = "renamed".into());
                w.add_vsi(None, "m0", VPC);
            });
            w.after(secs(300), |w| drop(w.destroy(0)));
        }
    };
    let world = play(Plan { skew: -400, ..Plan::scripted(cued(cue)) });
    assert_eq!(ending(&world).0, Some(Phase::Failed));
}

#[test]
fn a_successor_that_gives_404s_is_waited_for_though_the_status_still_shows_its_predecessor() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" && w.vsis.len() == 2 {
            w.vsis[1].readable_at = w.now() + secs(60);
        }
    };
    let script = Script { vsis: vec![STUCK], from: secs(59), cue: Some(cue), ..Script::default() };
    let writes = play(Plan::scripted(script.clone())).writes;
    let post = writes.iter().rposition(|target| *target == Target::Cloud).unwrap() + 1;
    // The write after the POST stores the record, and the next one the status.
    let world = play(Plan::scripted(Script { crashes: vec![(post + 2, Crash::Before)], ..script }));
    assert!(world.reach.of(Seen::False404) > 1);
    assert_eq!(ending(&world), (Some(Phase::Running), Some(Verdict::Joined)));
}

#[test]
fn a_secret_that_goes_while_the_trials_are_counted_frees_no_slot() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "machines" && w.lives[1 - m].record.replacement.is_some() && w.now() < secs(100) {
            w.outage(Outage::UserData, secs(1));
        }
    };
    let script = Script { vsis: vec![STUCK; 4], cue: Some(cue), ..Script::default() };
    let world = play(Plan { machines: 2, slots: 1, ..Plan::scripted(script) });
    assert!(world.outages.contains_key(&Outage::UserData));
    assert_eq!(world.reach.of(Seen::FurtherTrial), 1);
}

#[test]
fn a_console_that_shows_a_boot_after_a_refused_delete_saves_the_vsi() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.outage(Outage::Deletes, secs(100));
            w.after(secs(70), |w| w.start(0, Start::Runs));
        }
    };
    let script = Script { vsis: vec![(Start::Hangs, Guest::Ignites)], cue: Some(cue), ..Script::default() };
    let world = play(Plan { console_forbidden: false, ..Plan::scripted(script) });
    assert_eq!(world.reach.of(Seen::CalledOffAfterDelete), 1);
    assert_eq!(ending(&world).1, Some(Verdict::IgnitedButNotJoined));
}

#[test]
fn a_node_that_registers_as_the_delete_leaves_is_lost_and_makes_way_for_the_successor() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "DELETE" {
            w.join_now(0);
        }
    };
    let world = play(Plan::scripted(Script { vsis: vec![STUCK], cue: Some(cue), ..Script::default() }));
    assert_eq!([Seen::LimitSignDuringDelete, Seen::OldNodeDeleted].map(|seen| world.reach.of(seen)), [1, 1]);
    assert_eq!((world.live_vsis(0), ending(&world).1), (vec![1], Some(Verdict::Joined)));
}

#[test]
fn a_create_that_lands_within_five_minutes_is_cleaned_up_and_a_later_one_is_not() {
    for (late, left) in [(299, 0), (330, 1)] {
        // The third write is the POST.
        let crashes = vec![(3, Crash::During)];
        let script = Script { crashes, late: Some(secs(late)), delete_while_down: true, ..Script::default() };
        let world = play(Plan::scripted(script));
        assert_eq!((world.vsis.len(), world.live_vsis(0).len()), (1, left), "{late} seconds late");
    }
}

#[test]
fn a_delete_that_lands_within_five_minutes_gets_a_successor_and_a_later_one_does_not() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "DELETE" {
            w.join_now(0);
        }
    };
    for (late, phase) in [(299, Phase::Running), (330, Phase::Failed)] {
        let mut script = Script { vsis: vec![STUCK], from: secs(59), late: Some(secs(late)), ..Script::default() };
        let writes = play(Plan::scripted(script.clone())).writes;
        let delete = writes.iter().position(|target| *target == Target::Cloud).unwrap() + 1;
        script.crashes.push((delete, Crash::During));
        script.cue = Some(cue);
        assert_eq!(ending(&play(Plan::scripted(script))).0, Some(phase), "{late} seconds late");
    }
}

#[test]
fn a_credential_that_regains_its_sight_right_after_a_404_loses_no_vsi() {
    let cue = |w: &mut World, _, call: &str| match call {
        "create" => w.after(secs(30), |w| w.outage(Outage::Sight, secs(600))),
        "instance" if w.now() > secs(200) => w.outages.clear(),
        _ => {}
    };
    let script = Script { cue: Some(cue), delete_at: Some(secs(100)), ..Script::default() };
    let world = play(Plan::scripted(script));
    assert!(world.reach.of(Seen::False404) > 1);
    assert_eq!(world.live_vsis(0), [0; 0]);
}

#[test]
fn a_csr_that_comes_and_goes_while_its_vsi_gives_404s_still_keeps_it() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.outage(Outage::Sight, secs(100));
            w.after(secs(50), |w| w.remove_signs(0));
        }
    };
    let script = Script { vsis: vec![(Start::Runs, Guest::Asks)], cue: Some(cue), ..Script::default() };
    let world = play(Plan::scripted(script));
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::AwaitingCertificateApproval)));
}

#[test]
fn a_boot_that_is_heard_while_the_cloud_is_away_outlives_a_crash() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.after(secs(5), |w| w.outage(Outage::Cloud, secs(135)));
            w.after(secs(100), World::crash);
        }
    };
    let script = Script { vsis: vec![(Start::Runs, Guest::Ignites)], cue: Some(cue), ..Script::default() };
    let world = play(Plan { console_forbidden: false, ..Plan::scripted(script) });
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::IgnitedButNotJoined)));
}

#[test]
fn a_404_for_the_delete_of_a_vsi_that_is_too_new_to_be_found_does_not_release_its_machine() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.vsis[0].readable_at = secs(60);
            // The reply to the create is still in the client's cache.
            w.plan.trouble.cached_reads = 1.0;
            w.after(secs(2), move |w| w.delete_machine(m));
        }
    };
    let script = Script { vsis: vec![(Start::Hangs, Guest::Stuck)], cue: Some(cue), ..Script::default() };
    let world = play(Plan::scripted(script));
    assert!(world.reach.of(Seen::False404) > 1);
    assert_eq!(world.live_vsis(0), [0; 0]);
}

#[test]
fn a_dead_leaders_last_write_can_start_one_trial_too_many() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        // The first Machine is due a second after the other, whose trial is then still on its way to the store.
        "create" if m == 0 && w.term == 0 => {
            let vsi = w.vsis.last_mut().unwrap();
            vsi.history[0].1.as_mut().unwrap().created_at += secs(1);
        }
        // Any write to the other Machine would make the late one conflict.
        "DELETE" if w.term == 1 => w.crash(),
        _ => {}
    };
    // The first write keeps the evidence.
    let (crashes, late) = (vec![(2, Crash::During)], Some(secs(3) / 2));
    let script = Script { vsis: vec![STUCK; 4], from: secs(59), crashes, late, cue: Some(cue), ..Script::default() };
    let world = play(Plan { machines: 2, slots: 1, ..Plan::scripted(script) });
    assert_eq!(world.reach.of(Seen::LimitLateTrial), 1);
}

#[test]
fn a_csr_that_only_a_leader_without_the_clouds_time_sees_still_keeps_its_vsi() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" && w.vsis.len() == 1 {
            w.after(secs(5), |w| {
                w.outage(Outage::Cloud, secs(100));
                w.crash();
            });
            w.after(secs(50), |w| w.remove_signs(0));
        }
    };
    let script = Script { vsis: vec![(Start::Runs, Guest::Asks)], cue: Some(cue), ..Script::default() };
    let world = play(Plan { skew: 400, ..Plan::scripted(script) });
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::AwaitingCertificateApproval)));
}

#[test]
fn a_predecessors_node_is_not_the_successors_though_the_clouds_clock_is_behind() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "DELETE" && w.vsis.len() == 1 {
            w.join_now(0);
            w.signs.iter_mut().for_each(|sign| sign.has_provider_id = false);
        }
    };
    let script = Script { vsis: vec![STUCK, STUCK], cue: Some(cue), ..Script::default() };
    let world = play(Plan { skew: -400, joining: Joining::NodeAppears, ..Plan::scripted(script) });
    assert_eq!((world.reach.of(Seen::OldNodeDeleted), ending(&world).1), (1, Some(Verdict::ReplacementExhausted)));
}

#[test]
fn a_vsi_that_one_read_shows_running_has_run_whatever_the_next_read_of_that_pass_shows() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" if w.vsis.len() == 1 => w.outage(Outage::Deletes, secs(200)),
        // The first read of a pass that is about to repeat the delete.
        "instance" if !w.lives[m].pass.booted.is_empty() && w.vsis[0].is(InstanceStatus::Running) => {
            w.fail_vsi(0);
        }
        "DELETE" if w.vsis[0].history.len() == 1 => w.after(secs(15), |w| w.start(0, Start::Runs)),
        _ => {}
    };
    let script = Script { vsis: vec![(Start::Hangs, Guest::Stuck)], cue: Some(cue), ..Script::default() };
    let world = play(Plan { joining: Joining::Unwatched, ..Plan::scripted(script) });
    assert!(world.vsis[0].is(InstanceStatus::Failed));
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::Joined)));
}

#[test]
fn a_call_off_names_its_cause_though_something_else_then_keeps_the_vsi() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" if w.vsis.len() == 1 => {
            w.outage(Outage::Deletes, secs(100));
            w.after(secs(70), |w| w.outage(Outage::Image, secs(600)));
        }
        // The cohort cannot be read just as the replacement is called off.
        "obstacles" if w.lives[m].condemned.is_some() && w.is_out(Outage::Image) => w.outage(Outage::Cohort, secs(1)),
        _ => {}
    };
    let world = play(Plan::scripted(Script { vsis: vec![STUCK], cue: Some(cue), ..Script::default() }));
    assert_eq!(world.reach.of(Seen::CalledOffAfterDelete), 1);
    assert_eq!((world.live_vsis(0), ending(&world).1), (vec![1], Some(Verdict::Joined)));
}

#[test]
fn a_failure_to_tag_a_vsi_is_not_held_against_its_successor() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" && w.vsis.len() == 1 {
            w.outage(Outage::Tagging, secs(100));
        }
    };
    let script = Script { vsis: vec![STUCK, (Start::Hangs, Guest::Stuck)], cue: Some(cue), ..Script::default() };
    let world = play(Plan::scripted(Script { kind: Kind::Tagged, ..script }));
    assert!(!world.vsis[0].tagged);
    assert_eq!(world.lives[0].stored().unwrap().status.condition(condition::TAGS_APPLIED), None);
}

#[test]
fn a_sign_that_is_seen_as_the_next_delete_comes_due_keeps_the_vsi_though_a_fresh_look_would_miss_it() {
    let cue = |w: &mut World, _, call: &str| match call {
        "DELETE" if w.outages.is_empty() => {
            w.outage(Outage::Deletes, secs(10));
            w.after(secs(149) / 10, |w| {
                w.vsis[0].guest = Guest::Asks;
                w.ignite(0, 0);
            });
        }
        // The answer with the CSR in it is slow, and arrives after the pause between deletes has ended.
        "guest_evidence" if w.signs.iter().any(|sign| sign.exists()) => {
            w.plan.trouble.slow = 1.0;
            w.after(secs(0), |w| {
                w.plan.trouble.slow = 0.0;
                w.remove_signs(0);
            });
        }
        _ => {}
    };
    let world = play(Plan::scripted(Script { vsis: vec![STUCK], cue: Some(cue), ..Script::default() }));
    assert_eq!(world.reach.of(Seen::CalledOffAfterDelete), 1);
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::AwaitingCertificateApproval)));
}

#[test]
fn a_new_vsi_that_gives_404s_is_waited_for_though_it_was_seen_to_fail() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" && w.vsis.len() == 1 {
            w.outage(Outage::Image, secs(100));
            w.after(secs(40), |w| w.vsis[0].readable_at = secs(120));
        }
    };
    let script = Script { vsis: vec![(Start::Fails, Guest::Joins)], cue: Some(cue), ..Script::default() };
    let world = play(Plan::scripted(script));
    assert!(world.reach.of(Seen::False404) > 1);
    assert_eq!((world.live_vsis(0), ending(&world).1), (vec![1], Some(Verdict::Joined)));
}

#[test]
fn a_failure_to_read_the_tags_is_reported_though_the_deadline_has_drawn_near_meanwhile() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        // Only a tag that is added later makes the provider read the VSI's tags.
        "create" => w.after(secs(29), move |w| {
            w.edit(m, "a tag is added", |machine| {
                machine.spec.provider_spec.value["tags"] = json!([{"name": "team", "value": "sre"}]);
            });
        }),
        "guest_evidence" if w.now() >= secs(29) && w.outages.is_empty() => w.outage(Outage::Cloud, secs(1)),
        "tags" if w.is_out(Outage::Cloud) => {
            w.plan.trouble.slow = 1.0;
            w.after(secs(0), |w| w.plan.trouble.slow = 0.0);
        }
        _ => {}
    };
    let script = Script { vsis: vec![STUCK], cue: Some(cue), ..Script::default() };
    // Under some of these deadlines, the last half minute begins while the answer is on its way.
    let quoted = |tenths: u64| {
        let deadline = Duration::from_millis(tenths * 100);
        play(Plan { deadline, ..Plan::scripted(script.clone()) }).reach.of(Seen::CauseQuoted)
    };
    assert!((590..620).map(quoted).sum::<u64>() > 0);
}

/// One Machine under a provider that probes and may open consoles.
fn watched(vsis: &[(Start, Guest)], cue: fn(&mut World, usize, &str)) -> Plan {
    let script = Script { vsis: vsis.into(), cue: Some(cue), ..Script::default() };
    Plan { probes: true, console_forbidden: false, ..Plan::scripted(script) }
}

fn is_first_create(w: &World, call: &str) -> bool {
    call == "create" && w.vsis.len() == 1
}

#[test]
fn an_answer_to_a_probe_in_the_background_keeps_a_vsi_that_has_stopped_since() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            // After a silence, the next probe is made in the background.
            w.outage(Outage::Firewall, secs(20));
            w.after(secs(45), |w| w.change(0, |state| state.status = InstanceStatus::Stopped));
        }
    };
    let world = play(Plan { console_forbidden: true, ..watched(&[(Start::Runs, Guest::Ignites)], cue) });
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::IgnitedButNotJoined)));
}

#[test]
fn a_guest_that_answers_as_a_neighbour_has_shown_its_boot() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "create" if m == 0 && w.vsis.len() <= 2 => {
            let own = w.live_vsis(0)[0];
            w.vsis[own].guest = Guest::Dark;
        }
        // The other guest comes up just as it is tried, and then loses its network.
        "machines" if m == 0 && w.lives[0].pass.listed.len() == 2 && w.vsis.len() == 2 => {
            let other = w.live_vsis(1)[0];
            if !w.vsis[other].ignited {
                w.vsis[other].guest = Guest::Ignites;
                w.ignite(1, other);
                w.after(secs(1) / 10, move |w| w.vsis[other].guest = Guest::Dark);
            }
        }
        _ => {}
    };
    let plan = watched(&[(Start::Runs, Guest::Dark); 2], cue);
    let world = play(Plan { machines: 2, joining: Joining::SignOfBoot, console_forbidden: true, ..plan });
    assert_eq!(world.lives[1].stored().unwrap().verdict(), Some(Verdict::Joined));
}

#[test]
fn sshd_is_no_sign_for_a_guest_without_a_config_though_the_secret_cannot_be_read() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(20), |w| w.outage(Outage::UserData, secs(20)));
        }
    };
    let world = play(Plan { joining: Joining::SignOfBoot, ..watched(&[(Start::Runs, Guest::GetsNoConfig)], cue) });
    assert_eq!((world.reach.of(Seen::ReplacedDespiteSshd), world.live_vsis(0)), (1, vec![1]));
}

#[test]
fn a_hold_frees_the_console_though_the_vsi_cannot_be_read() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(20), move |w| {
                w.outage(Outage::Cloud, secs(60));
                w.hold(m, secs(100));
            });
        }
    };
    assert!(play(watched(&[STUCK], cue)).reach.of(Seen::ConsoleFreedForHold) > 0);
}

#[test]
fn turning_the_console_off_frees_it() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(20), move |w| w.switch_console(m));
        }
    };
    assert_eq!(play(watched(&[STUCK], cue)).reach.of(Seen::ConsoleFreedBySetting), 1);
}

#[test]
fn a_console_is_not_opened_for_a_pass_that_goes_on_to_find_a_sign_of_boot() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Cloud, secs(20));
        }
    };
    let world = play(watched(&[(Start::Runs, Guest::Ignites)], cue));
    assert_eq!(ending(&world).1, Some(Verdict::IgnitedButNotJoined));
}

#[test]
fn a_lasting_cause_that_shows_after_a_refused_delete_saves_the_replacement() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Deletes, secs(200));
            w.after(secs(70), |w| w.start(0, Start::Runs));
        }
    };
    let world = play(watched(&[(Start::Hangs, Guest::DistrustsServer)], cue));
    assert_eq!((world.vsis.len(), world.reach.of(Seen::HeldForLastingCause)), (1, 1));
}

#[test]
fn a_replacement_is_called_off_when_its_vsi_turns_out_to_be_out_of_reach() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Deletes, secs(200));
            w.after(secs(70), |w| w.start(0, Start::Runs));
        }
    };
    let plan = watched(&[(Start::Hangs, Guest::Joins)], cue);
    let world = play(Plan { joining: Joining::SignOfBoot, firewalled: true, console_forbidden: true, ..plan });
    assert_eq!([Seen::CalledOffAfterDelete, Seen::KeptOutOfReach].map(|seen| world.reach.of(seen)), [1, 1]);
}

#[test]
fn a_mend_between_two_requests_for_one_vsi_counts_whichever_of_them_landed() {
    let cue = |w: &mut World, _, _: &str| {
        if w.term == 1 && w.secret_edits == 0 {
            w.mend_secret();
        }
    };
    // The third write is the POST. It lands as the next is about to be sent, or never; and the next one's reply is lost.
    for (first, seen) in [(Crash::During, Seen::LastingCauseMended), (Crash::Before, Seen::LimitMendedDuringCreate)] {
        let mut plan = watched(&[(Start::Runs, Guest::DistrustsServer)], cue);
        let script = plan.script.as_mut().unwrap();
        (script.crashes, script.late) = (vec![(3, first)], Some(secs(20)));
        let writes = play(plan.clone()).writes;
        let again = writes.iter().skip(3).position(|target| *target == Target::Cloud).unwrap() + 4;
        let second = if first == Crash::During { Crash::Before } else { Crash::After };
        plan.script.as_mut().unwrap().crashes.push((again, second));
        assert_eq!(play(plan).reach.of(seen), 1, "{first:?}");
    }
}

#[test]
fn an_export_from_the_time_of_the_second_vsi_does_not_lose_the_third() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(200), move |w| {
                let export = w.lives[m].stored().cloned().unwrap();
                w.retry(m);
                w.after(secs(100), move |w| w.apply_export(m, &export));
            });
        }
    };
    let world = play(watched(&[STUCK; 3], cue));
    assert_eq!(world.live_vsis(0), [2]);
    assert_eq!(ending(&world), (Some(Phase::Provisioned), Some(Verdict::ReplacementExhausted)));
}

#[test]
fn a_vsi_whose_record_is_rebuilt_after_an_edit_of_the_subnet_gets_the_wrong_neighbours() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" && m == 0 && w.lives[0].condemned.is_none() {
            // The VSI is where the spec once said, and its record is made from what the spec says now.
            let own = w.live_vsis(0)[0];
            w.vsis[own].subnet = "other".into();
        }
    };
    let plan = Plan { machines: 2, joining: Joining::SignOfBoot, console_forbidden: true, ..watched(&[], cue) };
    assert_eq!(play(plan).reach.of(Seen::LimitSubnetUnknown), 1);
}

#[test]
fn an_answer_that_no_pass_could_store_is_lost_in_a_crash() {
    let cue = |w: &mut World, _, call: &str| {
        if is_first_create(w, call) {
            w.outage(Outage::Firewall, secs(20));
            w.after(secs(15), |w| w.outage(Outage::Host, secs(40)));
            w.after(secs(50), |w| {
                w.crash();
                w.change(0, |state| state.status = InstanceStatus::Stopped);
            });
        }
    };
    let world = play(Plan { console_forbidden: true, ..watched(&[(Start::Runs, Guest::Ignites)], cue) });
    assert_eq!((world.reach.of(Seen::LimitSignNeverStored), world.live_vsis(0)), (1, vec![1]));
}

#[test]
fn a_predecessors_sign_of_boot_does_not_save_its_successor_the_fresh_probe() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "DELETE" if w.vsis.len() == 1 => {
            w.vsis[0].guest = Guest::Ignites;
            w.ignite(m, 0);
        }
        "create" if w.vsis.len() == 2 => w.after(secs(100), move |w| w.retry(m)),
        _ => {}
    };
    let mut plan = watched(&[STUCK, STUCK], cue);
    let writes = play(plan.clone()).writes;
    let delete = writes.iter().enumerate().filter(|(_, target)| **target == Target::Cloud).nth(1).unwrap().0 + 1;
    // The DELETE lands late, so that the next leader stores the sign first.
    plan.script.as_mut().unwrap().crashes.push((delete, Crash::During));
    let world = play(plan);
    assert_eq!(world.lives[0].record.replacement.as_ref().map(|it| it.old_vsi.as_str()), Some("vsi-1"));
    assert_eq!(world.reach.of(Seen::ReplacedAfterFreshProbe), 2);
}

#[test]
fn a_console_that_was_opened_for_an_unrecorded_vsi_is_freed_though_the_cloud_is_away() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "instance_named" if w.vsis.is_empty() => {
            let v = w.add_vsi(Some(m), "m0", VPC);
            w.start(v, Start::Runs);
            w.outage(Outage::Quota, secs(1));
        }
        // The write that would record it fails.
        "a write" if w.lives[m].pass.saw_running.contains(&0) && !w.outages.contains_key(&Outage::Credentials) => {
            w.outage(Outage::Host, secs(1));
            w.outage(Outage::Credentials, secs(60));
            w.after(secs(2), move |w| w.switch_console(m));
        }
        _ => {}
    };
    assert_eq!(play(watched(&[STUCK], cue)).reach.of(Seen::ConsoleFreedBySetting), 1);
}

#[test]
fn a_boot_that_is_heard_as_the_delete_leaves_outlives_a_crash_and_a_delete_that_falls_back() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "a write" && w.lives[m].record.deletion.is_some() && !w.vsis[0].ignited {
            (w.vsis[0].guest, w.plan.trouble.falling_back) = (Guest::Ignites, 1.0);
            w.ignite(m, 0);
            // The reply to the last write is slow, so the lines arrive before the DELETE leaves.
            w.plan.trouble.slow = 1.0;
            w.after(secs(0), |w| w.plan.trouble.slow = 0.0);
        }
        if call == "delete" && w.term == 0 {
            w.after(secs(1), World::crash);
        }
    };
    let world = play(Plan { probes: false, ..watched(&[STUCK], cue) });
    assert_eq!((world.vsis.len(), ending(&world).1), (1, Some(Verdict::IgnitedButNotJoined)));
}

#[test]
fn a_sign_of_boot_frees_the_console_though_the_record_is_lost_and_the_cloud_is_away() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(5), move |w| {
                w.outage(Outage::Cloud, secs(100));
                w.lose_record(m);
            });
        }
    };
    let world = play(watched(&[(Start::Runs, Guest::Ignites)], cue));
    assert_eq!((world.reach.of(Seen::ConsoleFreedAfterSign), world.vsis.len()), (1, 1));
}

type Cue = fn(&mut World, usize, &str);

fn cued(cue: Cue) -> Script {
    Script { cue: Some(cue), ..Script::default() }
}

#[test]
fn a_node_is_missed_though_the_link_to_it_is_lost_too() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if call == "create" {
            w.after(secs(60), move |w| {
                w.remove_signs(m);
                w.lose_status(m);
            });
        }
    };
    assert!(play(Plan::scripted(cued(cue))).reach.of(Seen::NodeMissing) > 0);
}

#[test]
fn a_failure_to_tag_is_not_shown_for_good_by_a_vsi_whose_next_start_hangs() {
    let cue = |w: &mut World, _, call: &str| {
        if call == "create" {
            w.outage(Outage::Tagging, secs(100));
            w.after(secs(50), |w| w.change(0, |state| state.status = InstanceStatus::Starting));
        }
    };
    let world = play(Plan::scripted(Script { kind: Kind::Tagged, ..cued(cue) }));
    assert_eq!(world.lives[0].stored().unwrap().status.condition(condition::TAGS_APPLIED), None);
}

#[test]
fn an_old_export_withdraws_no_sign_of_boot_of_an_earlier_vsi() {
    let cue = |w: &mut World, m: usize, call: &str| match call {
        "DELETE" if w.first_time() => w.add_sign(m, Some(0), false, "m0".into()),
        "create" if w.vsis.len() == 2 => w.after(secs(200), move |w| {
            let export = w.lives[m].stored().cloned().unwrap();
            assert!(w.lives[m].record.boot.is_some());
            w.retry(m);
            w.after(secs(100), move |w| w.apply_export(m, &export));
        }),
        _ => {}
    };
    let mut plan = Plan::scripted(Script { vsis: vec![STUCK; 3], from: secs(59), ..cued(cue) });
    let delete = play(Plan::scripted(Script { cue: None, ..plan.script.clone().unwrap() })).writes;
    // The DELETE lands late, so that the next leader stores the sign first.
    let delete = delete.iter().position(|target| *target == Target::Cloud).unwrap() + 1;
    plan.script.as_mut().unwrap().crashes.push((delete, Crash::During));
    assert_eq!(play(plan).live_vsis(0), [2]);
}

#[test]
fn a_mend_counts_though_the_secret_was_away_when_a_rebuilt_record_took_the_cause() {
    let cue = |w: &mut World, m: usize, call: &str| {
        if is_first_create(w, call) {
            w.after(secs(1), move |w| {
                w.lose_record(m);
                w.outage(Outage::UserData, secs(100));
            });
            w.after(secs(200), World::mend_secret);
        }
    };
    assert_eq!(play(watched(&[(Start::Runs, Guest::DistrustsServer)], cue)).live_vsis(0), [1]);
}
