//! The API key, in the forms in which IBM Cloud and `ccoctl` hand it out. No error quotes any of the text.

use secrecy::SecretString;
use serde_json::Value;

use super::names::secret_key;

/// The keys of a Secret that may hold the API key. Only the first that is there counts.
///
/// After the Go provider's come the other one that `ccoctl` writes, and what `--from-file` makes of IBM's download.
pub const API_KEY_ENTRIES: [&str; 4] = [secret_key::API_KEY, "ibm-credentials.env", "apikey.json", "apiKey.json"];

/// Why a text gives no API key. It reads as the end of a sentence that begins with the text's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ApiKeyError {
    /// There is nothing but white space, or the key's field is empty.
    #[error("is empty")]
    Empty,
    /// It looks like JSON and is not.
    #[error("is not valid JSON at line {line}; it needs the key file whole and unchanged")]
    BrokenJson {
        /// Counted from 1.
        line: usize,
    },
    /// It is other JSON than a key file.
    #[error("is JSON without the text field apikey")]
    NoField,
    /// It has several lines or variables, and none is the key.
    #[error("is neither one API key nor a file with a line IBMCLOUD_APIKEY=...")]
    NoVariable,
    /// It asks for a trusted profile or the like.
    #[error("sets another authentication type than iam, and only an API key is supported")]
    OtherAuthType,
    /// It is the name of a key file.
    #[error("is a file's name; it needs the file's content")]
    FileName,
}

/// The API key in `text`, which is the key itself, IBM's `apikey.json`, or an `ibm-credentials.env`.
pub fn read_api_key(text: &str) -> Result<SecretString, ApiKeyError> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let key = if text.starts_with(['{', '[']) || text.contains("\"apikey\":") {
        in_json(text)?
    } else if text.contains('\n') || text.contains("IBMCLOUD_") {
        in_variables(text)?.into()
    } else if text.ends_with(".json") || text.ends_with(".env") {
        return Err(ApiKeyError::FileName);
    } else {
        unquoted(text).into()
    };
    match key.trim() {
        "" => Err(ApiKeyError::Empty),
        key => Ok(key.into()),
    }
}

fn in_json(text: &str) -> Result<String, ApiKeyError> {
    let file: Value = serde_json::from_str(text).map_err(|error| ApiKeyError::BrokenJson { line: error.line() })?;
    let field = file.as_object().into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case("apikey"));
    field.and_then(|(_, key)| key.as_str()).map(String::from).ok_or(ApiKeyError::NoField)
}

/// As IBM's SDKs read it: the last of a name wins, and `AUTH_TYPE` outranks `AUTHTYPE`.
fn in_variables(text: &str) -> Result<&str, ApiKeyError> {
    let variable = |wanted: &str| {
        let mut pairs = text.split(['\n', '\r']).filter_map(|line| line.split_once('='));
        let (_, value) = pairs.rfind(|(name, _)| name.trim().trim_start_matches("export ") == wanted)?;
        Some(unquoted(value.split_once(" #").map_or(value, |(value, _comment)| value).trim()))
    };
    let kind = ["IBMCLOUD_AUTH_TYPE", "IBMCLOUD_AUTHTYPE"].into_iter().filter_map(variable).find(|it| !it.is_empty());
    if kind.is_some_and(|kind| !kind.eq_ignore_ascii_case("iam")) {
        return Err(ApiKeyError::OtherAuthType);
    }
    variable("IBMCLOUD_APIKEY").or_else(|| variable("IBMCLOUD_API_KEY")).ok_or(ApiKeyError::NoVariable)
}

/// No key has quotes, but `jq` without `-r` and files that a shell also reads put them around it.
fn unquoted(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret as _;

    use super::*;

    #[test]
    fn every_form_gives_the_same_key() {
        for text in [
            " k-1_K\r\n",
            "\"k-1_K\"\n",
            "\u{feff}{\r\n\t\"name\": \"ci\",\r\n\t\"createdAt\": \"2026-01-31T18:00+0000\",\r\n\t\"apikey\": \"k-1_K\"\r\n}",
            r#"{"apiKey": "k-1_K"}"#,
            "IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY=k-1_K",
            "IBMCLOUD_APIKEY=k-1_K",
            "IBMCLOUD_AUTHTYPE=iam  # the default\rIBMCLOUD_APIKEY=k-1_K # ci\r",
            "IBMCLOUD_APIKEY=old\r\n\r\nexport IBMCLOUD_APIKEY = 'k-1_K'\r\n# IBMCLOUD_APIKEY=next\r\n",
            "IBMCLOUD_AUTH_TYPE=IAM\nIBMCLOUD_AUTHTYPE=container\nIBMCLOUD_APIKEY=k-1_K\n",
        ] {
            assert_eq!(read_api_key(text).unwrap().expose_secret(), "k-1_K", "{text}");
        }
    }

    #[test]
    fn what_holds_no_key_is_refused_with_its_cause() {
        for (text, error) in [
            (" \n", ApiKeyError::Empty),
            ("IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY=", ApiKeyError::Empty),
            ("{\n\"apikey\": \"k-1", ApiKeyError::BrokenJson { line: 2 }),
            (r#"{"name": "ci", "apikey": null}"#, ApiKeyError::NoField),
            ("// ci\n{\"apikey\": \"k\"}", ApiKeyError::BrokenJson { line: 1 }),
            ("one\ntwo", ApiKeyError::NoVariable),
            ("IBMCLOUD_AUTHTYPE=container\nIBMCLOUD_APIKEY=k", ApiKeyError::OtherAuthType),
            ("@apikey.json", ApiKeyError::FileName),
        ] {
            assert_eq!(read_api_key(text).unwrap_err(), error, "{text}");
        }
    }
}
