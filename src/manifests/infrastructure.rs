//! Reads endpoint overrides. One that is overlooked sends the API key to IBM's public endpoint instead.

use std::collections::BTreeMap;

use ibmcloud_provider::cloud::Endpoints;
use ibmcloud_provider::text::nearest;

use super::diagnostics::Document;
use super::{Diagnostic, Origin, placeholders, schema, shape};

const PATH: &str = "status.platformStatus.ibmcloud.serviceEndpoints";
const USED: [&str; 4] = ["IAM", "VPC", "ResourceManager", "GlobalTagging"];
const UNUSED: [&str; 9] = [
    "CIS",
    "COS",
    "COSConfig",
    "DNSServices",
    "GlobalCatalog",
    "GlobalSearch",
    "HyperProtect",
    "KeyProtect",
    "ResourceController",
];

/// The overrides of all Infrastructure objects, by service.
#[derive(Default)]
pub(super) struct Overrides(BTreeMap<String, (String, Origin)>);

impl Overrides {
    pub(super) fn read(&mut self, document: &Document) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let value = shape::conform(document, &schema::INFRASTRUCTURE, &mut found);
        let [requested, in_force] = [&value["spec"]["platformSpec"], &value["status"]["platformStatus"]]
            .map(|platform| platform["ibmcloud"]["serviceEndpoints"].as_array().map_or(&[][..], Vec::as_slice));
        if in_force.is_empty() && !requested.is_empty() {
            let message = format!("has no effect here; it belongs at {PATH}");
            found.push(document.warning("spec.platformSpec.ibmcloud.serviceEndpoints", message));
        }
        for (i, entry) in in_force.iter().enumerate() {
            let [name, url] = ["name", "url"].map(|key| entry[key].as_str().unwrap_or_default().trim());
            found.extend(self.add(document, &format!("{PATH}[{i}]"), name, url).err());
        }
        found
    }

    fn add(&mut self, document: &Document, path: &str, name: &str, url: &str) -> Result<(), Diagnostic> {
        let (name_path, url_path) = (format!("{path}.name"), format!("{path}.url"));
        if UNUSED.contains(&name) {
            return Ok(());
        }
        if !USED.contains(&name) {
            return Err(match nearest(name, USED) {
                Some(near) => document.error(&name_path, format!("{name:?} is not a service; did you mean {near}?")),
                None => document.warning(&name_path, format!("{name:?} has no effect; only {} do", USED.join(", "))),
            });
        }
        placeholders::check(document, &url_path, url).map_or(Ok(()), Err)?;
        if !url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(document.error(&url_path, "must be a URL that begins with https://"));
        }
        let (first, origin) = self.0.entry(name.into()).or_insert_with(|| (url.into(), document.origin(&url_path)));
        if first == url {
            Ok(())
        } else {
            Err(document.error(&url_path, format!("{name} has another URL at {origin}")))
        }
    }

    pub(super) fn into_endpoints(self) -> Endpoints {
        self.0.into_iter().map(|(name, (url, _))| (name, url)).collect()
    }
}
