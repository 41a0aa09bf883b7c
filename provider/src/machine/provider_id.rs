//! The providerID, by which a Node is matched to its Machine.

use std::fmt;

/// `ibm://<account>///<cluster>/<instance id>`, as IBM's cloud controller writes it on Nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProviderId<'a> {
    /// The IBM Cloud account.
    pub account: &'a str,
    /// The cluster's infrastructure name.
    pub cluster: &'a str,
    /// The VSI's id.
    pub instance: &'a str,
}

impl<'a> ProviderId<'a> {
    /// Reads a providerID. Anything else, another cloud's included, gives `None`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (account, rest) = text.strip_prefix("ibm://")?.split_once('/')?;
        let mut segments = rest.rsplit('/');
        let (instance, cluster) = (segments.next()?, segments.next()?);
        (!instance.is_empty()).then_some(Self { account, cluster, instance })
    }

    /// The VSI's id in `text`, if that is a providerID.
    pub fn instance_in(text: Option<&'a str>) -> Option<&'a str> {
        Some(Self::parse(text?)?.instance)
    }
}

impl fmt::Display for ProviderId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ibm://{}///{}/{}", self.account, self.cluster, self.instance)
    }
}
