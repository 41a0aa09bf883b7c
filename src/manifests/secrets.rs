//! Secrets, and the rule by which the environment stands in for the credentials.
//!
//! A slip in indentation can turn a value into a key, so no diagnostic quotes a Secret's own keys either.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::secret_key::{API_KEY, USER_DATA};
use ibmcloud_provider::machine::{MachineKey, UserData};
use secrecy::{ExposeSecret, SecretString};

use super::diagnostics::Document;
use super::placeholders::holds_placeholder;
use super::tree::Node;
use super::{Declared, Diagnostic, Diagnostics, Manifests, Origin, Severity, encoding, schema, shape};

/// Serves where the credentials Secret is not among the files.
pub const API_KEY_VARIABLE: &str = "IBMCLOUD_API_KEY";

/// The value of [`API_KEY_VARIABLE`], unless it is unset or blank.
pub fn api_key_from_environment() -> Option<SecretString> {
    std::env::var(API_KEY_VARIABLE).ok().filter(|key| !key.trim().is_empty()).map(|key| key.trim().into())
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
    values: BTreeMap<&'static str, (String, SecretString)>,
}

impl Secret {
    pub(super) fn read(document: &Document, found: &mut Vec<Diagnostic>) -> Self {
        shape::conform(document, &schema::SECRET, found);
        let mut values = BTreeMap::new();
        // stringData comes last because it wins.
        for (section, encoded) in [("data", true), ("stringData", false)] {
            let Some(node) = document.root.get(&[section]).filter(|node| !node.is_null()) else { continue };
            if node.entries().is_none() {
                found.push(document.error(section, "must be a mapping of keys to values"));
                values.extend([API_KEY, USER_DATA].map(|key| (key, (section.into(), "".into()))));
            }
            for key in [API_KEY, USER_DATA] {
                let Some(node) = node.get(&[key]) else { continue };
                let field = format!("{section}.{key}");
                let value = value(node, key, encoded).unwrap_or_else(|problem| {
                    found.push(document.error(&field, problem));
                    String::new()
                });
                values.insert(key, (field, value.into()));
            }
            let written = node.entries().unwrap_or_default().iter().map(|(key, _)| key);
            for (written, key) in written.flat_map(|written| [(written, API_KEY), (written, USER_DATA)]) {
                if written != key && written.eq_ignore_ascii_case(key) {
                    let message = format!("is read as {key}, but a cluster takes only that spelling");
                    found.push(document.warning(&format!("{section}.{written}"), message));
                }
            }
        }
        Self { document: document.clone(), values }
    }
}

fn value(node: &Node, key: &str, encoded: bool) -> Result<String, &'static str> {
    const UNFILLED: &str = "fill in the placeholder";
    let written =
        if node.is_null() { "" } else { node.text().ok_or("must be text; put JSON in quotes or after a |")? };
    // Real user data may be a script full of variables.
    let unfilled = |text: &str| holds_placeholder(text) && (key == API_KEY || is_one_placeholder(text.trim()));
    if unfilled(written) {
        return Err(UNFILLED);
    }
    let text = if encoded {
        let bytes = STANDARD.decode(written.split_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| "is not base64; plain text belongs under stringData")?;
        encoding::decode(&bytes).map_err(|_| "is not the base64 of text; plain text belongs under stringData")?
    } else {
        written.into()
    };
    match text.trim() {
        _ if unfilled(&text) => Err(UNFILLED),
        "" => Err("is empty"),
        trimmed if key == API_KEY => Ok(trimmed.into()),
        _ => Ok(text),
    }
}

fn is_one_placeholder(text: &str) -> bool {
    !text.contains('\n') && (text.starts_with(['<', '$']) || text.starts_with("{{") || text.len() < 12)
}

impl Manifests {
    fn find_secret(&self, namespace: &str, name: &str) -> Option<&Secret> {
        self.secrets.get(&MachineKey { namespace: namespace.into(), name: name.into() })
    }

    /// Where a Secret was read, if the files hold it.
    pub fn secret_origin(&self, namespace: &str, name: &str) -> Option<Origin> {
        self.find_secret(namespace, name).map(|secret| secret.document.origin(""))
    }

    /// Whether the files hold a Secret.
    pub fn has_secret(&self, namespace: &str, name: &str) -> bool {
        self.find_secret(namespace, name).is_some()
    }

    /// A Secret's `userData` or `ibmcloud_api_key`. No other value is kept.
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
        let lack = match name {
            Some(name) if self.has_secret(namespace, name) => {
                return Ok(ApiKey { value: self.secret(namespace, name, API_KEY)?, notice: None });
            }
            Some(name) => format!("Secret {namespace}/{name} is not among the files"),
            None => "the providerSpec names no credentialsSecret".into(),
        };
        let value = environment.ok_or_else(|| HostError::Missing(format!("{lack}, and {API_KEY_VARIABLE} is not set")));
        Ok(ApiKey { value: value?.clone(), notice: Some(format!("using {API_KEY_VARIABLE}, as {lack}")) })
    }

    /// What would keep a VSI from being created with these Secrets. One that is absent has the severity `absent`.
    ///
    /// This is no part of a load, because a Machine can wait for its Secret while the others are looked after.
    pub fn check_secrets(&self, environment: Option<&SecretString>, absent: Severity, now: Time) -> Diagnostics {
        let mut found = Diagnostics::default();
        for declared in &self.declared {
            let name = declared.spec.credentials_secret.as_deref();
            if let Err(error) = self.api_key(&declared.key.namespace, name, environment) {
                found.extend(self.lack(declared, "credentialsSecret.name", name, &error, absent));
            }
            found.extend(self.check_user_data(declared, absent, now));
        }
        found
    }

    fn check_user_data(&self, declared: &Declared, absent: Severity, now: Time) -> Option<Diagnostic> {
        let (namespace, name) = (&declared.key.namespace, declared.spec.user_data_secret.as_deref()?);
        if let Err(error) = self.secret(namespace, name, USER_DATA) {
            return self.lack(declared, "userDataSecret.name", Some(name), &error, absent);
        }
        let secret = self.find_secret(namespace, name)?;
        let (field, text) = secret.values.get(USER_DATA).filter(|(_, text)| !text.expose_secret().is_empty())?;
        Some(secret.document.error(field, UserData::read(text.expose_secret(), now).problem?))
    }

    fn lack(
        &self,
        declared: &Declared,
        field: &str,
        name: Option<&str>,
        error: &HostError,
        absent: Severity,
    ) -> Option<Diagnostic> {
        if name.is_some_and(holds_placeholder) {
            return None;
        }
        let namespace = &declared.key.namespace;
        if name.is_some_and(|name| self.has_secret(namespace, name)) {
            return Some(declared.finding(Severity::Error, field, error.to_string()));
        }
        let neighbours = self.secrets.keys().filter(|key| key.namespace == *namespace).map(|key| key.name.as_str());
        let elsewhere = self.secrets.keys().find(|key| Some(key.name.as_str()) == name);
        let hint = match (elsewhere, name.and_then(|name| ibmcloud_provider::text::nearest(name, neighbours))) {
            (Some(key), _) => format!("; the one in namespace {} does not count", key.namespace),
            (_, Some(near)) => format!("; did you mean {near}?"),
            _ => String::new(),
        };
        Some(declared.finding(absent, field, format!("{error}{hint}")))
    }
}
