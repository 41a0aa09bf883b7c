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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_an_ibm_id_that_names_an_instance_is_read() {
        assert_eq!(ProviderId::instance_in(Some("ibm://account///demo/0717_1")), Some("0717_1"));
        for text in ["", "aws:///us-east-1a/i-1", "ibm://account///demo/", "ibm://account/0717_1", "0717_1"] {
            assert_eq!(ProviderId::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_reads_back(account in "[^/]*", cluster in "[^/]*", instance in "[^/]+") {
            let id = ProviderId { account: &account, cluster: &cluster, instance: &instance };
            let text = id.to_string();
            prop_assert_eq!(ProviderId::parse(&text), Some(id));
        }

        #[test]
        fn the_instance_is_always_the_last_segment(text in "(ibm://)?[a/é]{0,12}") {
            if let Some(id) = ProviderId::parse(&text) {
                prop_assert_eq!(Some(id.instance), text.rsplit('/').next());
            }
        }
    }
}
