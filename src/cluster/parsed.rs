//! Reads as much of an object as fits our types, since the API server accepts values that they do not.
//!
//! One such object must neither hide the others, nor pass for absent, nor be acted on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ibmcloud_provider::text::printable;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

/// Deep enough to tell the fields of a template's spec apart.
const MAX_DEPTH: usize = 5;
const FIELDS_NAMED: usize = 3;

/// An object from the API server.
#[derive(Debug, Clone, PartialEq)]
pub enum Parsed<T> {
    Whole(Arc<T>),
    /// The object without the fields that could not be read. It is fit to show, and not to decide on.
    Partial(Arc<T>, Unreadable),
}

/// What could not be read of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unreadable {
    /// Each as its path and its value.
    Fields(Vec<(String, String)>),
    /// All of a must-gather's copy, for this reason. The object in the cluster may be sound.
    Copy(String),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = match self {
            Self::Fields(fields) => fields,
            Self::Copy(cause) => return write!(f, "copy in the gather cannot be read ({cause})"),
        };
        let named = fields.iter().take(FIELDS_NAMED).map(|(path, value)| format!("{path} ({value})"));
        let more = if fields.len() > FIELDS_NAMED { " and more" } else { "" };
        write!(f, "{}{more} cannot be read", named.collect::<Vec<_>>().join(", "))
    }
}

impl<T: DeserializeOwned> Parsed<T> {
    /// Every field of `T` needs a default. `trim` drops what is not worth keeping.
    pub(super) fn read(json: &str, trim: impl FnOnce(&mut T)) -> serde_json::Result<Self> {
        let (mut object, unreadable) = match serde_json::from_str(json) {
            Ok(object) => (object, None),
            Err(error) => {
                let mut unreadable = Vec::new();
                let rest = readable_part::<T>(json, &[], &mut unreadable).ok_or(error)?;
                (serde_json::from_str(&rest)?, Some(Unreadable::Fields(unreadable)))
            }
        };
        trim(&mut object);
        Ok(match unreadable {
            None => Self::Whole(Arc::new(object)),
            Some(unreadable) => Self::Partial(Arc::new(object), unreadable),
        })
    }
}

impl<T> Parsed<T> {
    /// As much of the object as was read.
    pub fn known(&self) -> &Arc<T> {
        let (Self::Whole(object) | Self::Partial(object, _)) = self;
        object
    }

    /// What was not read.
    pub fn unreadable(&self) -> Option<&Unreadable> {
        if let Self::Partial(_, unreadable) = self { Some(unreadable) } else { None }
    }

    /// The object, if all of it was read.
    pub fn whole(self) -> Result<Arc<T>, Unreadable> {
        match self {
            Self::Whole(object) => Ok(object),
            Self::Partial(_, unreadable) => Err(unreadable),
        }
    }
}

/// `json`, which stands at `path` in a `T`, without what a `T` cannot hold there.
fn readable_part<T: DeserializeOwned>(
    json: &str,
    path: &[&str],
    unreadable: &mut Vec<(String, String)>,
) -> Option<String> {
    let entry = |key: &str, json: &str| format!("{}:{json}", Value::from(key));
    let fits = |json: &str| {
        let alone = path.iter().rfold(json.to_owned(), |inner, key| format!("{{{}}}", entry(key, &inner)));
        serde_json::from_str::<T>(&alone).is_ok()
    };
    if fits(json) {
        return Some(json.into());
    }
    let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok();
    let Some(fields) = fields.filter(|_| path.len() < MAX_DEPTH && fits("{}")) else {
        unreadable.push((printable(&path.join("."), 100), printable(json, 60)));
        return None;
    };
    let kept = fields.iter().filter_map(|(key, value)| {
        Some(entry(key, &readable_part::<T>(value.get(), &[path, &[key]].concat(), unreadable)?))
    });
    Some(format!("{{{}}}", kept.collect::<Vec<_>>().join(",")))
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::machine::{Machine, Phase};

    use super::*;

    #[test]
    fn only_the_field_that_does_not_fit_is_lost_and_it_is_named() {
        let json = r#"{"spec": {"providerID": "p"}, "status": {"phase": "Running", "lastUpdated": "noon"}}"#;
        let parsed = Parsed::<Machine>::read(json, |_| {}).unwrap();
        let machine = parsed.known();
        assert_eq!((machine.spec.provider_id.as_deref(), machine.status.phase), (Some("p"), Some(Phase::Running)));
        assert_eq!(parsed.whole().unwrap_err().to_string(), r#"status.lastUpdated ("noon") cannot be read"#);
    }

    #[test]
    fn nesting_beyond_the_parsers_limit_costs_only_its_own_field() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(500), "}".repeat(500));
        let json = format!(r#"{{"spec": {{"providerSpec": {{"value": {{"vpc": "v", "deep": {deep}}}}}}}}}"#);
        let parsed = Parsed::<Machine>::read(&json, |_| {}).unwrap();
        assert_eq!(parsed.known().spec.provider().spec.vpc, "v");
        assert!(parsed.whole().unwrap_err().to_string().starts_with("spec.providerSpec.value.deep.a "));
    }
}
