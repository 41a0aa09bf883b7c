// A reconcile loop over Machines in memory, against the mock cloud.

use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::SystemClock;
use ibmcloud_provider::cloud::{Endpoints, IbmCloud};
use ibmcloud_provider::lifecycle::{Engine, Joining, MemoryHost, Options, Outcome, Priority, WorkQueue};
use ibmcloud_provider::machine::{Machine, Phase};
use mock_ibmcloud::{MockCloud, Network, Settings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mock = MockCloud::start()?;
    mock.configure(Settings::instant);
    mock.stock(Network::new("demo", "demo-vpc").subnet("workers", "us-south-1").image("rhcos"))?;

    let clock = Arc::new(SystemClock);
    let host = &MemoryHost::new(clock.clone(), Endpoints::from_iter(mock.endpoints().by_name()));
    host.set_secret("default", "credentials", "ibmcloud_api_key", mock.api_key());
    let spec = serde_json::json!({
        "region": "us-south", "zone": "us-south-1", "vpc": "demo-vpc", "resourceGroup": "demo",
        "image": "rhcos", "profile": "bx2-4x16", "primaryNetworkInterface": {"subnet": "workers"},
        "credentialsSecret": {"name": "credentials"},
    });
    let key = host.insert(Machine::new("default", "worker-0", "demo", spec)).key();

    let engine = &Engine::new(Arc::new(IbmCloud::new(clock.clone())?), clock.clone(), Options::new(Joining::Unwatched));
    let queue = WorkQueue::new(clock);
    queue.wake(key.clone(), Priority::Normal);
    let passes = queue.run(4, |key| async move {
        match host.get(&key) {
            Some(machine) => engine.reconcile(host, &machine).await,
            None => Outcome::default(),
        }
    });
    let running = async {
        while host.get(&key).and_then(|machine| machine.status.phase) != Some(Phase::Running) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = passes => {}
        result = tokio::time::timeout(Duration::from_secs(60), running) => result?,
    }
    println!("{key} is running");
    Ok(())
}
