//! JSON as Go reads it into Ignition's types.
//!
//! Keys match in any case, a repeated key adds to the earlier one, and null is no value. What is under an unknown key
//! is not looked at. A value of the wrong type is fatal.

use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::finding::Findings;
use super::schema::{Field, Shape};
use crate::text::nearest;

/// The members of a JSON object in their order, repeats included. `None` for any other text.
pub(super) fn members(text: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, _>()? {
                members.push((string(key).unwrap_or_default(), value));
            }
            Ok(members)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(text);
    reader.deserialize_map(Members).ok().filter(|_| reader.end().is_ok())
}

fn string(raw: &RawValue) -> Option<String> {
    let written = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    // Go takes half of a surrogate pair, which serde refuses.
    Some(serde_json::from_str(raw.get()).unwrap_or_else(|_| written.into()))
}

/// What spec 3.`minor` takes from `raw`, under the spec's own spelling of each key.
pub(super) fn read(raw: &RawValue, shape: &Shape, minor: u32, found: &mut Findings) -> Value {
    Reader { minor, found }.value(raw, shape, "", Value::Null)
}

struct Reader<'a> {
    minor: u32,
    found: &'a mut Findings,
}

impl Reader<'_> {
    fn value(&mut self, raw: &RawValue, shape: &Shape, path: &str, earlier: Value) -> Value {
        let text = raw.get();
        if text == "null" {
            return if earlier.is_object() { earlier } else { Value::Null };
        }
        let (value, wanted) = match shape {
            Shape::Text => (string(raw).map(Value::from), "must be text"),
            Shape::Flag => (text.parse::<bool>().ok().map(Value::from), "must be true or false, without quotes"),
            Shape::Number => (text.parse::<i64>().ok().map(Value::from), "must be a whole number, without quotes"),
            Shape::List(entry) => (self.list(text, entry, path), "must be a list"),
            Shape::Object(fields) => (self.object(text, fields, path, earlier), "must be an object"),
        };
        if value.is_none() {
            self.found.error_at(if path.is_empty() { "a top level" } else { path }, wanted);
        }
        value.unwrap_or_default()
    }

    fn list(&mut self, text: &str, shape: &Shape, path: &str) -> Option<Value> {
        let entries = serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().enumerate();
        Some(entries.map(|(i, entry)| self.value(entry, shape, &format!("{path}[{i}]"), Value::Null)).collect())
    }

    fn object(&mut self, text: &str, fields: &[Field], path: &str, earlier: Value) -> Option<Value> {
        let mut object = if let Value::Object(object) = earlier { object } else { serde_json::Map::new() };
        for (key, raw) in members(text)? {
            let Some(field) = fields.iter().find(|field| field.name.eq_ignore_ascii_case(&key)) else {
                self.unknown(&key, fields, path);
                continue;
            };
            let path = if path.is_empty() { field.name.into() } else { format!("{path}.{}", field.name) };
            if field.since > self.minor {
                self.found.warning_at(&path, &format!("Ignition ignores before spec 3.{}.0", field.since));
                continue;
            }
            let earlier = object.remove(field.name);
            if earlier.is_some() {
                self.found.warning_at(&path, "is given twice, so the second may override the first");
            }
            let value = match field.shape {
                Some(shape) => self.value(raw, shape, &path, earlier.unwrap_or_default()),
                None => serde_json::from_str(raw.get()).unwrap_or_default(),
            };
            object.insert(field.name.into(), value);
        }
        Some(object.into())
    }

    /// The key is not quoted: a slip can turn a secret into a key.
    fn unknown(&mut self, key: &str, fields: &[Field], path: &str) {
        let names = fields.iter().filter(|field| field.shape.is_some()).map(|field| field.name);
        let hint = nearest(key, names).map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        let place = if path.is_empty() { "its top level" } else { path };
        self.found.warning(format!("has an unknown key in {place}, which Ignition ignores{hint}"));
    }
}
