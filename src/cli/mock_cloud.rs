//! `vsictl mock-cloud`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context as _;
use clap::ValueHint;
use mock_ibmcloud::MockCloud;

use crate::demo::mock_setup;
use crate::manifests::Sources;
use crate::output::{self, spooled};

const EXAMPLES: &str = "\
Examples:
  vsictl mock-cloud -f fleet.yaml --write mock.yaml --ssh-port 2222
  vsictl reconcile -f fleet.yaml -f mock.yaml --state mock-state --probe-ports 2222    # in another terminal";

/// Serve a mock of IBM Cloud until interrupted, and print its endpoints, API key and SSH port as JSON
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Stock the mock with all that these manifests name; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: openshift-machine-api]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Write a manifest with the mock's endpoints and any missing Secrets, to pass as a further -f
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    write: Option<PathBuf>,
    /// Let each guest that has booted answer HTTP at this port, for a --boot-check
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    guest_port: Option<u16>,
    /// Let guests greet like sshd at this port, for --probe-ports [default: a free one]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    ssh_port: Option<u16>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let manifests = Sources::new(&self.paths, self.namespace.as_deref()).load()?;
        manifests.warnings.iter().for_each(output::note);
        // Before the JSON is printed, because its reader may signal at once.
        let stop = spooled::interruption()?;

        let cloud = MockCloud::builder().listen(self.listen).ssh_port(self.ssh_port.unwrap_or(0)).start()?;
        mock_setup::stock(&cloud, &manifests)?;
        self.guest_port.map(|port| cloud.open_guest_port(port)).transpose()?;
        if let Some(path) = &self.write {
            mock_setup::write_manifest(path, cloud.info(), &manifests)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if !self.listen.ip().is_loopback() {
            output::warning("anyone who can reach this address can control the mock and read the VSIs' user data");
        }
        let port = cloud.ssh_port();
        output::note(format!("guests greet like sshd on port {port}; pass `--probe-ports {port}` to probe them there"));
        output::line(serde_json::to_string(cloud.info())?)?;

        stop.await;
        // The written file stays: without it, a loop that still runs would turn to IBM's public endpoints.
        Ok(ExitCode::SUCCESS)
    }
}
