//! How a Machine's VSI differs from one that would be built now.

use std::collections::{BTreeMap, BTreeSet};

use super::names::label;
use super::{Machine, ProviderSpec, Record, Tag};

impl ProviderSpec {
    /// The paths of the fields in which a VSI built from `other` would differ. Pools, fallbacks and credentials are none.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        differences(self.fixed_fields(), &self.tags, other)
    }
}

fn differences(built: BTreeMap<String, String>, tags: &[Tag], wanted: &ProviderSpec) -> Vec<String> {
    let texts = |tags: &[Tag]| tags.iter().map(Tag::text).collect::<BTreeSet<_>>();
    let tags = (texts(tags) != texts(&wanted.tags)).then(|| "tags".into());
    let wanted = wanted.fixed_fields();
    let paths: BTreeSet<&String> = built.keys().chain(wanted.keys()).collect();
    paths.into_iter().filter(|path| built.get(*path) != wanted.get(*path)).cloned().chain(tags).collect()
}

impl Machine {
    /// The paths of the fields in which its VSI differs from one built from `wanted`. Its spec stands for a VSI to come.
    pub fn differences(&self, wanted: &ProviderSpec) -> Vec<String> {
        let (spec, vsi) = (self.spec.provider().spec, self.record().ok().and_then(|record| record.vsi));
        let Some(vsi) = vsi.filter(|vsi| !vsi.built_from.is_empty()) else { return spec.differences(wanted) };
        let mut built = vsi.built_from;
        // An adopted VSI was not built from the spec, so what the cloud shows of it counts.
        if vsi.adopted {
            let image = vsi.image.map(|image| if image.is(&wanted.image) { wanted.image.clone() } else { image.name });
            let profile = self.metadata.label(label::INSTANCE_TYPE);
            let profile = profile.map(|it| if wanted.profiles().contains(&it) { &wanted.profile } else { it }.into());
            let zone = self.metadata.label(label::ZONE).map(String::from);
            let shown = [("image", image), ("profile", profile), ("zone", zone)];
            built.extend(shown.into_iter().filter_map(|(path, value)| Some((path.into(), value?))));
        }
        differences(built, &spec.tags, wanted)
    }

    /// Notes the user data that its VSI is taken to have, if that is not known. True if it was not.
    pub fn assume_user_data(&mut self, fingerprint: &str) -> bool {
        let record = self.record().ok().filter(|record| record.vsi.is_some() && record.user_data.is_none());
        record.map(|record| self.set_record(&Record { user_data: Some(fingerprint.into()), ..record })).is_some()
    }
}
