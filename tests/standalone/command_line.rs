//! Output formats, exit codes and pipes.

use std::io::Write as _;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt as _;
use std::process::Stdio;

use ibmcloud_provider::machine::Verdict;
use serde_json::Value;

use crate::support::{Finished, Running, Site, machine, set};

#[test]
fn status_prints_tables_and_a_v1_list() {
    let site = Site::new([set("workers", 1), machine("bastion")]);
    site.settle("");
    let vsi = site.cloud.instance("bastion").unwrap();

    let table = site.run("status bastion").exits(0).explains("no `vsictl reconcile` is running").stdout;
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().take(6).collect()).collect();
    let address = vsi.address.to_string();
    assert_eq!(
        rows,
        [
            ["NAME", "PHASE", "BOOT", "HEALTH", "VSI", "ADDRESS"],
            ["bastion", "Running", "Joined", "OK", "running", &address]
        ]
    );
    site.run("status -o wide").exits(0).prints(&vsi.id).prints("us-south-1");

    let json: Value = serde_json::from_str(&site.run("status -o json").stdout).unwrap();
    assert_eq!([&json["apiVersion"], &json["kind"], &json["items"][1]["kind"]], ["v1", "List", "Machine"]);
    assert_eq!(serde_saphyr::from_str::<Value>(&site.run("status -o yaml").stdout).unwrap(), json);
    site.run("status -n other -o json").exits(0).prints("\"items\": []");
    site.run("status nobody").exits(1);
}

#[test]
fn status_without_a_state_says_so_and_makes_none() {
    let site = Site::new([]);

    let status = Running::spawn(site.command("status").env("HOME", site.path("home"))).finish();

    status.exits(1).explains("does not exist").explains(" --kubeconfig FILE\n").explains("oc vsi status");
    assert!(!site.path(".vsictl").exists());
}

#[test]
fn the_cluster_form_is_the_typed_command_and_is_not_offered_for_a_standalone_fleet() {
    let site = Site::new([machine("bastion")]);
    std::fs::write(site.path("config"), "current-context: my prod").unwrap();
    let run = |line| Running::spawn(site.command(line).env("KUBECONFIG", site.path("config"))).finish().exits(1);

    run("console a --state=lost -o json").explains("vsictl console a -o json --context 'my prod'\n");
    run("-n x hold --state lost --for 1h -- a").explains("vsictl hold -n x --for 1h --context 'my prod' -- a\n");
    for line in ["explain bastion -f files", "delete machine bastion"] {
        assert!(!run(line).explains("does not exist").stderr.contains("oc vsi"), "{line}");
    }
}

#[test]
fn an_empty_kubeconfig_does_not_give_a_standalone_fleet_the_current_context() {
    let site = Site::new([machine("bastion")]);
    for line in ["reconcile -f files --until-settled --kubeconfig=", "plan -f files --kubeconfig="] {
        let finished = Running::spawn(site.command(line).env("HOME", site.path("home"))).finish();

        finished.exits(1).explains("--kubeconfig is empty").explains("--context NAME");
    }
    assert!(site.vsis().is_empty());
}

fn as_plugin(site: &Site, file: &str, line: &str) -> Finished {
    Running::spawn(site.command(line).arg0(file).env("HOME", site.path("home")).env("VSICTL_STATE", ".vsictl")).finish()
}

#[test]
fn the_plugin_leaves_a_standalone_fleet_to_vsictl() {
    let site = Site::new([machine("bastion")]);
    site.settle("");
    for (line, complaint) in [
        ("reconcile -f files --until-settled", "use `vsictl reconcile`"),
        ("-v -n x reconcile", "use `vsictl reconcile`"),
        ("delete machine bastion", "use `vsictl delete`"),
        ("plan -f files", "use `vsictl plan`"),
        ("hold bastion --for 1h --state .vsictl", "use `vsictl hold`"),
        ("--as admin status", "'--as'"),
    ] {
        as_plugin(&site, "kubectl-vsi", line).exits(2).explains(complaint);
    }
    for line in ["status", "explain bastion", "retry bastion", "orphans", "plan", "watch"] {
        as_plugin(&site, "kubectl-vsi", line).exits(1).explains("cannot use ~/.kube/config");
    }
    as_plugin(&site, "kubectl-vsi", "validate --offline -f files").exits(0);
}

#[test]
fn the_plugins_help_has_its_own_name_and_no_state() {
    let site = Site::new([]);
    let commands = as_plugin(&site, "oc_complete-vsi", "").exits(0).prints("explain\t").stdout;
    let commands = commands.lines().filter_map(|line| Some(line.split_once('\t')?.0)).filter(|name| *name != "help");
    for command in commands.chain([""]) {
        let help = as_plugin(&site, "oc-vsi", &format!("{command} --help")).exits(0);

        let help = help.prints(&format!("Usage: oc vsi {command}")).prints(&format!("  oc vsi {command}")).stdout;
        assert!(["vsictl ", "--state", "reconcile"].iter().all(|word| !help.contains(word)), "{help}");
    }
}

#[test]
fn a_watch_prints_the_rows_that_change() {
    let site = Site::new([machine("bastion"), machine("other")]);
    site.settle("");
    let mut watch = Running::spawn(&mut site.command("status --watch"));
    watch.until_says(2, "Running");

    site.run("delete machine bastion").exits(0);
    site.settle("");

    watch.until_says(1, "Deleted");
    assert_eq!([watch.output().matches("NAME").count(), watch.output().matches("other").count()], [1, 1]);
}

#[test]
fn reconcile_gives_one_json_object_a_line() {
    let site = Site::new([machine("bastion")]);

    let stdout = site.settle("-o json").stdout;

    let lines: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&lines[0]["name"], &lines[0]["action"]], ["bastion", "create"]);
    assert!(lines.iter().any(|line| line["phase"] == "Running" && line["verdict"] == "Joined"));
}

#[test]
fn a_closed_pipe_is_no_error_and_does_not_cut_the_loop_short() {
    let site = Site::new([machine("bastion")]);
    for line in ["reconcile -f files --until-settled", "status", "status --watch", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);

        let output = site.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && stderr.lines().all(|line| line.starts_with("note:")), "{line}: {stderr}");
    }
    assert_eq!(site.vsis(), ["bastion"]);
}

/// A stream that takes no more, and its other end, which nobody reads.
fn full_stream() -> (OwnedFd, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(&[0; 64]).is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (writer.into(), reader)
}

#[test]
fn streams_that_nobody_reads_stop_neither_the_loop_nor_a_signal() {
    let site = Site::new([set("workers", 3)]);
    let (full, _reader) = full_stream();
    let mut command = site.command("reconcile -f files --poll-interval 1s -vv");
    let mut running = Running::unlogged(command.stdout(full.try_clone().unwrap()).stderr(full));

    running.until(|| site.count(Verdict::Joined) == 3);

    running.stop().exits(0);
}

#[test]
fn a_signal_ends_the_wait_for_a_reader_and_the_lost_lines_are_counted() {
    let site = Site::new([machine("bastion")]);
    let (full, _reader) = full_stream();
    let log = site.path("log");
    let mut command = site.command("reconcile -f files --poll-interval 1s --until-settled");
    let mut running = Running::unlogged(command.stdout(full).stderr(std::fs::File::create(&log).unwrap()));
    let says = |text| std::fs::read_to_string(&log).unwrap().contains(text);
    running.until(|| says("settled"));

    running.stop().exits(0);

    assert!(says("standard output was not being read; lines dropped: "));
}

#[test]
fn a_wrong_command_line_exits_2() {
    let site = Site::new([machine("bastion")]);
    for (line, complaint) in [
        ("reconcile", "--filename"),
        ("reconcile -f files --boot-check tcp:0", "1 to 65535"),
        ("reconcile -f files --boot-check http://127.0.0.1/", "{ip} or {name}"),
        ("reconcile -f files --boot-check nodes", "--kubeconfig"),
        ("reconcile -f files --boot-deadline 5s", "1m or more"),
        ("reconcile -f files --timeout 5m", "--until-settled"),
        ("delete bastion", "machine or machineset"),
        ("delete machine", "machine or machineset"),
        ("hold bastion", "--for"),
    ] {
        site.run(line).exits(2).explains(complaint);
    }
}

#[test]
fn being_stopped_before_the_fleet_has_settled_exits_1() {
    let site = Site::new([machine("bastion")]);
    site.cloud.configure(|settings| settings.guests_reachable = false);
    let mut running = site.start(&format!("--until-settled {}", site.tcp_check()));
    running.until_says(1, "Booting");

    running.stop().exits(1).explains("stopped before the fleet had settled").explains("machine/bastion");
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let site = Site::new([]);
    for command in ["", "reconcile", "status", "delete", "hold", "completions"] {
        site.run(&format!("{command} --help")).exits(0).prints("Examples:");
    }
    site.run("completions bash").exits(0).prints("--boot-check");
}
