//! `status -l`, and the inventories as Ansible and Prometheus read them.

use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use ibmcloud_provider::machine::{Machine, Verdict};
use mock_ibmcloud::{Change, Guest, GuestRule};
use serde_json::{Value, json};

use crate::support::{Running, Site, machine, set};

fn labelled(mut object: Value, labels: &[(&str, &str)]) -> Value {
    let holder = if object["kind"] == "Machine" { &mut object } else { &mut object["spec"]["template"] };
    labels.iter().for_each(|(key, value)| holder["metadata"]["labels"][key] = (*value).into());
    object
}

fn settled(objects: impl IntoIterator<Item = Value>) -> Site {
    let site = Site::new(objects);
    site.settle("");
    site
}

fn document(site: &Site, line: &str) -> Value {
    serde_json::from_str(&site.run(line).exits(0).stdout).unwrap()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

fn address(site: &Site, name: &str) -> String {
    site.machine(name).status.internal_ip().unwrap().into()
}

/// Each target as its Machine's name, its stage and its address.
fn targets(groups: &Value) -> Vec<[&str; 3]> {
    let groups = groups.as_array().unwrap().iter();
    let parts = groups.map(|it| [&it["labels"]["vsi_name"], &it["labels"]["__meta_vsi_stage"], &it["targets"][0]]);
    parts.map(|parts| parts.map(|part| part.as_str().unwrap())).collect()
}

#[test]
fn a_selector_works_in_every_format_and_asks_the_cloud_nothing() {
    let tier = |name, tier| labelled(machine(name), &[("tier", tier)]);
    let site = settled([tier("alpha", "web"), tier("bravo", "db"), machine("charlie")]);
    let calls = site.cloud.calls().len();

    for format in ["table", "wide", "json", "yaml", "ansible", "prometheus-sd"] {
        for (flags, expected) in
            [("-l tier=web", "alpha"), ("-l !tier", "charlie"), ("-l tier --selector tier!=web", "bravo")]
        {
            let printed = site.run(&format!("status -o {format} {flags}")).exits(0).stdout;
            let shown = Vec::from_iter(["alpha", "bravo", "charlie"].into_iter().filter(|it| printed.contains(it)));
            assert_eq!(shown, [expected], "{format} {flags}");
        }
    }
    site.run("status alpha -l tier=db").exits(0).explains("no Machine is selected");
    assert_eq!(site.cloud.calls().len(), calls);
}

#[test]
fn a_bad_selector_or_a_flag_of_another_format_is_a_usage_error() {
    let site = Site::new([machine("a")]);
    for (flags, cause) in [
        ("-l tier=web*", "\"web*\" is not a label's value"),
        ("-l tier,", "expected a label's key"),
        ("-o ansible --port 22", "--port is only for -o prometheus-sd"),
        ("-o prometheus-sd --port 0", "1..=65535"),
        ("--list", "only for -o ansible"),
        ("-o ansible --list --watch", "cannot be used with"),
    ] {
        assert_eq!(site.run(&format!("status {flags}")).exits(2).explains(cause).stdout, "");
    }
}

#[test]
fn a_dead_machine_leaves_ansible_and_stays_a_target_until_it_is_deleted() {
    let mut hooked = machine("leaving");
    hooked["spec"]["lifecycleHooks"] = json!({"preDrain": [{"name": "backup", "owner": "test"}]});
    let mut drained = machine("drained");
    drained["spec"]["lifecycleHooks"] = json!({"preTerminate": [{"name": "backup", "owner": "test"}]});
    let unbuilt = crate::support::with(machine("unbuilt"), "image", "absent");
    let site = Site::new([machine("booting"), drained, hooked, machine("lost"), machine("stopped"), unbuilt]);
    site.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("booting"));
    let mut running = site.start("");
    running.until(|| site.count(Verdict::Joined) == 4 && site.machine("booting").status.internal_ip().is_some());
    site.cloud.change("stopped", Change::Stop).unwrap();
    site.cloud.change("lost", Change::Vanish).unwrap();
    for name in ["leaving", "drained"] {
        site.run(&format!("delete machine {name}")).exits(0);
    }
    running.until(|| site.machine("lost").has_failed() && site.machine("drained").status.is("Drained", "True"));
    running.stop();

    let groups = &document(&site, "status -o ansible")["all"]["children"];
    assert_eq!(keys(&groups["zone_us_south_1"]["hosts"]), ["booting", "stopped"]);
    assert_eq!(keys(&groups["stage_joined"]["hosts"]), ["stopped"]);
    let [booting, leaving, lost, stopped] =
        ["booting", "leaving", "lost", "stopped"].map(|name| format!("{}:9100", address(&site, name)));
    assert_eq!(
        targets(&document(&site, "status -o prometheus-sd")),
        [
            ["booting", "booting", &booting],
            ["leaving", "deleting", &leaving],
            ["lost", "failed", &lost],
            ["stopped", "joined", &stopped]
        ]
    );
}

#[test]
fn a_vsi_that_gets_a_dead_machines_address_does_not_answer_for_it() {
    let site = settled([machine("lost")]);
    site.cloud.configure(|settings| settings.reuse_addresses = true);
    site.cloud.change("lost", Change::Vanish).unwrap();
    site.declare([machine("lost"), machine("new")]);
    let is_done = |machine: &Machine| machine.has_failed() || (machine.name() == "new" && machine.has_joined());
    site.start("").until(|| site.machines().iter().filter(|machine| is_done(machine)).count() == 2);

    assert_eq!(address(&site, "lost"), address(&site, "new"));
    assert_eq!(targets(&document(&site, "status lost -o prometheus-sd")), [["lost", "failed", "lost.invalid:9100"]]);
}

#[test]
fn a_watch_prints_a_line_for_each_inventory_and_calls_no_unselected_machine_deleted() {
    let tier = |name, tier| labelled(machine(name), &[("tier", tier)]);
    let site = settled([tier("a", "web"), tier("b", "web")]);
    let _running = site.start("");
    let [mut table, mut inventory] = ["table", "prometheus-sd"]
        .map(|format| Running::spawn(&mut site.command(&format!("status -w -l tier=web -o {format}"))));
    table.until_says(2, "Joined");
    inventory.until_says(2, "vsi_name\"");

    site.declare([tier("a", "web"), tier("b", "db")]);

    table.until_says(1, "Unselected");
    inventory.until_says(3, "vsi_name\"");
    let lines = inventory.stop().stdout;
    let sizes = lines.lines().map(|line| targets(&serde_json::from_str(line).unwrap()).len());
    assert_eq!(Vec::from_iter(sizes), [2, 1]);
}

mod ansible {
    use super::*;

    /// Runs one of Ansible's programs, which must succeed with no warning.
    #[track_caller]
    fn run(site: &Site, program: &str, arguments: &[&str]) -> String {
        let folder = env::var_os("ANSIBLE_BIN").expect("ANSIBLE_BIN names the folder of Ansible's programs");
        let mut command = Command::new(Path::new(&folder).join(program));
        command.args(arguments).current_dir(site.path("")).env_clear().stdin(std::process::Stdio::null());
        command.env("HOME", site.path("")).env("LC_ALL", "C.UTF-8").env("PATH", "/usr/bin:/bin");
        let run = Running::spawn(command.env("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")).finish().exits(0);
        assert_eq!(run.stderr, "", "{arguments:?}");
        run.stdout
    }

    /// Saves the inventory, and writes a script that gives it.
    fn sources(site: &Site, flags: &str) -> [&'static str; 3] {
        let saved = site.run(&format!("status -o ansible {flags}")).exits(0).stdout;
        for file in ["hosts.json", "hosts.yaml"] {
            fs::write(site.path(file), &saved).unwrap();
        }
        let script = format!("#!/bin/sh\nexec '{}' status -o ansible {flags} \"$@\"\n", env!("CARGO_BIN_EXE_vsictl"));
        fs::write(site.path("fleet.sh"), script).unwrap();
        fs::set_permissions(site.path("fleet.sh"), fs::Permissions::from_mode(0o755)).unwrap();
        ["hosts.json", "hosts.yaml", "fleet.sh"]
    }

    fn listed(site: &Site, source: &str) -> Value {
        serde_json::from_str(&run(site, "ansible-inventory", &["-i", source, "--list"])).unwrap()
    }

    #[test]
    #[ignore = "needs Ansible: run hack/test"]
    fn a_file_and_a_script_give_the_same_hosts_by_set_and_zone() {
        let site = settled([set("web-a", 2), machine("web-a"), machine("all"), machine("localhost")]);
        let members = Vec::from_iter(site.machine_names().into_iter().filter(|name| name.starts_with("web-a-")));

        for source in sources(&site, "") {
            let inventory = listed(&site, source);
            let hosts = &inventory["_meta"]["hostvars"];
            let reserved = ["all.openshift-machine-api", "localhost.openshift-machine-api"];
            assert_eq!(keys(hosts), [reserved[0], reserved[1], "web-a", &members[0], &members[1]]);
            assert_eq!(inventory["set_web_a"]["hosts"], json!(members));
            assert_eq!(inventory["zone_us_south_1"]["hosts"], json!(keys(hosts)));
            assert!(hosts["web-a"].to_string().contains(&format!("\"{}\"", address(&site, "web-a"))), "{hosts:#}");
        }
        assert_eq!(document(&site, "status -o ansible --host web-a")["ansible_host"], address(&site, "web-a"));
    }

    #[test]
    #[ignore = "needs Ansible: run hack/test"]
    fn a_set_with_no_machines_is_an_empty_inventory() {
        let site = settled([set("web", 0)]);
        for source in sources(&site, "web") {
            assert_eq!(listed(&site, source)["_meta"]["hostvars"], json!({}));
        }
        site.run("status -o ansible wbe").exits(1).explains("no Machine called wbe");
    }

    #[test]
    #[ignore = "needs Ansible: run hack/test"]
    fn a_label_that_looks_like_a_template_stays_text() {
        // A manifest with `{{ }}` is refused as holding a placeholder.
        let labels = [("a", "{{ 6 * 7"), ("b", "{% print 6 * 7 %}"), ("c", "{# é #}"), ("d", "007")];
        let site = settled([labelled(machine("web"), &labels)]);

        for source in sources(&site, "") {
            // The debug module connects to nothing.
            let arguments = ["web", "-i", source, "-c", "local", "-m", "debug", "-a", "msg={{vsi_labels}}"];
            let printed = run(&site, "ansible", &arguments);
            let result: Value = serde_json::from_str(printed.split_once("=>").unwrap().1).unwrap();
            labels.iter().for_each(|(key, value)| assert_eq!(result["msg"][key], *value, "{source}"));
        }
    }
}

mod prometheus {
    use super::*;

    /// What Prometheus would scrape, given `groups` in a file. promtool prints what it has found when its time is up.
    fn discovered(site: &Site, groups: &str) -> Vec<Value> {
        fs::write(site.path("targets.json"), groups).unwrap();
        let config =
            json!({"scrape_configs": [{"job_name": "fleet", "file_sd_configs": [{"files": ["targets.json"]}]}]});
        fs::write(site.path("prometheus.yml"), config.to_string()).unwrap();
        let promtool = |arguments: &str| {
            let mut command = Command::new(env::var_os("PROMTOOL").expect("PROMTOOL names the program"));
            let run = Running::spawn(command.args(arguments.split(' ')).current_dir(site.path(""))).finish().exits(0);
            assert!(run.stderr.lines().all(|line| line.to_lowercase().contains("level=debug")), "{}", run.stderr);
            run.stdout
        };
        assert!(!promtool("check config prometheus.yml").contains("WARNING"));
        let found = ["1s", "5s", "30s"].into_iter().filter(|_| groups.trim() != "[]").find_map(|time| {
            let printed = promtool(&format!("check service-discovery --timeout={time} prometheus.yml fleet"));
            serde_json::from_str::<Option<Vec<Value>>>(&printed).unwrap().filter(|found| !found.is_empty())
        });
        found.unwrap_or_default()
    }

    #[test]
    #[ignore = "needs promtool: run hack/test"]
    fn promtool_finds_each_target_with_its_set_and_zone() {
        let labels = [("example.com/tier", "web"), ("9", ""), ("a.b", "1"), ("a-b", "2"), ("no key", "3")];
        let site = settled([labelled(set("web", 1), &labels)]);
        let name = site.machine_names().remove(0);

        let run = site.run("status -o prometheus-sd --port 9256").exits(0);
        let run = run.explains("the labels a-b and a.b are left out").explains("\"no key\" is left out");

        let [target] = &discovered(&site, &run.stdout)[..] else { panic!("{}", run.stdout) };
        let mut kept = target["labels"].as_object().unwrap().clone();
        kept.retain(|name, _| !name.starts_with("__"));
        let expected = json!({
            "job": "fleet", "instance": format!("{}:9256", address(&site, &name)),
            "vsi_name": name, "vsi_namespace": "openshift-machine-api", "vsi_set": "web", "vsi_zone": "us-south-1",
        });
        assert_eq!(Value::from(kept), expected);
        assert_eq!(target["discoveredLabels"]["__meta_vsi_label_example_com_tier"], "web");
        assert_eq!(target["discoveredLabels"]["__meta_vsi_labelpresent_9"], "true");

        let empty = site.run("status -o prometheus-sd -l absent").exits(0).stdout;
        assert_eq!((empty.as_str(), discovered(&site, &empty)), ("[]\n", Vec::new()));
    }
}
