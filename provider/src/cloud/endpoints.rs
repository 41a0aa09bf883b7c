//! Where the services are.

/// Overrides of IBM's public endpoints, each with or without its version suffix and trailing slash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Endpoints {
    /// The token service.
    pub iam: Option<String>,
    /// The VPC API. An override serves every region.
    pub vpc: Option<String>,
    /// Resource groups.
    pub resource_manager: Option<String>,
    /// User tags.
    pub global_tagging: Option<String>,
}

/// Collects names and URLs as an Infrastructure's `serviceEndpoints` has them. Other services are ignored.
impl<N: AsRef<str>, U: Into<String>> FromIterator<(N, U)> for Endpoints {
    fn from_iter<I: IntoIterator<Item = (N, U)>>(overrides: I) -> Self {
        let mut endpoints = Self::default();
        for (name, url) in overrides {
            match name.as_ref() {
                "IAM" => endpoints.iam = Some(url.into()),
                "VPC" => endpoints.vpc = Some(url.into()),
                "ResourceManager" => endpoints.resource_manager = Some(url.into()),
                "GlobalTagging" => endpoints.global_tagging = Some(url.into()),
                _ => {}
            }
        }
        endpoints
    }
}
