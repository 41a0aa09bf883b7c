//! Boot checks, replacements and holds.

use std::io::{Read as _, Write as _};
use std::net::TcpStream;

use chrono::Utc;
use ibmcloud_provider::machine::{Machine, Verdict};
use machine_api_provider_ibmcloud::standalone::State;
use mock_ibmcloud::{Console, Fault, Guest, GuestRule, Route, Scene};

use crate::support::objects::ROLE;
use crate::support::{OVERDUE, Running, Site, machine, objects, set, with};

#[test]
fn stuck_once_two_of_three_are_replaced_and_all_join() {
    let site = Site::new([set("workers", 3)]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Healthy).times(1));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).times(2).first_of_each_name().aged(OVERDUE));

    site.settle(&site.tcp_check()).prints("Replacing");

    assert_eq!(site.created_and_deleted(), (5, 2));
    assert!(site.cloud.history().iter().all(|vsi| !vsi.ignited_when_deleted));
}

#[test]
fn stuck_twice_there_is_no_third_vsi_and_the_wait_ends() {
    let site = Site::new([machine("good"), machine("bad")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("bad").times(1).aged(OVERDUE));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("bad"));
    let mut running = site.start(&site.tcp_check());
    running.until(|| site.created_and_deleted() == (3, 1) && site.count(Verdict::Booting) == 1);
    running.stop();
    site.cloud.age("bad", OVERDUE).unwrap();

    site.try_settle(&site.tcp_check()).exits(1).explains("machine/bad: Provisioned, ReplacementExhausted");

    assert_eq!(site.created_and_deleted(), (3, 1));
}

#[test]
fn a_stuck_control_plane_machine_is_left_alone() {
    let mut master = machine("master-0");
    master["metadata"]["labels"][ROLE] = "master".into();
    let site = Site::new([master]);
    site.stick_once("*");

    site.start(&site.tcp_check()).until(|| site.count(Verdict::ReplacementDisabled) == 1);

    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn crashes_at_both_writes_of_a_replacement_leave_two_vsis_in_all() {
    let site = Site::new([machine("worker")]);
    site.stick_once("*");
    site.cloud.inject(Fault::hold(Route::DeleteInstance)).unwrap();
    site.cloud.inject(Fault::hold(Route::CreateInstance).after(1)).unwrap();

    for accepted in [(1, 1), (2, 1)] {
        let mut running = site.start(&site.tcp_check());
        running.until(|| site.created_and_deleted() == accepted);
        running.crash();
    }
    site.cloud.clear_faults();
    site.settle(&site.tcp_check());

    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn a_url_check_waits_for_the_guest_and_goes_through_no_proxy() {
    let site = Site::new([machine("worker")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    let check = format!("--boot-check http://{{ip}}:{}/{{name}}", site.port);
    let mut command = site.command(&format!("reconcile -f files --poll-interval 1s --until-settled {check}"));
    // As a proxy, the mock would answer 404. Only the calls to the cloud itself are exempt.
    command.env("HTTP_PROXY", &site.cloud.endpoints().iam).env("NO_PROXY", "127.0.0.1");
    let mut running = Running::spawn(&mut command);
    running.until_says(1, "Provisioned, Booting");

    site.cloud.ignite("worker").unwrap();

    running.finish().exits(0);
    assert_eq!(site.created_and_deleted(), (1, 0));
}

#[test]
fn when_joined_machines_fail_the_probe_too_nothing_is_replaced() {
    let site = Site::new([machine("first")]);
    site.settle(&site.tcp_check());
    site.cloud.configure(|settings| (settings.guests_reachable, settings.console) = (false, Console::Forbidden));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Healthy).aged(OVERDUE));
    // Of another cohort, or the join of the first would hold it anyway.
    site.declare([machine("first"), with(machine("second"), "image", "rhcos-next")]);
    let mut running = site.start(&format!("--until-settled {}", site.tcp_check()));
    running.until(|| site.count(Verdict::EvidenceUnavailable) == 1);

    site.cloud.configure(|settings| settings.guests_reachable = true);

    running.finish().exits(0);
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn with_no_flag_a_vsi_that_never_booted_is_not_joined() {
    let site = Site::new([machine("worker")]);
    site.cloud.configure(|settings| settings.console = Console::Forbidden);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(OVERDUE));

    site.try_settle("").exits(1).explains("ReplacementExhausted");
    assert_eq!(site.created_and_deleted(), (2, 1));

    site.settle("--boot-check none").explains("boots are not watched");
}

#[test]
fn a_first_run_behind_a_firewall_deletes_nothing_and_names_the_ways_out() {
    let site = Site::new([set("workers", 2)]);
    site.cloud.configure(|settings| (settings.guests_silent, settings.console) = (true, Console::Forbidden));
    site.cloud.add_guest_rule(GuestRule::new(Guest::Healthy).aged(OVERDUE));
    // Nothing comes back on that port, for the probe or for a GET.
    for check in ["auto".into(), format!("http://{{ip}}:{}/", site.cloud.ssh_port())] {
        let mut running = site.start(&format!("--boot-check {check}"));
        let is_out_of_reach = |machine: &Machine| {
            let said = machine.waiting_for().unwrap_or_default();
            let parts = ["reach the guests' ports", "Console Administrator", "--boot-check none"];
            machine.verdict() == Some(Verdict::EvidenceUnavailable)
                && parts.iter().all(|part| said.contains(part))
                && said.contains("The boot check fails") == (check != "auto")
        };
        running.until(|| site.machines().iter().filter(|machine| is_out_of_reach(machine)).count() == 2);
    }

    site.cloud.configure(|settings| settings.guests_silent = false);
    site.settle("--boot-check auto");
    assert_eq!(site.created_and_deleted(), (2, 0));
}

#[test]
fn a_lasting_cause_ends_the_wait_and_a_mended_secret_lets_the_next_run_settle() {
    let site = Site::new([machine("worker")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Plays(Scene::TlsUnknownAuthority)).times(1));
    let mut running = site.start("--until-settled");
    running.until(|| site.machines().iter().any(|machine| machine.status.provider_status.diagnosis.is_some()));
    site.cloud.age("worker", OVERDUE).unwrap();
    running.finish().exits(1).explains("ReplacementHeld").explains("unknown authority");
    assert_eq!(site.created_and_deleted(), (1, 0));

    let stub = site.cloud.instance("worker").unwrap().request["user_data"].as_str().unwrap().to_owned();
    site.write("user-data.yaml", [objects::secret("user-data", "userData", &format!("{stub}\n"))]);
    site.settle("");
    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn a_hold_survives_an_edit_and_its_release_lets_the_replacement_go_ahead() {
    let site = Site::new([machine("worker")]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).times(1));
    let mut running = site.start(&site.tcp_check());
    running.until(|| site.count(Verdict::Booting) == 1);

    site.run("hold worker --for 2h").exits(0).prints("machine/worker is held until");
    let mut edited = machine("worker");
    edited["metadata"]["labels"]["team"] = "storage".into();
    site.declare([edited]);
    running.until_says(1, "machine/worker update");
    site.cloud.age("worker", OVERDUE).unwrap();
    running.until(|| site.count(Verdict::ReplacementHeld) == 1);
    assert_eq!(site.created_and_deleted(), (1, 0));

    site.run("hold worker --release").exits(0);
    running.until(|| site.count(Verdict::Joined) == 1);
    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn a_sets_annotation_wins_over_the_flag_and_an_edit_to_it_reaches_its_machines() {
    let mut workers = set("workers", 1);
    workers["metadata"]["annotations"]["ibmcloud-provider/replacement"] = "auto".into();
    let site = Site::new([set("workers", 1)]);
    site.stick_once("*");
    let mut running =
        site.start(&format!("--until-settled --replacement disabled --delete-delay 0 {}", site.tcp_check()));
    running.until(|| site.count(Verdict::ReplacementDisabled) == 1);

    site.declare([workers]);

    running.finish().exits(0);
    assert_eq!(site.created_and_deleted(), (2, 1));
}

#[test]
fn evidence_and_events_outlive_the_vsi_and_the_machine() {
    let site = Site::new([machine("worker")]);
    site.stick_once("*");
    site.settle(&site.tcp_check());
    let key = site.machine("worker").key();

    site.run("delete machine worker").exits(0);
    site.settle("");

    let state = State::read_only(&site.path(".vsictl")).unwrap();
    let kept: Vec<_> = state.evidence(&key, Utc::now()).unwrap().into_iter().map(|kept| kept.instance_id).collect();
    assert_eq!(kept, [site.cloud.history().remove(0).id]);
    let reasons: Vec<_> = state.events(&key).unwrap().into_iter().map(|event| event.reason).collect();
    assert!(
        ["Added", "Replacing", "DeletionRequested"].iter().all(|reason| reasons.contains(&(*reason).into())),
        "{reasons:?}"
    );
}

#[test]
fn metrics_count_the_fleet_and_the_cloud_calls() {
    let site = Site::new([machine("worker")]);
    // No other test listens on this address.
    let address = format!("127.1.0.1:{}", site.port);
    let mut running = site.start(&format!("--metrics-bind-address {address}"));
    running.until_says(1, "Running");

    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();

    assert!(page.contains("ibmcloud_provider_cloud_calls_total{") && page.contains("{reason=\"Joined\"} 1"), "{page}");
}
