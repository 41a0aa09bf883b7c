//! Which URLs may be sent a credential.

use url::Url;

use crate::cloud::proxy::is_loopback;
use crate::cloud::{CloudError, Endpoints, ErrorKind};
use crate::machine::is_dns_label;

/// The services that we call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Api {
    Iam,
    Vpc,
    ResourceManager,
    Tagging,
}

impl Api {
    /// The URL to which this service's paths are added. It ends in the service's version.
    pub(super) fn base(self, endpoints: &Endpoints, region: &str) -> Result<Url, CloudError> {
        let regional = format!("{region}.iaas");
        // The names are those of an Infrastructure's `serviceEndpoints`.
        let (name, given, public, suffix) = match self {
            Self::Iam => ("IAM", &endpoints.iam, "iam", "identity"),
            Self::Vpc => ("VPC", &endpoints.vpc, regional.as_str(), "v1"),
            Self::ResourceManager => ("ResourceManager", &endpoints.resource_manager, "resource-controller", "v2"),
            Self::Tagging => ("GlobalTagging", &endpoints.global_tagging, "tags.global-search-tagging", "v3"),
        };
        let public = format!("https://{public}.cloud.ibm.com");
        if self == Self::Vpc && given.is_none() && !is_dns_label(region) {
            let message = format!("{region:?} is not a region's name, such as us-south");
            return Err(CloudError::new(ErrorKind::FixSpec, message).about("region"));
        }
        let mut url = parse_endpoint(given.as_deref().unwrap_or(&public).trim())
            .map_err(|why| CloudError::new(ErrorKind::NeedsPerson, format!("the {name} endpoint {why}")))?;
        let path = format!("{}/{suffix}", without_version(url.path()));
        url.set_path(&path);
        Ok(url)
    }
}

/// Text that is not a plain URL is never quoted: it may hold a password, or be a key in the wrong place.
fn parse_endpoint(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("is not a URL that begins with https://")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("must not have a user name, a password, a query or a fragment".into());
    }
    if url.scheme() == "http" && !is_loopback(&url) {
        return Err(format!("{url} must use https: credentials go over plain HTTP only to loopback"));
    }
    Ok(url)
}

fn without_version(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    let path = path.strip_suffix("/identity/token").unwrap_or(path);
    match path.rsplit_once("/v") {
        Some((rest, version)) if version.parse::<u8>().is_ok() => rest,
        _ => path,
    }
}

/// The HTTP form of a console's `href`, if it leads to the VPC endpoint itself or, encrypted, to IBM.
pub(super) fn console(href: &str, vpc: &Url) -> Option<Url> {
    let mut url = Url::parse(href).ok()?;
    let scheme = match url.scheme() {
        "wss" => "https",
        "ws" => "http",
        _ => return None,
    };
    url.set_scheme(scheme).ok()?;
    let is_ibm = scheme == "https" && url.domain().is_some_and(|host| host.ends_with(".cloud.ibm.com"));
    (url.origin() == vpc.origin() || is_ibm).then_some(url)
}

/// The value of `name` in a URL's query.
pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn base(api: Api, given: &str) -> Result<String, CloudError> {
        api.base(&Endpoints::from_iter(["IAM", "VPC", "GlobalTagging"].map(|name| (name, given))), "us-south")
            .map(String::from)
    }

    #[test]
    fn an_override_is_taken_with_or_without_its_version() {
        for given in ["https://h", "https://h/", "https://h/v1", " https://h/v1/ "] {
            assert_eq!(base(Api::Vpc, given).unwrap(), "https://h/v1");
            assert_eq!(base(Api::Tagging, given).unwrap(), "https://h/v3");
            assert_eq!(base(Api::Iam, given).unwrap(), "https://h/identity");
        }
        assert_eq!(base(Api::Iam, "https://h/identity/token").unwrap(), "https://h/identity");
        assert_eq!(base(Api::Vpc, "https://h/vpc").unwrap(), "https://h/vpc/v1");
        assert_eq!(base(Api::Vpc, "https://h/api/v1").unwrap(), "https://h/api/v1");
    }

    #[test]
    fn plain_http_is_for_loopback_alone() {
        for given in ["http://127.0.0.9:1", "http://localhost", "http://[::1]"] {
            assert!(base(Api::Iam, given).is_ok(), "{given}");
        }
        for given in ["http://192.0.2.1", "http://localhost.example.test", "ftp://h", "h", "", "https://u:hunter2@h"] {
            let error = base(Api::Iam, given).unwrap_err();
            assert!(error.message.starts_with("the IAM endpoint") && !error.message.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn without_an_override_each_service_is_at_ibm() {
        let base = |api: Api| api.base(&Endpoints::default(), "eu-de").unwrap();
        assert_eq!(base(Api::Iam).as_str(), "https://iam.cloud.ibm.com/identity");
        assert_eq!(base(Api::ResourceManager).as_str(), "https://resource-controller.cloud.ibm.com/v2");
        assert_eq!(base(Api::Tagging).as_str(), "https://tags.global-search-tagging.cloud.ibm.com/v3");
    }

    #[test]
    fn a_region_cannot_choose_the_host() {
        let base = |region| Api::Vpc.base(&Endpoints::default(), region);
        assert_eq!(base("eu-de").unwrap().as_str(), "https://eu-de.iaas.cloud.ibm.com/v1");
        for region in ["example.test/", "example.test#", "a@b", ""] {
            assert_eq!(base(region).unwrap_err().field.as_deref(), Some("region"));
        }
    }

    #[test]
    fn a_console_is_opened_only_at_the_endpoint_or_at_ibm() {
        let vpc = Url::parse("https://vpc.example.test/v1").unwrap();
        for href in ["wss://vpc.example.test/c", "wss://eu-de.iaas.cloud.ibm.com/c"] {
            assert_eq!(console(href, &vpc).unwrap().scheme(), "https");
        }
        for href in [
            "ws://vpc.example.test/c",
            "wss://vpc.example.test:8443/c",
            "ws://eu-de.iaas.cloud.ibm.com/c",
            "wss://a.cloud.ibm.com.example.test/c",
            "file:///c",
        ] {
            assert_eq!(console(href, &vpc), None, "{href}");
        }
    }
}
