//! The JSON of each resource, with every field that IBM's specification requires.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    Kind, Profile, Stocked,
    clock::{Time, stamp},
    instance::Vsi,
    inventory::Item,
    state::State,
};

/// The size in GB of every image.
pub(super) const IMAGE_SIZE: u32 = 100;

pub(super) fn href(base: &str, to: &Stocked) -> String {
    let version = if to.kind == Kind::ResourceGroup { "v2" } else { "v1" };
    format!("{base}/{version}/{}/{}", to.kind.collection(), to.id)
}

pub(super) fn fingerprint(key: &Stocked) -> String {
    format!("SHA256:{}", key.id)
}

pub(super) fn visibility(image: &Item) -> &'static str {
    if image.spec.public { "public" } else { "private" }
}

pub(super) fn free_addresses(state: &State, subnet: &Item) -> usize {
    subnet.addresses().saturating_sub(state.fleet.live.iter().filter(|vsi| vsi.build.subnet.id == subnet.is.id).count())
}

fn reference(base: &str, to: &Stocked) -> Value {
    json!({"crn": to.crn, "href": href(base, to), "id": to.id, "name": to.name, "resource_type": to.kind.resource_type()})
}

fn group(base: &str, group: &Stocked) -> Value {
    json!({"href": href(base, group), "id": group.id, "name": group.name})
}

fn zone(base: &str, name: &str) -> Value {
    let region = name.rsplit_once('-').map_or(name, |(region, _)| region);
    json!({"href": format!("{base}/v1/regions/{region}/zones/{name}"), "name": name})
}

/// A reference to a part of `owner` that the mock does not otherwise model.
fn part(base: &str, owner: &str, resource_type: &str, name: &str) -> Value {
    let id = format!("{owner}-{name}");
    json!({
        "crn": format!("crn:v1:bluemix:public:is::::{resource_type}:{id}"),
        "href": format!("{base}/v1/{resource_type}s/{id}"), "id": id, "name": name, "resource_type": resource_type,
    })
}

/// `object` with the members of `more`.
pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
    object
}

pub(super) fn resource(state: &State, item: &Item) -> Value {
    let (base, status) = (state.base.as_str(), item.status());
    let part = |resource_type, name| part(base, &item.is.id, resource_type, name);
    let own = match item.is.kind {
        Kind::ResourceGroup => {
            json!({"state": status, "default": item.is.name == "default", "account_id": state.settings.account})
        }
        Kind::Vpc => json!({
            "status": status, "classic_access": false, "health_state": "ok", "health_reasons": [],
            "cse_source_ips": [], "public_address_ranges": [],
            "dns": {"enable_hub": false, "resolution_binding_count": 0, "resolver": {"type": "system", "servers": []}},
            "default_routing_table": part("routing_table", "routes"),
            "default_network_acl": part("network_acl", "acl"),
            "default_security_group": part("security_group", "default"),
        }),
        Kind::Subnet => json!({
            "status": status, "zone": zone(base, item.zone()), "ip_version": "ipv4", "ipv4_cidr_block": "127.0.0.0/8",
            "available_ipv4_address_count": free_addresses(state, item),
            "total_ipv4_address_count": item.addresses().saturating_add(5),
            "routing_table": part("routing_table", "routes"), "network_acl": part("network_acl", "acl"),
        }),
        Kind::SecurityGroup => json!({"rules": [], "targets": []}),
        Kind::Image => image(state, item),
        Kind::Key => json!({
            "fingerprint": fingerprint(&item.is), "length": 256, "public_key": "ssh-ed25519 bW9jaw==", "type": "ed25519",
        }),
        Kind::DedicatedHost => {
            let vcpu = json!({"architecture": "amd64", "count": 152, "manufacturer": "intel"});
            let profiles = state.profiles.iter().filter(|profile| fits_host(profile));
            json!({
                "zone": zone(base, item.zone()), "state": status, "lifecycle_state": "stable",
                "provisionable": status == "available", "instance_placement_enabled": true,
                "memory": 608, "available_memory": 608, "socket_count": 4, "vcpu": vcpu, "available_vcpu": vcpu,
                "numa": {"count": 2, "nodes": []}, "group": part("dedicated_host_group", "group"),
                "profile": {"href": format!("{base}/v1/dedicated_host/profiles/bx2-host-152x608"), "name": "bx2-host-152x608"},
                "disks": [], "instances": [],
                "supported_instance_profiles": profiles.map(|profile| profile_reference(base, profile)).collect::<Value>(),
            })
        }
        Kind::PlacementGroup => {
            json!({"lifecycle_state": status, "strategy": item.spec.strategy.as_deref().unwrap_or("host_spread")})
        }
    };
    let common = json!({
        "created_at": stamp(item.created_at),
        "resource_group": item.group.as_ref().map(|it| group(base, it)),
        "vpc": item.vpc.as_ref().map(|vpc| reference(base, vpc)),
    });
    merged(merged(reference(base, &item.is), common), own)
}

pub(super) fn fits_host(profile: &Profile) -> bool {
    profile.vcpu.usual().is_none_or(|count| count >= 2)
}

/// The zones that the account uses, which stand for all zones.
fn known_zones(state: &State) -> Value {
    let names: BTreeSet<&str> = state.inventory.list(Kind::Subnet).map(|(_, subnet)| subnet.zone()).collect();
    names.into_iter().map(|name| zone(&state.base, name)).collect()
}

fn image(state: &State, item: &Item) -> Value {
    let base = &state.base;
    let architecture = item.spec.architecture.as_deref().unwrap_or("amd64");
    let system = format!("rhel-coreos-stable-{architecture}");
    let zones = match item.status() {
        "partially_available" => item.spec.zone.iter().map(|name| zone(base, name)).collect(),
        _ => known_zones(state),
    };
    json!({
        "status": item.status(), "status_reasons": [], "visibility": visibility(item), "encryption": "none",
        "user_data_format": "cloud_init", "zones": zones, "file": {}, "catalog_offering": {"managed": false},
        "minimum_provisioned_size": IMAGE_SIZE,
        "allowed_use": {"api_version": "2024-11-28", "bare_metal_server": "true", "instance": "true"},
        "operating_system": {
            "allow_user_image_creation": true, "architecture": architecture, "dedicated_host_only": false,
            "display_name": "Red Hat CoreOS", "family": "Red Hat CoreOS", "name": system, "vendor": "Red Hat",
            "href": format!("{base}/v1/operating_systems/{system}"), "user_data_format": "cloud_init", "version": "stable",
        },
    })
}

fn profile_reference(base: &str, profile: &Profile) -> Value {
    let href = format!("{base}/v1/instance/profiles/{}", profile.name);
    json!({"href": href, "name": profile.name, "resource_type": "instance_profile"})
}

pub(super) fn profile(state: &State, profile: &Profile) -> Value {
    let base = &state.base;
    let choice = |values: Value| json!({"type": "enum", "default": values[0], "values": values});
    let fixed = |value: Value| json!({"type": "fixed", "value": value});
    let range = |min: u32, max: u32| json!({"type": "range", "default": min, "min": min, "max": max, "step": 1});
    let modes = ["disabled"].into_iter().chain(profile.confidential_compute_modes.iter().map(String::as_str));
    let zones = match profile.zones.as_slice() {
        [] => known_zones(state),
        names => names.iter().map(|name| zone(base, name)).collect(),
    };
    let own = json!({
        "family": if profile.gpu.is_some() { "gpu" } else { "balanced" }, "status": "current", "disks": [], "zones": zones,
        "supported_cluster_network_profiles": [], "vcpu_count": profile.vcpu, "memory": profile.memory,
        "vcpu_architecture": fixed(json!(profile.architecture)), "os_architecture": choice(json!([profile.architecture])),
        "reservation_terms": {"type": "enum", "values": []}, "confidential_compute_modes": choice(modes.collect()),
        "secure_boot_modes": choice(if profile.secure_boot { json!([false, true]) } else { json!([false]) }),
        "availability_class": choice(if profile.spot { json!(["standard", "spot"]) } else { json!(["standard"]) }),
        "threads_per_core": choice(json!([2])), "vcpu_percentage": choice(json!([100])),
        "bandwidth": fixed(json!(8000)), "port_speed": fixed(json!(25000)), "vcpu_burst_limit": fixed(json!(100)),
        "vcpu_manufacturer": {"type": "dependent"}, "total_volume_bandwidth": range(500, 7500),
        "volume_bandwidth_qos_modes": choice(json!(["weighted"])), "network_bandwidth_mode": fixed(json!("divided")),
        "network_interface_count": range(1, 5), "network_attachment_count": range(1, 5),
        "cluster_network_attachment_count": {"type": "dependent"},
    });
    let gpu = profile.gpu.as_ref().map(|gpu| {
        json!({
            "gpu_count": gpu.count, "gpu_memory": gpu.memory,
            "gpu_manufacturer": {"type": "enum", "values": [gpu.manufacturer]},
        })
    });
    merged(merged(profile_reference(base, profile), own), gpu.unwrap_or_default())
}

/// The JSON of a VSI as it is `now`.
pub(super) fn instance(base: &str, vsi: &mut Vsi, now: Time) -> Arc<str> {
    let phase = vsi.timeline.phase(now);
    match &vsi.rendered {
        Some((shown, text)) if shown == phase => text.clone(),
        _ => {
            let text = Arc::<str>::from(render_instance(base, vsi, now).to_string());
            vsi.rendered = Some((phase.clone(), text.clone()));
            text
        }
    }
}

fn render_instance(base: &str, vsi: &Vsi, now: Time) -> Value {
    let (build, phase) = (&vsi.build, vsi.timeline.phase(now));
    let asked = |field: &str, default: Value| match default {
        Value::Object(_) => merged(merged(default, build.request[field].clone()), vsi.patched[field].clone()),
        _ => vsi.patched.get(field).or(build.request.get(field)).cloned().unwrap_or(default),
    };
    let part = |resource_type, name: &str| part(base, &vsi.id, resource_type, name);
    let (lifecycle, health) = match phase.status.as_str() {
        _ if phase.is_suspended() => ("suspended", "inapplicable"),
        status @ ("pending" | "failed" | "deleting") => (status, "inapplicable"),
        _ => ("stable", "ok"),
    };
    // IBM files these under the life cycle, and the rest under the status.
    let of_lifecycle =
        ["pending_registration", "failed_registration", "failed_licensing", "resource_suspended_by_provider"];
    let (lifecycle_reasons, status_reasons): (Vec<_>, Vec<_>) =
        phase.reason.iter().partition(|reason| of_lifecycle.contains(&reason.code.as_str()));
    let mut interface = part("network_interface", "eth0");
    interface["subnet"] = reference(base, &build.subnet);
    interface["primary_ip"] = merged(part("subnet_reserved_ip", "ip"), json!({"address": vsi.shown_address(now)}));
    let data_volumes = build.request["volume_attachments"].as_array().map_or(0, Vec::len);
    let attachments: Value = ["boot".to_string()]
        .into_iter()
        .chain((1..=data_volumes).map(|number| format!("data-{number}")))
        .map(|name| {
            let volume = vsi.timeline.has_address(now).then(|| part("volume", &name));
            merged(part("volume_attachment", &name), json!({"volume": volume}))
        })
        .collect();
    let placement = |kind: Option<Kind>| {
        build.placement.as_ref().filter(|to| kind.is_none_or(|kind| kind == to.kind)).map(|to| reference(base, to))
    };
    let reservations = if build.placement.is_some() { "disabled" } else { "automatic" };
    let identity = json!({
        "id": vsi.id, "crn": vsi.crn, "href": format!("{base}/v1/instances/{}", vsi.id), "name": vsi.name,
        "resource_type": "instance", "created_at": stamp(vsi.timeline.created_at()),
        "status": phase.status, "status_reasons": status_reasons, "startable": lifecycle == "stable" || lifecycle == "failed",
        "lifecycle_state": lifecycle, "lifecycle_reasons": lifecycle_reasons, "health_state": health, "health_reasons": [],
        "resource_group": group(base, &build.group), "zone": zone(base, &build.zone), "vpc": reference(base, &build.vpc),
        "boot_volume_attachment": attachments[0], "volume_attachments": attachments, "disks": [],
        "primary_network_interface": interface, "network_interfaces": [interface],
        "network_attachments": [], "cluster_network_attachments": [], "software_attachments": [],
    });
    let shape = json!({
        "profile": profile_reference(base, &build.profile), "memory": build.profile.memory.usual().unwrap_or(8),
        "vcpu": asked("vcpu", json!({
            "architecture": build.profile.architecture, "count": build.profile.vcpu.usual().unwrap_or(2),
            "manufacturer": "intel", "percentage": 100,
        })),
        "threads_per_core": asked("threads_per_core", json!(2)), "bandwidth": 8000, "total_network_bandwidth": 6000,
        "total_volume_bandwidth": asked("total_volume_bandwidth", json!(2000)), "volume_bandwidth_qos_mode": "weighted",
        "availability": asked("availability", json!({"class": "standard"})),
        "availability_policy": asked("availability_policy", json!({"host_failure": "restart", "preemption": "stop"})),
        "confidential_compute_mode": asked("confidential_compute_mode", json!("disabled")),
        "enable_secure_boot": asked("enable_secure_boot", json!(false)),
        "metadata_service": asked("metadata_service", json!({"enabled": false, "protocol": "http", "response_hop_limit": 1})),
        "reservation_affinity": asked("reservation_affinity", json!({"policy": reservations, "pool": []})),
        "image": build.image.as_ref().map(|image| reference(base, image)),
        "placement_target": placement(None), "dedicated_host": placement(Some(Kind::DedicatedHost)),
    });
    merged(identity, shape)
}
