//! The Machine API controller for IBM Cloud VPC.

use std::io::{self, Write as _};
use std::process::ExitCode;
use std::sync::Arc;

use ibmcloud_provider::SystemClock;
use machine_api_provider_ibmcloud::controller::{self, Flags};
use machine_api_provider_ibmcloud::spool;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

fn main() -> ExitCode {
    let flags = match Flags::parse(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(flags) => flags,
        Err(error) => {
            writeln!(io::stderr(), "{error}\nSee machine-controller-manager --help.").ok();
            return ExitCode::from(2);
        }
    };
    if let Some(answer) = flags.answer() {
        io::stdout().write_all(answer.as_bytes()).ok();
        return ExitCode::SUCCESS;
    }
    flags.start_logging();
    let result = run(flags).inspect_err(|error| tracing::error!("{error:#}"));
    // The pod is to stop or to be restarted, whether or not its log is read.
    spool::hurry();
    spool::flush();
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(flags: Flags) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signals, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signals.recv().await;
                tracing::info!("stopping");
                stop.cancel();
            });
        }
        controller::run(flags, Arc::new(SystemClock), stop).await
    });
    // Dropping the runtime would wait for a DNS look-up that hangs.
    runtime.shutdown_background();
    result
}
