//! Secrets, and the rule by which the environment stands in for the credentials.
//!
//! Wrong indentation can turn a value into a key, so no diagnostic quotes a Secret's own keys either.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ibmcloud_provider::Time;
use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::secret_key::{API_KEY, USER_DATA};
use ibmcloud_provider::machine::{API_KEY_ENTRIES, MachineKey, read_api_key};
use secrecy::{ExposeSecret, SecretString};

use super::diagnostics::Document;
use super::placeholders::holds_placeholder;
use super::tree::Node;
use super::{Diagnostic, Manifests, Origin, encoding, schema, shape};

/// Serves where the credentials Secret is not among the files.
pub(crate) const API_KEY_VARIABLE: &str = "IBMCLOUD_API_KEY";

/// The value of [`API_KEY_VARIABLE`], unless it is unset or blank. [`read_environment_key`] finds the key in it.
pub(crate) fn api_key_from_environment() -> Option<SecretString> {
    std::env::var(API_KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty()).map(|key| key.trim().into())
}

/// The API key in the value of [`API_KEY_VARIABLE`].
pub(crate) fn read_environment_key(value: &SecretString) -> Result<SecretString, HostError> {
    read_api_key(value.expose_secret()).map_err(|fault| HostError::Missing(format!("{API_KEY_VARIABLE} {fault}")))
}

/// An API key, and where it was found.
#[derive(Debug, Clone)]
pub struct ApiKey {
    /// The key, without white space around it.
    pub value: SecretString,
    /// If the environment served, the sentence that tells the user so.
    pub notice: Option<String>,
}

/// The values of a Secret that this provider uses, each with the field that it came from.
#[derive(Debug, Clone)]
pub(super) struct Secret {
    pub document: Document,
    /// One that could not be read is empty, so that it is not reported as missing too.
    pub values: BTreeMap<&'static str, (String, SecretString)>,
    /// The one of [`API_KEY_ENTRIES`] that counts.
    pub key_entry: &'static str,
}

impl Secret {
    pub(super) fn read(document: &Document, found: &mut Vec<Diagnostic>) -> Self {
        shape::conform(document, &schema::SECRET, found);
        let mut values = BTreeMap::new();
        let is_there = |key: &&str| ["data", "stringData"].iter().any(|part| document.root.get(&[part, key]).is_some());
        let key_entry = API_KEY_ENTRIES.into_iter().find(is_there).unwrap_or(API_KEY);
        // stringData comes last because it wins.
        for (section, encoded) in [("data", true), ("stringData", false)] {
            let Some(node) = document.root.get(&[section]).filter(|node| !node.is_null()) else { continue };
            if node.entries().is_none() {
                found.push(document.error(section, "must be a mapping of keys to values"));
                values.extend([key_entry, USER_DATA].map(|key| (key, (section.into(), "".into()))));
            }
            for key in [key_entry, USER_DATA] {
                let Some(node) = node.get(&[key]) else { continue };
                let field = format!("{section}.{key}");
                let value = value(node, key, encoded).unwrap_or_else(|problem| {
                    found.push(document.error(&field, problem));
                    String::new()
                });
                values.insert(key, (field, value.into()));
            }
            let written = node.entries().unwrap_or_default().iter().map(|(key, _)| key);
            for (written, key) in written.flat_map(|written| [(written, key_entry), (written, USER_DATA)]) {
                if written != key && !API_KEY_ENTRIES.contains(&written.as_str()) && written.eq_ignore_ascii_case(key) {
                    let message = format!("is read as {key}, but a cluster takes only that spelling");
                    found.push(document.warning(&format!("{section}.{written}"), message));
                }
            }
        }
        Self { document: document.clone(), values, key_entry }
    }
}

fn value(node: &Node, key: &str, encoded: bool) -> Result<String, String> {
    const UNFILLED: &str = "fill in the placeholder";
    let written =
        if node.is_null() { "" } else { node.text().ok_or("must be text; put JSON in quotes or after a |")? };
    // Real user data may be a script full of variables, and a key file has free text beside the key.
    let unfilled = |text: &str| match (key != USER_DATA).then(|| read_api_key(text)) {
        Some(Ok(api_key)) => holds_placeholder(api_key.expose_secret()),
        _ => holds_placeholder(text) && is_one_placeholder(text.trim()),
    };
    if unfilled(written) {
        return Err(UNFILLED.into());
    }
    let text = if encoded {
        let bytes = STANDARD.decode(written.split_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| "is not base64; plain text belongs under stringData")?;
        let hint = "is not the base64 of text; plain text belongs under stringData";
        let text = encoding::decode(&bytes).map_err(|error| format!("{hint}. Decoded, it is {}", error.message))?;
        // A cluster passes a byte-order mark on to Ignition, which refuses it, so the checks must see it.
        let is_marked = key == USER_DATA && encoding_rs::Encoding::for_bom(&bytes).is_some();
        if is_marked && UserData::read(&text, Time::MIN_UTC).is_ignition { format!("\u{feff}{text}") } else { text }
    } else {
        written.into()
    };
    match text.trim() {
        _ if unfilled(&text) => Err(UNFILLED.into()),
        "" => Err("is empty".into()),
        _ => Ok(text),
    }
}

fn is_one_placeholder(text: &str) -> bool {
    !text.contains('\n') && (text.starts_with(['<', '$']) || text.starts_with("{{") || text.len() < 12)
}

impl Manifests {
    pub(super) fn find_secret(&self, namespace: &str, name: &str) -> Option<&Secret> {
        self.secrets.get(&MachineKey { namespace: namespace.into(), name: name.into() })
    }

    /// Where a Secret was read, if the files hold it.
    pub(crate) fn secret_origin(&self, namespace: &str, name: &str) -> Option<Origin> {
        self.find_secret(namespace, name).map(|secret| secret.document.origin(""))
    }

    pub(crate) fn has_secret(&self, namespace: &str, name: &str) -> bool {
        self.find_secret(namespace, name).is_some()
    }

    /// A Secret's `userData`, or the entry with its API key. No other value is kept.
    pub fn secret(&self, namespace: &str, name: &str, key: &str) -> Result<SecretString, HostError> {
        let missing = || HostError::Missing(format!("Secret {namespace}/{name} is not among the files"));
        let value = self.find_secret(namespace, name).ok_or_else(missing)?.values.get(key);
        value.map(|(_, value)| value.clone()).ok_or_else(|| HostError::no_secret_key(namespace, name, key))
    }

    /// The key for a providerSpec whose `credentialsSecret` is `name`.
    ///
    /// `environment` serves only if that Secret is absent altogether: a faulty one must not switch accounts.
    pub fn api_key(
        &self,
        namespace: &str,
        name: Option<&str>,
        environment: Option<&SecretString>,
    ) -> Result<ApiKey, HostError> {
        let cause = match name {
            Some(name) if let Some(Secret { key_entry, .. }) = self.find_secret(namespace, name) => {
                let key = read_api_key(self.secret(namespace, name, key_entry)?.expose_secret());
                let value = key.map_err(|fault| HostError::bad_secret_value(namespace, name, key_entry, fault))?;
                return Ok(ApiKey { value, notice: None });
            }
            Some(name) => format!("Secret {namespace}/{name} is not among the files"),
            None => "the providerSpec names no credentialsSecret".into(),
        };
        let value =
            environment.ok_or_else(|| HostError::Missing(format!("{cause}, and {API_KEY_VARIABLE} is not set")));
        Ok(ApiKey {
            value: read_environment_key(value?)?,
            notice: Some(format!("using {API_KEY_VARIABLE}, as {cause}")),
        })
    }
}
