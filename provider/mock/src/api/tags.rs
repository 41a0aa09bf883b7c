//! Global Tagging, for the user tags of VSIs.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, ApiError, Reply, Request, reply::require};
use crate::{Effect, Route, fault::FaultHit, state::State};

const MAX_TAGS: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tagging {
    resources: Vec<Target>,
    tag_name: Option<String>,
    #[serde(default)]
    tag_names: Vec<String>,
}

#[derive(Deserialize)]
struct Target {
    resource_id: String,
}

/// Global Tagging gives 401 where other services give 403, however good the token.
pub(super) fn no_permission() -> Reply {
    let error = json!({
        "code": "GST605E", "response": "INVALID_PERMISSIONS", "message": "The credential lacks the permission.",
        "level": "error", "httpCode": 401, "more_info": "",
    });
    Reply::Json(401, json!({"errors": [error]}).to_string())
}

pub(super) fn change(state: &mut State, request: &Request, hit: Option<&FaultHit>) -> Answer {
    check_type(request)?;
    let body: Tagging = request.body()?;
    let names: BTreeSet<String> = body.tag_names.iter().chain(&body.tag_name).map(|tag| tag.to_lowercase()).collect();
    require(!names.is_empty() && !body.resources.is_empty(), "bad_field", "tag_names", "Name a tag and a resource.")?;
    let is_valid = |tag: &String| {
        (1..=128).contains(&tag.len()) && tag.chars().all(|c| c.is_ascii_alphanumeric() || " _-.:".contains(c))
    };
    let rule = "A tag has 1 to 128 letters, digits, spaces, underscores, hyphens, dots and colons.";
    require(names.iter().all(is_valid), "bad_field", "tag_names", rule)?;
    let results = body.resources.iter().map(|Target { resource_id }| {
        let outcome = match (hit, state.fleet.live.iter_mut().find(|vsi| vsi.crn == *resource_id)) {
            (Some(FaultHit { effect: Effect::TagError(message), .. }), _) => Err(message.as_str()),
            (_, None) => Err("The resource was not found."),
            (_, Some(vsi)) => changed(&vsi.tags, &names, request).map(|tags| vsi.tags = tags),
        };
        match outcome {
            Ok(()) => json!({"resource_id": resource_id, "is_error": false}),
            Err(message) => json!({"resource_id": resource_id, "is_error": true, "message": message}),
        }
    });
    Reply::ok(&json!({"results": results.collect::<Value>()}))
}

fn changed(
    old: &BTreeSet<String>,
    names: &BTreeSet<String>,
    request: &Request,
) -> Result<BTreeSet<String>, &'static str> {
    if request.route == Route::DetachTags {
        return Ok(old - names);
    }
    let is_set = |flag| request.query(flag) == Some("true");
    let keys: BTreeSet<&str> = names.iter().filter_map(|tag| Some(tag.split_once(':')?.0)).collect();
    let is_updated = |tag: &String| is_set("update") && tag.split_once(':').is_some_and(|(key, _)| keys.contains(key));
    let kept = old.iter().filter(|tag| !is_set("replace") && !is_updated(tag));
    let tags: BTreeSet<String> = kept.chain(names).cloned().collect();
    if tags.len() > MAX_TAGS { Err("The resource has too many tags.") } else { Ok(tags) }
}

pub(super) fn list(state: &State, request: &Request) -> Answer {
    check_type(request)?;
    let number = |name, default: usize| {
        let parsed = request.query(name).map_or(Ok(default), str::parse);
        parsed.map_err(|_| ApiError::bad("bad_field", "A number is expected.").at(name))
    };
    let (offset, limit) = (number("offset", 0)?, number("limit", 100)?.min(state.settings.page_size.max(1)));
    let tagged = state.fleet.live.iter().filter(|vsi| request.selects("attached_to", Some(&vsi.crn)));
    let tags: BTreeSet<&String> = tagged.flat_map(|vsi| &vsi.tags).collect();
    let items: Value = tags.iter().skip(offset).take(limit).map(|name| json!({"name": name})).collect();
    Reply::ok(&json!({"total_count": tags.len(), "offset": offset, "limit": limit, "items": items}))
}

fn check_type(request: &Request) -> Result<(), ApiError> {
    require(request.selects("tag_type", Some("user")), "bad_field", "tag_type", "Only user tags are served.")
}
