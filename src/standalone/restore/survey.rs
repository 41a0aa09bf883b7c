//! What the cloud has where the manifests and a backup lead: VSIs, pools and their members.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use ibmcloud_provider::cloud::{Cloud, CloudError, ErrorKind, Instance, Member, Pool};
use ibmcloud_provider::machine::{Machine, MachineSpec, Membership, PoolId, ProviderSpec};

use crate::standalone::fleet::Fleet;
use crate::standalone::guard::Guard;
use crate::standalone::plan::credentials;

const READS_AT_ONCE: usize = 8;
const FRESH: Duration = Duration::ZERO;

/// A namespace, a credentials Secret, and the region, resource group and name of a VPC.
type Place = (String, Option<String>, [String; 3]);

fn place(namespace: &str, spec: &ProviderSpec) -> Place {
    let vpc = [spec.region.clone(), spec.network_group().into(), spec.vpc.clone()];
    (namespace.into(), spec.credentials_secret.clone(), vpc)
}

#[derive(Default)]
pub(super) struct Survey {
    /// None where the spec leads to no VPC.
    vpc_ids: HashMap<Place, Option<String>>,
    vpcs: HashMap<String, Vpc>,
    /// None for a pool that may not be read. One that is gone has no members.
    members: HashMap<PoolId, Option<Vec<Member>>>,
    /// Why pools could not be read, where trying again would not help.
    pub refusals: Vec<String>,
}

#[derive(Default)]
pub(super) struct Vpc {
    pub account: String,
    pub instances: Vec<Instance>,
    pools: HashMap<Membership, Option<Pool>>,
}

impl Survey {
    pub(super) async fn take(guard: Guard<'_>, fleet: &Fleet) -> Result<Self, CloudError> {
        let (mut this, manifests) = (Self::default(), guard.manifests);
        let templates = manifests.sets.iter().map(|set| (&set.metadata, &set.spec.template.spec));
        for (metadata, spec) in templates.chain(manifests.machines.iter().map(|it| (&it.metadata, &it.spec))) {
            let spec = spec.provider().spec;
            this.visit(guard.cloud_of(&metadata.namespace, &spec)?, &metadata.namespace, &spec).await?;
        }
        for (key, set) in &fleet.sets {
            let spec = set.spec.template.spec.provider().spec;
            // Its Secret may have left the manifests. Its Machines are still looked for below.
            if let Ok(cloud) = guard.cloud_of(&key.namespace, &spec) {
                this.visit(cloud, &key.namespace, &spec).await?;
            }
        }
        let (renamed, mut recorded) = (credentials::renamed(manifests, fleet), Vec::new());
        for (key, machine) in &fleet.machines {
            let spec = machine.spec.provider().spec;
            let mut access = spec.clone();
            access.credentials_secret = renamed.get(key).cloned().or(access.credentials_secret);
            this.visit(guard.cloud_of(&key.namespace, &access)?, &key.namespace, &spec).await?;
            let Some(vsi) = machine.record().ok().and_then(|record| record.vsi) else { continue };
            access.region = vsi.region().into();
            let cloud = guard.cloud_of(&key.namespace, &access)?;
            this.list(&*cloud, vsi.vpc_id()).await?;
            for member in machine.pool_members() {
                this.read_pool(&*cloud, &member.pool).await?;
            }
            recorded.push((cloud, vsi));
        }

        // A listing can have gaps, so a VSI is gone only by a 404.
        let listed: HashSet<_> = this.instances().map(|vsi| &vsi.id).collect();
        recorded.retain(|(_, vsi)| !listed.contains(&vsi.id));
        let reads = stream::iter(&recorded).map(|(cloud, vsi)| cloud.instance(vsi.vpc_id(), &vsi.id, FRESH));
        for vsi in reads.buffered(READS_AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten() {
            this.vpcs.entry(vsi.vpc_id.clone()).or_default().instances.push(vsi);
        }
        Ok(this)
    }

    /// Reads the VPC and the pools that `spec` names.
    async fn visit(&mut self, cloud: Arc<dyn Cloud>, namespace: &str, spec: &ProviderSpec) -> Result<(), CloudError> {
        let place = place(namespace, spec);
        if !self.vpc_ids.contains_key(&place) {
            self.vpc_ids.insert(place.clone(), unless_missing(cloud.find_vpc(spec).await)?);
        }
        let Some(vpc_id) = self.vpc_ids.get(&place).cloned().flatten() else { return Ok(()) };
        self.list(&*cloud, &vpc_id).await?;
        for wanted in &spec.load_balancer_pool_members {
            if self.vpcs.get(&vpc_id).is_some_and(|vpc| vpc.pools.contains_key(wanted)) {
                continue;
            }
            let pool = self.unless_refused(unless_missing(cloud.find_pool(&vpc_id, wanted, FRESH).await))?.flatten();
            if let Some(pool) = &pool {
                self.read_pool(&*cloud, &pool.id).await?;
            }
            self.vpcs.entry(vpc_id.clone()).or_default().pools.insert(wanted.clone(), pool);
        }
        Ok(())
    }

    async fn list(&mut self, cloud: &dyn Cloud, vpc_id: &str) -> Result<(), CloudError> {
        if !self.vpcs.contains_key(vpc_id) {
            // A key that may not see the VPC would be shown no VSIs, and no error.
            let instances = match unless_missing(cloud.read_vpc(vpc_id).await)? {
                Some(()) => cloud.instances(vpc_id, FRESH).await?,
                None => Vec::new(),
            };
            self.vpcs.insert(vpc_id.into(), Vpc { account: cloud.account().await?, instances, ..Vpc::default() });
        }
        Ok(())
    }

    async fn read_pool(&mut self, cloud: &dyn Cloud, pool: &PoolId) -> Result<(), CloudError> {
        if !self.members.contains_key(pool) {
            let state = self.unless_refused(cloud.pool(pool, FRESH).await)?;
            self.members.insert(pool.clone(), state.map(|state| state.unwrap_or_default().members));
        }
        Ok(())
    }

    /// A missing role on a load balancer must not keep a fleet from being restored.
    fn unless_refused<T>(&mut self, read: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
        match read {
            Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::NeedsPerson | ErrorKind::FixSpec) => {
                self.refusals.push(error.to_string());
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    pub(super) fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.vpcs.values().flat_map(|vpc| &vpc.instances)
    }

    /// The VPC in which `spec` builds VSIs.
    pub(super) fn vpc_of(&self, namespace: &str, spec: &MachineSpec) -> Option<(&str, &Vpc)> {
        let id = self.vpc_ids.get(&place(namespace, &spec.provider().spec))?.as_ref()?;
        Some((id, self.vpcs.get(id)?))
    }

    /// The pool that `wanted` names in a VPC, and its members.
    pub(super) fn pool(&self, vpc_id: &str, wanted: &Membership) -> Option<(&Pool, &[Member])> {
        let pool = self.vpcs.get(vpc_id)?.pools.get(wanted)?.as_ref()?;
        Some((pool, self.members.get(&pool.id)?.as_ref()?))
    }

    /// Whether a pool may still have a member that was added for `machine`, and that is not among `taken`.
    pub(super) fn may_have_member_of(&self, machine: &Machine, taken: &HashSet<String>) -> bool {
        machine.pool_members().iter().any(|member| {
            let listed = self.members.get(&member.pool).and_then(Option::as_ref);
            let is_listed = |id: &String| listed.is_none_or(|listed| listed.iter().any(|it| it.id == *id));
            member.id.as_ref().is_some_and(|id| !taken.contains(id) && is_listed(id))
        })
    }
}

fn unless_missing<T>(read: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
    match read {
        Err(error) if error.kind == ErrorKind::Missing => Ok(None),
        read => read.map(Some),
    }
}
