//! The controller under test, as the stock service account.

use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use machine_api_provider_ibmcloud::controller::{self, Flags};
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::server::Loan;
use super::{NAMESPACE, World, eventually};

/// The built binary. It is killed when this is dropped, and its log is shown if the test is failing.
pub struct Controller {
    process: Child,
    log: NamedTempFile,
    /// The next test must not get the server while this still runs.
    _server: Arc<Loan>,
}

impl World {
    /// The flags that point a controller at this world, followed by `extra`, which may override them.
    pub fn flags(&self, extra: &[&str]) -> Vec<String> {
        let own = [
            format!("--kubeconfig={}", self.kubeconfig("controller").display()),
            format!("--namespace={NAMESPACE}"),
            format!("--probe-ports={}", self.cloud.ssh_port()),
            "--health-addr=127.0.0.1:0".into(),
            "--metrics-bind-address=127.0.0.1:0".into(),
        ];
        own.into_iter().chain(extra.iter().map(|flag| flag.to_string())).collect()
    }

    /// Runs the controller in this process, on [`clock`](Self::clock), until `story` ends. It then stops as in a crash.
    pub async fn run<T>(&self, extra: &[&str], story: impl Future<Output = T>) -> T {
        let flags = Flags::parse(&self.flags(extra)).unwrap();
        let _logging = tracing::subscriber::set_default(tracing_subscriber::fmt().with_test_writer().finish());
        tokio::select! {
            ended = Box::pin(controller::run(flags, self.clock.clone(), CancellationToken::new())) => {
                panic!("the controller has stopped: {ended:?}")
            }
            outcome = story => outcome,
        }
    }

    /// Starts the built binary, which keeps real time.
    pub fn start(&self, extra: &[&str]) -> Controller {
        self.start_with(|command| command.args(self.flags(extra)))
    }

    /// Starts the built binary with only the arguments and the environment that `prepare` gives it.
    pub fn start_with(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Controller {
        self.start_program(env!("CARGO_BIN_EXE_machine-controller-manager"), prepare)
    }

    /// The same for any program that keeps running.
    pub fn start_program(&self, path: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Controller {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let mut command = Command::new(path);
        command.env_clear().stdin(Stdio::null()).stdout(output()).stderr(output());
        Controller { process: prepare(&mut command).spawn().unwrap(), log, _server: self.server.clone() }
    }
}

impl Controller {
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into()
    }

    /// Waits for `text` in the log, and returns the rest of its line.
    pub async fn logs(&self, text: &str) -> String {
        let rest = || Some(self.log().split_once(text)?.1.split_once('\n')?.0.to_string());
        eventually(async || rest().ok_or(format!("the log lacks {text:?}"))).await
    }

    /// The body of a successful GET from its server for `probes` or `metrics`.
    pub async fn get(&self, server: &str, path: &str) -> String {
        let rest = self.logs(&format!("serving {server}")).await;
        // The line may be text or JSON.
        let address = rest.trim_matches(|c: char| !c.is_ascii_digit());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let reply = client.get(format!("http://{address}{path}")).send().await.unwrap();
        reply.error_for_status().unwrap().text().await.unwrap()
    }

    /// Waits for a line of the metrics to begin with `series`.
    pub async fn shows(&self, series: &str) {
        eventually(async || {
            let text = self.get("metrics", "/metrics").await;
            text.lines().any(|line| line.starts_with(series)).then_some(()).ok_or(format!("no {series} in\n{text}"))
        })
        .await;
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("bash").args(["-c", &format!("kill -{name} {}", self.process.id())]).status();
        assert!(kill.unwrap().success());
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually(async || self.process.try_wait().unwrap().ok_or("the controller still runs".into())).await
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
        if std::thread::panicking() {
            eprintln!("The controller's log:\n{}", self.log());
        }
    }
}
