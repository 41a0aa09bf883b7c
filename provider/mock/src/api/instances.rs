//! Reading, changing and deleting VSIs.

use serde::Deserialize;
use serde_json::json;

use super::{
    Answer, ApiError, Reply, Request,
    create::check_free_name,
    lookups::selects_reference,
    prototype::{AvailabilityPolicy, MetadataService},
    reply::Page,
    wire,
};
use crate::{
    Effect, Kind,
    clock::{later, stamp},
    fault::FaultHit,
    instance::{Ending, Phase, Vsi},
    inventory::uuid,
    state::State,
};

pub(super) fn list(state: &mut State, request: &Request) -> Answer {
    let (page, now) = (Page::of(state, request)?, state.now);
    let name = request.query("name");
    let filters = |prefix| request.query.keys().any(|filter| filter.starts_with(prefix));
    let (by_group, by_placement) =
        (filters("resource_group."), filters("dedicated_host.") || filters("placement_group."));
    let is_selected = |vsi: &Vsi| {
        let placed = |kind: Kind| {
            selects_reference(request, kind.resource_type(), vsi.build.placement.as_ref().filter(|to| to.kind == kind))
        };
        vsi.listed_from <= now
            && name.is_none_or(|name| name == vsi.name)
            && selects_reference(request, "vpc", Some(&vsi.build.vpc))
            && (!by_group || request.selects("resource_group.id", Some(&vsi.build.group.id)))
            && (!by_placement || (placed(Kind::DedicatedHost) && placed(Kind::PlacementGroup)))
    };
    let items = state.fleet.live.iter_mut().filter(|vsi| is_selected(vsi)).map(|vsi| (vsi.serial, vsi));
    page.reply("instances", items, |vsi| wire::instance(&state.base, vsi, now))
}

pub(super) fn get(state: &mut State, request: &Request) -> Answer {
    let vsi = state.fleet.live.iter_mut().find(|vsi| vsi.id == request.id).ok_or_else(|| missing(request))?;
    Ok(Reply::Json(200, wire::instance(&state.base, vsi, state.now).to_string()))
}

pub(super) fn missing(request: &Request) -> ApiError {
    ApiError::not_found("instance", &request.id)
}

/// The VSI of a call that would change it.
fn changeable<'a>(state: &'a mut State, request: &Request) -> Result<&'a mut Vsi, ApiError> {
    let now = state.now;
    let vsi = state.vsi_mut(&request.id).ok_or_else(|| missing(request))?;
    if vsi.timeline.phase(now).is_suspended() {
        return Err(conflict("invalid_state", "suspended"));
    }
    Ok(vsi)
}

pub(super) fn conflict(code: &str, status: &str) -> ApiError {
    ApiError::new(409, code, format!("This cannot be done while the instance is {status}."))
}

/// The fields that can change on a running VSI.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch {
    name: Option<String>,
    metadata_service: Option<MetadataService>,
    availability_policy: Option<AvailabilityPolicy>,
    total_volume_bandwidth: Option<u32>,
}

pub(super) fn update(state: &mut State, request: &Request) -> Answer {
    let own_name = changeable(state, request)?.name.clone();
    let patch: Patch = request.body()?;
    patch.metadata_service.iter().try_for_each(MetadataService::check)?;
    patch.availability_policy.iter().try_for_each(AvailabilityPolicy::check)?;
    patch.name.iter().filter(|name| **name != own_name).try_for_each(|name| check_free_name(state, name))?;
    let vsi = changeable(state, request)?;
    vsi.name = patch.name.unwrap_or(own_name);
    if let Some(bandwidth) = patch.total_volume_bandwidth {
        vsi.patched["total_volume_bandwidth"] = bandwidth.into();
    }
    for field in ["metadata_service", "availability_policy"] {
        let given = request.json.as_ref().and_then(|json| json.get(field)).cloned().unwrap_or_default();
        vsi.patched[field] = wire::merged(wire::merged(json!({}), vsi.patched[field].take()), given);
    }
    get(state, request)
}

pub(super) fn delete(state: &mut State, request: &Request, hit: Option<&FaultHit>) -> Answer {
    let (now, takes, strict) = (state.now, state.settings.deletion, state.settings.strict_delete);
    let vsi = changeable(state, request)?;
    let status = vsi.timeline.phase(now).status.as_str();
    if status == "deleting" || (strict && matches!(status, "pending" | "starting" | "stopping" | "restarting")) {
        return Err(conflict("instance_delete_conflict", status));
    }
    let ending = match hit {
        Some(FaultHit { effect: Effect::StayDeleting, id, .. }) => Ending::HeldBy(*id),
        Some(FaultHit { effect: Effect::DeleteFails(reason), .. }) => Ending::Failed(takes, reason.clone()),
        _ => Ending::Gone(takes),
    };
    vsi.timeline.delete(ending, false, now);
    Ok(Reply::NoContent)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Action {
    r#type: String,
    #[serde(default)]
    force: bool,
}

pub(super) fn act(state: &mut State, request: &Request) -> Answer {
    let Action { r#type, force } = request.body()?;
    let (now, settings, base) = (state.now, state.settings.clone(), state.base.clone());
    let timeline = &mut changeable(state, request)?.timeline;
    match (r#type.as_str(), timeline.phase(now).status.as_str()) {
        ("start", "stopped" | "failed") => timeline.restart(now, &settings),
        ("reboot", "running") => timeline.restart(now, &settings),
        ("stop", status) if !matches!(status, "stopped" | "deleting") => {
            timeline.enter(Phase::new("stopping", None), now);
            timeline.enter(Phase::new("stopped", None), if force { now } else { later(now, settings.starting) });
        }
        ("start" | "stop" | "reboot", status) => return Err(conflict("invalid_state", status)),
        _ => return Err(ApiError::bad("validation_enum", "`type` must be start, stop or reboot.").at("type")),
    }
    let id = uuid();
    let action = json!({
        "href": format!("{base}/v1/instances/{}/actions/{id}", request.id), "id": id,
        "created_at": stamp(now), "type": r#type, "force": force, "status": "pending",
    });
    Ok(Reply::Json(201, action.to_string()))
}
