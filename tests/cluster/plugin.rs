//! The plugin, run by the real kubectl.

use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::inspecting::process::{Finished, Running};
use crate::support::objects::{machine_set, merged};
use crate::support::*;

/// A home directory whose `bin` has kubectl, vsictl and the plugin.
struct Shell {
    home: TempDir,
    /// A kubeconfig that works. Its context's namespace has no Machines.
    good: Value,
}

impl Shell {
    /// The cluster has the Machine `worker-a`.
    async fn new(world: &World) -> Self {
        world.add_machine("worker-a").await;
        let mut good: Value = serde_saphyr::from_str(&fs::read_to_string(world.kubeconfig("admin")).unwrap()).unwrap();
        good["contexts"][0]["context"]["namespace"] = "default".into();
        let shell = Self { home: TempDir::new().unwrap(), good };
        fs::create_dir(shell.path("bin")).unwrap();
        for name in ["vsictl", "kubectl-vsi", "kubectl_complete-vsi"] {
            symlink(env!("CARGO_BIN_EXE_vsictl"), shell.path("bin").join(name)).unwrap();
        }
        let kubectl = Path::new(&env::var_os("KUBEBUILDER_ASSETS").unwrap()).join("kubectl");
        symlink(kubectl, shell.path("bin/kubectl")).unwrap();
        shell
    }

    fn path(&self, file: &str) -> PathBuf {
        self.home.path().join(file)
    }

    fn write(&self, file: &str, text: impl ToString) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text.to_string()).unwrap();
    }

    fn write_script(&self, file: &str, body: &str) {
        self.write(file, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn write_with_user(&self, file: &str, user: Value) {
        self.write(file, merged(self.good.clone(), json!({"users": [{"name": "admin", "user": user}]})));
    }

    fn token(&self) -> &str {
        self.good["users"][0]["user"]["token"].as_str().unwrap()
    }

    fn run(&self, line: &str) -> Finished {
        println!("$ {line}");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line]).current_dir(self.home.path()).stdin(Stdio::null());
        Running::spawn(command.env_clear().env("HOME", self.home.path()).env("PATH", self.path("bin"))).finish()
    }

    /// The candidates without their descriptions, and the directive.
    fn completions(&self, words: &str) -> String {
        let answer = self.run(&format!("kubectl __complete vsi {words}")).exits(0).stdout;
        answer.lines().filter_map(|line| line.split('\t').next()).collect::<Vec<_>>().join(" ")
    }
}

fn exec_user(command: &str) -> Value {
    let api_version = "client.authentication.k8s.io/v1";
    json!({"exec": {"apiVersion": api_version, "command": command, "interactiveMode": "IfAvailable"}})
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_plugin_reads_kubeconfigs_as_kubectl_does() {
    let world = World::new().await;
    let shell = Shell::new(&world).await;
    let good = || shell.good.clone();
    shell.write(".kube/config", good());
    shell.write("good", good());
    shell.write("empty", "");
    shell.write("broken", "users: {");
    shell.write("unset", json!({"apiVersion": "v1", "kind": "Config", "current-context": "", "contexts": null}));
    shell.write("elsewhere", json!({"current-context": "absent"}));
    shell.write("no-user", merged(good(), json!({"users": []})));
    shell.write("only-user", json!({"users": good()["users"]}));
    shell.write_with_user("expired", json!({"token": "expired"}));

    let mut relative = good();
    let authority = &mut relative["clusters"][0]["cluster"]["certificate-authority"];
    shell.write("sub/ca.crt", fs::read_to_string(authority.as_str().unwrap()).unwrap());
    *authority = "ca.crt".into();
    shell.write("sub/relative", relative);
    shell.write("sub/token", format!("{}\n", shell.token()));
    shell.write_with_user("sub/token-file", json!({"tokenFile": "token", "token": ""}));
    shell.write("sub/bare-token", shell.token());
    shell.write_with_user("sub/both-tokens", json!({"tokenFile": "bare-token", "token": "expired"}));
    shell.write("twice", merged(good(), json!({"users": [good()["users"][0], good()["users"][0]]})));
    shell.write_with_user("no-login", exec_user("absent-login"));
    shell.write_script("refuse", "exit 3");
    shell.write_with_user("refused", exec_user("./refuse"));
    let status = json!({"token": shell.token()});
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    shell.write_script("sub/login", &format!("echo '{credential}'"));
    shell.write_with_user("sub/exec", exec_user("./login"));

    for (list, flags, complaint) in [
        ("", "", None),
        (":absent::good:good:", "", None),
        ("empty:unset:good", "", None),
        ("no-user:only-user", "", None),
        ("good:expired:elsewhere", "", None),
        ("only-user:sub/relative", "", None),
        ("sub/token-file", "", None),
        ("sub/both-tokens", "", None),
        ("sub/exec", "", None),
        ("elsewhere:good", "--context local", None),
        ("broken", "--kubeconfig good", None),
        ("good", "--kubeconfig ''", None),
        ("expired:good", "", Some("the login has expired")),
        ("elsewhere:good", "", Some("no context \"absent\"")),
        ("twice", "", Some("defines \"admin\" twice")),
        ("no-login", "", Some("cannot run the credential plugin absent-login")),
        ("refused", "", Some("refuse failed (exit status: 3)")),
        ("good:broken", "", Some("broken is not a valid kubeconfig")),
        ("good", "--kubeconfig absent", Some("absent: it does not exist")),
    ] {
        let kubectl = format!("KUBECONFIG={list} kubectl");
        let theirs = shell.run(&format!("{kubectl} get --raw /apis/machine.openshift.io/v1beta1/machines {flags}"));
        let ours = shell.run(&format!("{kubectl} vsi {flags} status"));
        match complaint {
            None => drop([theirs, ours].map(|it| it.exits(0).prints("worker-a"))),
            Some(complaint) => drop((theirs.exits(1), ours.exits(1).explains(complaint))),
        }
    }
    // kubectl would try localhost:8080 for these. Neither may fall back to ~/.kube/config.
    shell.run("KUBECONFIG=absent:gone kubectl vsi status").exits(1).explains("none of its files exists");
    shell.run("KUBECONFIG=unset kubectl vsi status").exits(1).explains("no current context");
    // As in a web terminal, which is a pod.
    shell.run("KUBERNETES_SERVICE_HOST=127.0.0.1 kubectl vsi status").exits(0).prints("worker-a");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn suggested_commands_work_as_pasted() {
    let world = World::new().await;
    let shell = Shell::new(&world).await;
    let contexts = json!([{"name": "it's prod", "context": shell.good["contexts"][0]["context"]}]);
    shell.write("my config", merged(shell.good.clone(), json!({"contexts": contexts, "current-context": "it's prod"})));
    let exported = |line: &str| shell.run(&format!("export KUBECONFIG='absent:my config'; {line}"));

    shell.run("kubectl plugin list").exits(0).prints("bin/kubectl-vsi");
    exported("vsictl status --kubeconfig \"$KUBECONFIG\"").exits(0).prints("worker-a");

    let triage = exported("kubectl vsi explain").exits(0).prints("kubectl vsi explain worker-a").stdout;
    let command = triage.split(['`', '\n']).find_map(|part| part.find("kubectl vsi explain").map(|at| &part[at..]));
    exported(command.unwrap()).exits(0).prints("machine/worker-a");

    let error = exported("vsictl status worker-a").exits(1).explains("does not exist").stderr;
    exported(error.lines().find(|line| line.starts_with("  vsictl ")).unwrap()).exits(0).prints("worker-a");

    let error = shell.run("kubectl vsi retry nobody --kubeconfig 'my config' --context \"it's prod\"").exits(1);
    let error = error.explains("`kubectl vsi status ").stderr;
    shell.run(error.split('`').nth(1).unwrap()).exits(0).prints("worker-a");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn kubectl_completes_commands_flags_values_and_names() {
    let world = World::new().await;
    let shell = Shell::new(&world).await;
    world.add_machine("worker-b").await;
    world.api.create(MACHINE_SET, machine_set("workers")).await;
    shell.write(".kube/config", &shell.good);
    shell.write("other", json!({"contexts": [{"name": "other", "context": {"cluster": "other"}}]}));

    for (words, expected) in [
        ("re", "retry :4"),
        ("-n x ex", "explain :4"),
        ("hold --re", "--release :4"),
        ("status --st", ":4"),
        ("status -o ''", "table wide json yaml ansible prometheus-sd :4"),
        ("status --output=j", "json :4"),
        ("plan --probe-ports ''", "none :4"),
        ("--context ''", "local :4"),
        ("status --kubeconfig '~/other' --context ''", "other :4"),
        ("status --kubeconfig ''", ":0"),
        ("diagnose ''", ":0"),
        ("watch --samples ''", ":16"),
        ("status -n openshift-ma", "openshift-machine-api :4"),
        ("explain -o json ''", "worker-a worker-b :4"),
        ("explain --console ''", "worker-a worker-b :4"),
        ("explain --must-gather case ''", ":4"),
        ("explain worker-a ''", ":4"),
        ("retry worker-a w", "worker-b :4"),
        ("status w", "worker-a worker-b workers :4"),
        ("-ndefault explain ''", ":4"),
    ] {
        assert_eq!(shell.completions(words), expected, "{words}");
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn completion_is_silent_when_the_cluster_cannot_be_read() {
    let world = World::new().await;
    let shell = Shell::new(&world).await;
    shell.write_with_user("expired", json!({"token": "expired"}));
    shell.write_script("login", "echo 'Please log in' >&2; exit 1");
    shell.write_with_user("asking", exec_user("./login"));
    let never_answers = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"server": format!("http://{}", never_answers.local_addr().unwrap())});
    shell.write("silent", merged(shell.good.clone(), json!({"clusters": [{"name": "local", "cluster": cluster}]})));

    for file in ["absent", "expired", "asking", "silent"] {
        let answer = shell.run(&format!("KUBECONFIG={file} kubectl_complete-vsi explain ''")).exits(0);

        assert_eq!([answer.stdout, answer.stderr], [":4\n", ""]);
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn selectors_choose_what_kubectl_does_and_inventories_call_no_cloud() {
    let world = World::new().await;
    let shell = Shell::new(&world).await;
    shell.write(".kube/config", &shell.good);
    for (name, labels) in [("worker-b", json!({"tier": "web", "n": "7"})), ("worker-c", json!({"tier": ""}))] {
        world.add_machine_with(name, json!({"metadata": {"labels": labels}})).await;
    }
    let status = json!({"addresses": [{"type": "InternalIP", "address": "127.10.0.4"}]});
    world.api.patch_status(MACHINE, "worker-b", status).await;

    let selectors = "|tier|!tier|tier=web|tier == web|tier!=web|tier=|tier!=|tier in (web, db)|tier notin(web)|tier in ()|\
        tier in (db,)|tier,!n|n>6|n<7|n>x|in|tier,|,|!tier=web|tier in web|tier in (a b)|tier=a b|a/b/c|tier=-";
    for selector in selectors.split('|') {
        let ours = shell.run(&format!("kubectl vsi status -o json -l '{selector}'"));
        let theirs = shell.run(&format!("kubectl get machines -n openshift-machine-api -o name -l '{selector}'"));
        let chosen = |run: &Finished| ["worker-a", "worker-b", "worker-c"].map(|name| run.stdout.contains(name));
        assert_eq!((chosen(&ours), ours.code), (chosen(&theirs), theirs.code.map(|code| code * 2)), "{selector}");
    }
    shell.run("kubectl vsi status -l tier -o ansible").exits(0).prints("127.10.0.4");
    shell.run("kubectl vsi status -l tier -o prometheus-sd").exits(0).prints("127.10.0.4:9100");
    shell.run("kubectl vsi validate -f absent --state dir").exits(2).explains("for a standalone fleet");
    assert_eq!(world.cloud.calls().len(), 0);
}
