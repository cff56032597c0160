//! What the APIs of the cluster, its settings and its security need.

use clattering_metadata::Operation::{Alter, AlterConfigs, Describe, DescribeConfigs};
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::*;

use super::needs;

needs!(ApiVersionsRequest, SaslHandshakeRequest, SaslAuthenticateRequest: nothing);
needs!(DescribeAclsRequest, DescribeQuorumRequest, ListPartitionReassignmentsRequest,
    DescribeUserScramCredentialsRequest: Describe of Cluster);
needs!(CreateAclsRequest, DeleteAclsRequest, AlterUserScramCredentialsRequest: Alter of Cluster);
needs!(ListConfigResourcesRequest: DescribeConfigs of Cluster);
needs!(DescribeConfigsRequest: DescribeConfigs of each);
needs!(AlterConfigsRequest, IncrementalAlterConfigsRequest: AlterConfigs of each);

needs!(DescribeClusterRequest => |gate| Ok(gate.amend(|reply, rights| {
    rights.narrow_for_cluster(&mut reply.cluster_authorized_operations);
})));

// A client of an old version takes the lack of directories for the refusal.
needs!(DescribeLogDirsRequest => |gate| {
    gate.require(Describe, |_| Cluster).map_err(|refusal| Box::new(refusal.with_results(Vec::new())))
});
