//! IBM's own Python SDKs, as a check of the mock that shares no author with it.

use std::process::Command;

use mock_ibmcloud::{Clock, MockCloud, Route};

#[test]
#[ignore = "needs IBM's Python SDKs: run hack/test"]
fn ibms_python_sdks_accept_every_reply() {
    let python = std::env::var_os("IBM_SDK_PYTHON")
        .expect("set IBM_SDK_PYTHON to a Python that has provider/mock/tests/sdk/requirements.txt installed");
    let cloud = MockCloud::builder().clock(Clock::real().frozen()).start().unwrap();
    let output = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/check.py"))
        .env("MOCK_CLOUD", serde_json::to_string(cloud.info()).unwrap())
        .env("no_proxy", "*")
        .output()
        .expect("IBM_SDK_PYTHON cannot be run");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(cloud.count(Route::CreateInstance) > 0);
    assert_eq!(cloud.count(Route::Unknown), 0);
}
