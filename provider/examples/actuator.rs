// The life of one VSI, against the mock cloud.

use std::sync::Arc;

use ibmcloud_provider::cloud::{Access, Connector as _, Endpoints, IbmCloud};
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::{Actuator, Removal, SystemClock};
use mock_ibmcloud::{MockCloud, Network, Settings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mock = MockCloud::start()?;
    mock.configure(Settings::instant);
    mock.stock(Network::new("demo", "demo-vpc").subnet("workers", "us-south-1").image("rhcos"))?;

    // For IBM Cloud itself, pass your API key and `Endpoints::default()`.
    let access = Access::new(mock.api_key(), "us-south", Endpoints::from_iter(mock.endpoints().by_name()));
    let actuator = Actuator::new(IbmCloud::new(Arc::new(SystemClock))?.connect(&access)?);

    let spec = serde_json::json!({
        "region": "us-south", "zone": "us-south-1", "vpc": "demo-vpc", "resourceGroup": "demo",
        "image": "rhcos", "profile": "bx2-4x16", "primaryNetworkInterface": {"subnet": "workers"},
    });
    let mut machine = Machine::new("default", "worker-0", "demo", spec);

    let created = actuator.create(&mut machine, None).await?;
    assert_eq!(actuator.create(&mut machine, None).await?.id, created.id, "a repeat finds the same VSI");
    assert!(actuator.exists(&machine).await?);

    let vsi = actuator.update(&mut machine).await?;
    println!("{} is {} at {:?}", vsi.name, vsi.status, machine.status.internal_ip());

    while actuator.delete(&machine).await? != Removal::Gone {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert!(!actuator.exists(&machine).await?);
    Ok(())
}
