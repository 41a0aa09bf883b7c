//! User tags, through Global Tagging.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::call::{Action, Call};
use super::session::{PAGE_SIZE, Session};
use super::transport::TransportError;
use super::wire::{Page, Reference};
use crate::cloud::{CloudError, ErrorKind};

/// A resource takes 1,000 user tags.
const MAX_PAGES: usize = 50;

pub(super) async fn list(tagging: &Session, crn: &str) -> Result<BTreeSet<String>, CloudError> {
    let call = Call::new(Action::Tag, "list_tags", &["tags"])
        .with("attached_to", crn)
        .with("providers", "ghost")
        .with("tag_type", "user")
        .with("limit", PAGE_SIZE.to_string());
    let (mut tags, mut offset) = (BTreeSet::new(), 0);
    for _ in 0..MAX_PAGES {
        let page: Page<Reference> = tagging.call(&call.clone().with("offset", offset.to_string()), Page::read).await?;
        let (count, before) = (page.items.len() + page.unreadable, tags.len());
        offset += count;
        tags.extend(page.items.iter().map(|tag| tag.name.to_lowercase()).filter(|tag| !tag.is_empty()));
        if count == 0 || page.total.map_or(count < PAGE_SIZE, |total| offset >= total) {
            return Ok(tags);
        }
        if tags.len() == before {
            break;
        }
    }
    Err(tagging.service.transport_error(&call, &TransportError::Endless))
}

pub(super) async fn retag(
    tagging: &Session,
    crn: &str,
    attach: &BTreeSet<String>,
    detach: &BTreeSet<String>,
) -> Result<(), CloudError> {
    for (route, verb, tags) in [("attach_tags", "attach", attach), ("detach_tags", "detach", detach)] {
        for batch in Vec::from_iter(tags).chunks(PAGE_SIZE) {
            let body = json!({ "resources": [{ "resource_id": crn }], "tag_names": batch });
            change(tagging, &Call::new(Action::Tag, route, &["tags", verb]).with("tag_type", "user").body(&body))
                .await?;
        }
    }
    Ok(())
}

/// A failure can come inside an HTTP success.
async fn change(tagging: &Session, call: &Call<'_>) -> Result<(), CloudError> {
    #[derive(Deserialize)]
    struct Results {
        results: Vec<Outcome>,
    }
    #[derive(Deserialize)]
    struct Outcome {
        is_error: Option<bool>,
        message: Option<String>,
    }
    let Results { results } = tagging.json(call).await?;
    match results.into_iter().find(|outcome| outcome.is_error == Some(true)) {
        None => Ok(()),
        Some(failure) => {
            let why = tagging.quote(failure.message.as_deref().unwrap_or("it failed, and no reason was given"));
            Err(tagging.service.error(call, ErrorKind::RetryLater, &why))
        }
    }
}
