//! Whether a VSI could be built now: asked before a create, and before the delete of a replacement.

use std::time::Duration;

use super::Inputs;
use crate::actuator::identity;
use crate::cloud::{CloudError, ErrorKind, Instance};
use crate::lifecycle::{HostError, Need};
use crate::machine::{Problem, Record, vsi_name_problem};

/// Why a VSI could not be built from the spec and the Secret as they are now.
pub(crate) fn first(
    input: &Inputs,
    record: &Record,
    max_age: Duration,
    in_place_of: Option<&Instance>,
) -> Result<Option<CloudError>, Need> {
    let (reading, spec) = (input.reading, &input.reading.spec);
    let obstacle = |kind, cause: String| Ok(Some(CloudError::new(kind, cause)));
    if let Some(problem) = vsi_name_problem(input.machine.name()) {
        return obstacle(ErrorKind::FixSpec, problem);
    }
    if let Err(error) = identity::refuse(&reading.problems) {
        return Ok(Some(error));
    }
    if !reading.misspelt_protections.is_empty() {
        let misspelt = Problem::join(&reading.misspelt_protections);
        let cause = format!("the VSI would lack a protection that the providerSpec asks for: {misspelt}");
        return obstacle(ErrorKind::NeedsPerson, cause);
    }
    match input.user_data()?.as_ref().map(|data| &data.problem) {
        Ok(None) => {}
        Ok(Some(problem)) => {
            let secret = spec.user_data_secret.as_deref().unwrap_or_default();
            return obstacle(ErrorKind::NeedsPerson, format!("the user data in Secret {secret} {problem}"));
        }
        Err(error @ HostError::Missing(_)) => return obstacle(ErrorKind::Missing, error.to_string()),
        Err(error) => return obstacle(ErrorKind::RetryLater, error.to_string()),
    }
    let built_in = record.vsi.as_ref().and_then(|vsi| vsi.built_from.get("primaryNetworkInterface.subnet"));
    let frees_address = in_place_of.is_some_and(|old| old.address.is_some())
        && built_in == Some(&spec.primary_network_interface.subnet);
    let is_freed = |error: &CloudError| frees_address && error.code.as_deref() == Some(CloudError::SUBNET_FULL);
    let obstacles = input.obstacles(max_age)?.iter().filter(|error| !is_freed(error));
    Ok(obstacles.min_by_key(|error| error.kind != ErrorKind::FixSpec).cloned())
}
