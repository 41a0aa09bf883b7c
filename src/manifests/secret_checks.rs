//! Checks that the Secrets which the Machines and MachineSets name are there, and are of use.

use std::collections::{HashMap, HashSet};

use ibmcloud_provider::Time;
use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::read_api_key;
use ibmcloud_provider::text::nearest;
use secrecy::{ExposeSecret as _, SecretString};

use super::placeholders::holds_placeholder;
use super::secrets::Secret;
use super::{Declared, Diagnostic, Manifests, Severity};

/// A search for a near name compares it with every Secret's. More missing Secrets than this are not typos.
const MAX_SEARCHES: usize = 10;

impl Manifests {
    /// What would keep a VSI from being created with these Secrets. One that is absent has the severity `absent`.
    ///
    /// This is no part of a load, because a Machine can wait for its Secret while the others are looked after.
    pub(crate) fn check_secrets(
        &self,
        environment: Option<&SecretString>,
        absent: Severity,
        now: Time,
    ) -> Vec<Diagnostic> {
        let namespaces = self.secrets.keys().rev().map(|key| (key.name.as_str(), key.namespace.as_str())).collect();
        let mut check = Check { manifests: self, absent, namespaces, near: HashMap::new(), read: HashSet::new() };
        let mut found = Vec::new();
        for declared in &self.declared {
            found.extend(check.credentials(declared, environment));
            found.extend(check.user_data(declared, now).unwrap_or_default());
        }
        found
    }
}

struct Check<'a> {
    manifests: &'a Manifests,
    absent: Severity,
    /// For each name of a Secret, a namespace that has one.
    namespaces: HashMap<&'a str, &'a str>,
    /// The searches for a near name that were made, by namespace and name.
    near: HashMap<(&'a str, &'a str), Option<&'a str>>,
    /// The Secrets whose user data has been checked.
    read: HashSet<(&'a str, &'a str)>,
}

impl<'a> Check<'a> {
    fn credentials(&mut self, declared: &'a Declared, environment: Option<&SecretString>) -> Option<Diagnostic> {
        const FIELD: &str = "credentialsSecret.name";
        let (namespace, name) = (&declared.key.namespace, declared.spec.credentials_secret.as_deref());
        let error = self.manifests.api_key(namespace, name, environment).err()?;
        match name.and_then(|name| self.manifests.find_secret(namespace, name)) {
            Some(secret) if secret.values.contains_key(secret.key_entry) => {
                let (field, text) = readable(secret, secret.key_entry)?;
                Some(secret.document.error(field, read_api_key(text).err()?.to_string()))
            }
            None if environment.is_some() => Some(declared.finding(self.absent, FIELD, error.to_string())),
            _ => self.missing(declared, FIELD, name, &error),
        }
    }

    fn user_data(&mut self, declared: &'a Declared, now: Time) -> Option<Vec<Diagnostic>> {
        let (namespace, name) = (&declared.key.namespace, declared.spec.user_data_secret.as_deref()?);
        if let Err(error) = self.manifests.secret(namespace, name, USER_DATA) {
            return self.missing(declared, "userDataSecret.name", Some(name), &error).map(|found| vec![found]);
        }
        let secret = self.manifests.find_secret(namespace, name).filter(|_| self.read.insert((namespace, name)))?;
        let (field, text) = readable(secret, USER_DATA)?;
        let found = UserData::read(text, now).findings.into_iter().map(|finding| {
            let severity = if finding.is_error { Severity::Error } else { Severity::Warning };
            secret.document.finding(severity, field, finding.message)
        });
        Some(found.collect())
    }

    fn missing(
        &mut self,
        declared: &'a Declared,
        field: &str,
        name: Option<&'a str>,
        error: &HostError,
    ) -> Option<Diagnostic> {
        let namespace = &declared.key.namespace;
        let (severity, hint) = match name {
            Some(name) if holds_placeholder(name) => return None,
            Some(name) if self.manifests.has_secret(namespace, name) => (Severity::Error, None),
            name => (self.absent, name.and_then(|name| self.hint(namespace, name))),
        };
        Some(declared.finding(severity, field, format!("{error}{}", hint.unwrap_or_default())))
    }

    fn hint(&mut self, namespace: &'a str, name: &'a str) -> Option<String> {
        if let Some(other) = self.namespaces.get(name) {
            return Some(format!("; the one in namespace {other} does not count"));
        }
        if self.near.len() < MAX_SEARCHES {
            let neighbours = self.manifests.secrets.keys().filter(|key| key.namespace == namespace);
            self.near.entry((namespace, name)).or_insert_with(|| nearest(name, neighbours.map(|key| &*key.name)));
        }
        self.near.get(&(namespace, name))?.map(|near| format!("; did you mean {near}?"))
    }
}

/// The field and the text of one value of a Secret. One that could not be read at all has been reported already.
fn readable<'a>(secret: &'a Secret, key: &str) -> Option<(&'a str, &'a str)> {
    let (field, text) = secret.values.get(key).filter(|(_, text)| !text.expose_secret().is_empty())?;
    Some((field, text.expose_secret()))
}
