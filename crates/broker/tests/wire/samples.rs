//! One sample request for each API at any version. It names either things that exist, or things
//! that do not.

use bytes::Bytes;
use clattering_broker::{Operation, Resource};
use clattering_protocol::messages::*;
use clattering_protocol::{ErrorCode, Request};
use clattering_test_support::requests::*;
use clattering_test_support::share_requests::*;
use clattering_test_support::share_worker::{ACCEPT, share_acknowledge, share_fetch};
use clattering_test_support::{Connection, decode_response, encode_request};
use uuid::Uuid;

use crate::access::{acl, delete_acls, describe_acls};
use crate::transactions::Writer;

/// The topic, the groups and the transaction that a sample names.
#[derive(Clone)]
pub struct Target {
    pub valid: bool,
    pub topic: String,
    pub topic_id: Uuid,
    /// If the target is valid, this is a stable group, and the next field is its only member.
    pub group: String,
    pub member: String,
    /// This producer's transaction is open, and includes the group.
    pub writer: Writer,
}

impl Target {
    /// Creates a topic with a record, and a group of each kind.
    pub fn create(connection: &mut Connection, label: &str) -> Self {
        let topic_id = connection.call(7, &create_topic(label, 1)).topics[0].topic_id;
        connection.append(label, 0, &["record"]);
        connection.commit(label, label, 1);
        let member = connection.form_group(label);
        let writer = Writer::start(connection, label, false);
        connection.call(3, &writer.add_offsets_request(label));
        let target = Self {
            valid: true,
            topic: label.into(),
            topic_id,
            group: label.into(),
            member,
            writer,
        };
        connection.commit(&target.idle_group(), label, 1);
        assert_eq!(connection.call(1, &consumer_join(&target.consumer_group(), "a")).error_code, 0);
        assert_eq!(
            connection.call(1, &share_join(&target.share_group(), "a", label)).error_code,
            0
        );
        let session = share_fetch(&target.share_group(), "a", topic_id, 0).with_topics(Vec::new());
        assert_eq!(connection.call(2, &session).error_code, 0);
        let idle = alter_share_offsets(&target.idle_share_group(), label, 0);
        assert_eq!(connection.call(0, &idle).error_code, 0);
        target
    }

    /// Names a group that has offsets and no members.
    fn idle_group(&self) -> GroupId {
        text(&format!("{}-idle", self.group)).into()
    }

    fn consumer_group(&self) -> GroupId {
        text(&format!("{}-consumer", self.group)).into()
    }

    fn share_group(&self) -> GroupId {
        text(&format!("{}-share", self.group)).into()
    }

    fn idle_share_group(&self) -> GroupId {
        text(&format!("{}-idle-share", self.group)).into()
    }

    pub fn invalid() -> Self {
        Self {
            valid: false,
            topic: "no such topic".into(),
            topic_id: Uuid::from_u128(77),
            group: "no such group".into(),
            member: "nobody".into(),
            writer: Writer::unknown(),
        }
    }
}

pub struct Sample {
    /// The encoded request, with its size and header.
    pub request: Bytes,
    /// Decodes a response frame to its last byte, and gives the error code of the thing asked for.
    pub error_in: Box<dyn Fn(Bytes) -> Option<i16>>,
}

fn with<R: Request>(version: i16, request: R, error: fn(&R::Response) -> Option<i16>) -> Sample
where
    R::Response: 'static,
{
    Sample {
        request: encode_request(version, &request),
        error_in: Box::new(move |frame| error(&decode_response::<R>(version, frame))),
    }
}

pub fn sample(api: ApiKey, version: i16, target: &Target) -> Sample {
    data_sample(api, version, target)
        .or_else(|| group_sample(api, version, target))
        .or_else(|| transaction_sample(api, version, target))
        .or_else(|| login_sample(api, version, target))
        .or_else(|| admin_sample(api, version, target))
        .or_else(|| placement_sample(api, version, target))
        .or_else(|| quota_sample(api, version, target))
        .or_else(|| fixed_sample(api, version, target))
        .unwrap_or_else(|| panic!("{api:?} is served, so it needs a sample"))
}

fn data_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let topic = target.topic.as_str();
    Some(match api {
        ApiKey::Produce => {
            let mut request = produce(topic, 0, batch(&["a", "b"]));
            request.topic_data[0].topic_id = target.topic_id;
            with(version, request, |reply| {
                Some(reply.responses.first()?.partition_responses.first()?.error_code)
            })
        }
        ApiKey::Fetch => {
            let mut request = fetch(topic, &[(0, 0)]);
            request.topics[0].topic_id = target.topic_id;
            with(version, request, |reply| {
                let partition = reply.responses.first()?.partitions.first()?;
                assert!(partition.records.is_some(), "librdkafka cannot read null records");
                Some(partition.error_code)
            })
        }
        ApiKey::ListOffsets => with(version, list_offsets(topic, 0), |reply| {
            Some(reply.topics.first()?.partitions.first()?.error_code)
        }),
        ApiKey::OffsetForLeaderEpoch => with(version, epoch_end(topic, 0), |reply| {
            Some(reply.topics.first()?.partitions.first()?.error_code)
        }),
        ApiKey::DeleteRecords => with(version, delete_records(topic, -1), |reply| {
            Some(reply.topics.first()?.partitions.first()?.error_code)
        }),
        ApiKey::DescribeLogDirs => {
            with(version, DescribeLogDirsRequest::default().with_topics(None), |reply| {
                Some(reply.results.first()?.error_code)
            })
        }
        ApiKey::DescribeQuorum => {
            use describe_quorum_request::{PartitionData, TopicData};
            let topic = TopicData::default()
                .with_topic_name(name(if target.valid { "__cluster_metadata" } else { topic }))
                .with_partitions(vec![PartitionData::default()]);
            with(version, DescribeQuorumRequest::default().with_topics(vec![topic]), |reply| {
                let partition = reply.topics.first().and_then(|topic| topic.partitions.first());
                partition
                    .map(|it| it.error_code)
                    .or((reply.error_code != 0).then_some(reply.error_code))
            })
        }
        ApiKey::InitProducerId => {
            let id = (!target.valid).then(|| text("").into());
            with(version, init_producer().with_transactional_id(id), |reply| Some(reply.error_code))
        }
        _ => return None,
    })
}

fn group_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let Target { topic, group, member, .. } = target;
    Some(match api {
        ApiKey::FindCoordinator => {
            let key_type = if target.valid || version == 0 { 0 } else { 9 };
            let request = FindCoordinatorRequest::default().with_key_type(key_type);
            let request = match version {
                ..4 => request.with_key(text(group)),
                _ => request.with_coordinator_keys(vec![text(group)]),
            };
            with(version, request, |reply| {
                Some(reply.coordinators.first().map_or(reply.error_code, |one| one.error_code))
            })
        }
        ApiKey::JoinGroup => with(version, join(group, member), |reply| Some(reply.error_code)),
        ApiKey::SyncGroup => with(version, sync(group, member, 1), |reply| Some(reply.error_code)),
        ApiKey::Heartbeat => {
            with(version, heartbeat(group, member, 1), |reply| Some(reply.error_code))
        }
        ApiKey::LeaveGroup => {
            let request = LeaveGroupRequest::default().with_group_id(text(group).into());
            let who = leave_group_request::MemberIdentity::default().with_member_id(text(member));
            let request = match version {
                ..3 => request.with_member_id(text(member)),
                _ => request.with_members(vec![who]),
            };
            with(version, request, |reply| {
                Some(reply.members.first().map_or(reply.error_code, |one| one.error_code))
            })
        }
        ApiKey::OffsetCommit => {
            let mut request = commit(group, topic, 1)
                .with_member_id(text(member))
                .with_generation_id_or_member_epoch(1);
            request.topics[0].topic_id = target.topic_id;
            with(version, request, |reply| {
                Some(reply.topics.first()?.partitions.first()?.error_code)
            })
        }
        ApiKey::OffsetFetch => {
            let mut request = offset_fetch(version, group, topic);
            let topics = request.groups.iter_mut().flat_map(|it| it.topics.iter_mut().flatten());
            topics.for_each(|topic| topic.topic_id = target.topic_id);
            with(version, request, |reply| {
                let whole = reply.groups.first().map_or(reply.error_code, |one| one.error_code);
                let old = reply.topics.iter().flat_map(|topic| &topic.partitions);
                let new =
                    reply.groups.iter().flat_map(|it| &it.topics).flat_map(|it| &it.partitions);
                old.map(|it| it.error_code).chain(new.map(|it| it.error_code)).chain([whole]).max()
            })
        }
        ApiKey::DescribeGroups => {
            let request = DescribeGroupsRequest::default()
                .with_groups(vec![text(group).into()])
                .with_include_authorized_operations(version >= 3);
            with(version, request, |reply| Some(reply.groups.first()?.error_code))
        }
        ApiKey::DeleteGroups => {
            let request =
                DeleteGroupsRequest::default().with_groups_names(vec![target.idle_group()]);
            with(version, request, |reply| Some(reply.results.first()?.error_code))
        }
        ApiKey::OffsetDelete => {
            use offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
            let topic = OffsetDeleteRequestTopic::default()
                .with_name(name(topic))
                .with_partitions(vec![OffsetDeleteRequestPartition::default()]);
            let request = OffsetDeleteRequest::default().with_group_id(target.idle_group());
            with(version, request.with_topics(vec![topic]), |reply| Some(reply.error_code))
        }
        ApiKey::ConsumerGroupHeartbeat => {
            let regex = (version >= 1).then(|| text("t.*"));
            let request = consumer_join(group, "new").with_subscribed_topic_regex(regex);
            let request = request.with_member_epoch(if target.valid { 0 } else { 1 });
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::ConsumerGroupDescribe => {
            let request = ConsumerGroupDescribeRequest::default()
                .with_group_ids(vec![target.consumer_group()]);
            with(version, request, |reply| Some(reply.groups.first()?.error_code))
        }
        ApiKey::ShareGroupHeartbeat => {
            let request = share_join(&target.share_group(), "new", &target.topic);
            let request = request.with_member_epoch(if target.valid { 0 } else { 1 });
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::ShareFetch => {
            let request = share_fetch(&target.share_group(), "new", target.topic_id, 0);
            with(version, request, |reply| match reply.responses.first() {
                Some(topic) => Some(topic.partitions.first()?.error_code),
                None => Some(reply.error_code),
            })
        }
        ApiKey::ShareAcknowledge => {
            let mut session = share_fetch(&target.share_group(), "a", target.topic_id, 0);
            session.share_session_epoch = 1;
            with(version, share_acknowledge(&session, 0, 0, ACCEPT), |reply| Some(reply.error_code))
        }
        ApiKey::ShareGroupDescribe => {
            let request =
                ShareGroupDescribeRequest::default().with_group_ids(vec![target.share_group()]);
            with(version, request, |reply| Some(reply.groups.first()?.error_code))
        }
        ApiKey::DescribeShareGroupOffsets => {
            let request = describe_share_offsets(&target.idle_share_group(), None);
            with(version, request, |reply| Some(reply.groups.first()?.error_code))
        }
        ApiKey::AlterShareGroupOffsets => {
            let request = alter_share_offsets(&target.idle_share_group(), &target.topic, 1);
            with(version, request, |reply| match reply.responses.first() {
                Some(topic) => Some(topic.partitions.first()?.error_code),
                None => Some(reply.error_code),
            })
        }
        ApiKey::DeleteShareGroupOffsets => {
            let request = delete_share_offsets(&target.idle_share_group(), &target.topic);
            with(version, request, |reply| {
                Some(reply.responses.first().map_or(reply.error_code, |it| it.error_code))
            })
        }
        ApiKey::ListGroups => {
            with(version, ListGroupsRequest::default(), |reply| Some(reply.error_code))
        }
        _ => return None,
    })
}

fn transaction_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let Target { topic, group, writer, .. } = target;
    Some(match api {
        ApiKey::AddPartitionsToTxn => with(version, writer.add_request(version, topic), |reply| {
            let batched = reply.results_by_transaction.first().map(|it| &it.topic_results);
            let topics = batched.unwrap_or(&reply.results_by_topic_v3_and_below);
            Some(topics.first()?.results_by_partition.first()?.partition_error_code)
        }),
        ApiKey::AddOffsetsToTxn => {
            with(version, writer.add_offsets_request(group), |reply| Some(reply.error_code))
        }
        ApiKey::EndTxn => with(version, writer.end_request(true), |reply| Some(reply.error_code)),
        ApiKey::TxnOffsetCommit => {
            let mut request = writer.commit_request(group, topic, 1);
            request.topics[0].topic_id = target.topic_id;
            with(version, request, |reply| {
                Some(reply.topics.first()?.partitions.first()?.error_code)
            })
        }
        ApiKey::WriteTxnMarkers => {
            use write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
            let topic = WritableTxnMarkerTopic::default()
                .with_name(name(topic))
                .with_partition_indexes(vec![0]);
            let marker =
                WritableTxnMarker::default().with_producer_id(writer.id).with_topics(vec![topic]);
            with(version, WriteTxnMarkersRequest::default().with_markers(vec![marker]), |reply| {
                Some(reply.markers.first()?.topics.first()?.partitions.first()?.error_code)
            })
        }
        ApiKey::DescribeProducers => {
            let topic = describe_producers_request::TopicRequest::default().with_name(name(topic));
            let topics = vec![topic.with_partition_indexes(vec![0])];
            with(version, DescribeProducersRequest::default().with_topics(topics), |reply| {
                Some(reply.topics.first()?.partitions.first()?.error_code)
            })
        }
        ApiKey::DescribeTransactions => {
            let ids = vec![writer.transactional_id()];
            with(
                version,
                DescribeTransactionsRequest::default().with_transactional_ids(ids),
                |reply| Some(reply.transaction_states.first()?.error_code),
            )
        }
        ApiKey::ListTransactions => {
            let pattern = (version >= 2).then(|| text(if target.valid { "L.*" } else { "[" }));
            let request = ListTransactionsRequest::default().with_transactional_id_pattern(pattern);
            with(version, request, |reply| Some(reply.error_code))
        }
        _ => return None,
    })
}

fn admin_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let topic = target.topic.as_str();
    Some(match api {
        ApiKey::ApiVersions => {
            let request = ApiVersionsRequest::default()
                .with_client_software_name(text(topic))
                .with_client_software_version(text("1.0"));
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::Metadata => {
            let request = metadata(&[topic]).with_include_topic_authorized_operations(version >= 8);
            with(version, request, |reply| Some(reply.topics.first()?.error_code))
        }
        ApiKey::DescribeCluster => {
            let endpoint = if target.valid || version == 0 { 1 } else { 2 };
            let request = DescribeClusterRequest::default().with_endpoint_type(endpoint);
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::DescribeTopicPartitions => with(version, describe_partitions(&[topic]), |reply| {
            Some(reply.topics.first()?.error_code)
        }),
        ApiKey::CreateTopics => with(version, create_topic(&format!("{topic}-2"), 2), |reply| {
            Some(reply.topics.first()?.error_code)
        }),
        ApiKey::DeleteTopics => {
            let by_id =
                delete_topics_request::DeleteTopicState::default().with_topic_id(target.topic_id);
            let request = match version {
                ..6 => delete_topic(topic),
                _ => DeleteTopicsRequest::default().with_topics(vec![by_id]),
            };
            with(version, request, |reply| Some(reply.responses.first()?.error_code))
        }
        ApiKey::DescribeConfigs => {
            let resource = describe_configs_request::DescribeConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(topic))
                .with_configuration_keys(None);
            let request = DescribeConfigsRequest::default()
                .with_resources(vec![resource])
                .with_include_synonyms(true);
            with(version, request, |reply| Some(reply.results.first()?.error_code))
        }
        ApiKey::CreatePartitions => {
            with(version, grow_topic(topic, 3), |reply| Some(reply.results.first()?.error_code))
        }
        ApiKey::AlterConfigs => {
            use alter_configs_request::{AlterConfigsResource, AlterableConfig};
            let config = AlterableConfig::default()
                .with_name(text("retention.ms"))
                .with_value(Some(text("99999999")));
            let resource = AlterConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(topic))
                .with_configs(vec![config]);
            let request = AlterConfigsRequest::default().with_resources(vec![resource]);
            with(version, request, |reply| Some(reply.responses.first()?.error_code))
        }
        ApiKey::IncrementalAlterConfigs => {
            let request = set_config(TOPIC, topic, "retention.ms", "99999999");
            with(version, request, |reply| Some(reply.responses.first()?.error_code))
        }
        ApiKey::ListConfigResources => {
            let types = vec![if target.valid { TOPIC } else { 99 }; version as usize];
            let request = ListConfigResourcesRequest::default().with_resource_types(types);
            with(version, request, |reply| Some(reply.error_code))
        }
        _ => return None,
    })
}

fn placement_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let topic = target.topic.as_str();
    Some(match api {
        ApiKey::AlterPartitionReassignments => {
            with(version, reassign(topic, 0, Some(&[1])), |reply| {
                Some(reply.responses.first()?.partitions.first()?.error_code)
            })
        }
        ApiKey::ListPartitionReassignments => {
            let request = ListPartitionReassignmentsRequest::default();
            with(version, request, |reply| Some(reply.error_code))
        }
        // A single broker always answers ELECTION_NOT_NEEDED.
        ApiKey::ElectLeaders => with(version, elect_leader(topic, 0), |reply| {
            let code = reply.replica_election_results.first()?.partition_result.first()?.error_code;
            Some(if code == 84 { 0 } else { code })
        }),
        ApiKey::AlterReplicaLogDirs => {
            let path = std::path::absolute(if target.valid { "data" } else { "other" }).unwrap();
            with(version, move_to_directory(topic, 0, &path.to_string_lossy()), |reply| {
                Some(reply.results.first()?.partitions.first()?.error_code)
            })
        }
        _ => return None,
    })
}

fn quota_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    let entity_type = text(if target.valid { "user" } else { "" });
    Some(match api {
        ApiKey::DescribeClientQuotas => {
            let component = describe_client_quotas_request::ComponentData::default()
                .with_entity_type(entity_type)
                .with_match(Some(text(&target.topic)));
            let request = DescribeClientQuotasRequest::default().with_components(vec![component]);
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::AlterClientQuotas => {
            use alter_client_quotas_request::{EntityData, EntryData, OpData};
            let entity = EntityData::default()
                .with_entity_type(entity_type)
                .with_entity_name(Some(text(&target.topic)));
            let op = OpData::default().with_key(text("producer_byte_rate")).with_value(1e9);
            let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![op]);
            let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
            with(version, request, |reply| Some(reply.entries.first()?.error_code))
        }
        _ => return None,
    })
}

/// These APIs change nothing. Most never succeed, so the refusal of a valid request counts as 0.
fn fixed_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    fn unless(usual: ErrorCode, code: i16) -> Option<i16> {
        assert_ne!(code, 0, "a request that can do nothing must not succeed");
        Some(if code == usual.code() { 0 } else { code })
    }
    use ErrorCode::{DelegationTokenRequestNotAllowed, InvalidRequest, UnsupportedVersion};
    let node = if target.valid { 1 } else { -1 };
    Some(match api {
        ApiKey::CreateDelegationToken => {
            let request =
                CreateDelegationTokenRequest::default().with_renewers(vec![Default::default()]);
            with(version, request, |reply| {
                unless(DelegationTokenRequestNotAllowed, reply.error_code)
            })
        }
        ApiKey::RenewDelegationToken => {
            let request = RenewDelegationTokenRequest::default().with_hmac("hmac".into());
            with(version, request, |reply| {
                unless(DelegationTokenRequestNotAllowed, reply.error_code)
            })
        }
        ApiKey::ExpireDelegationToken => {
            let request = ExpireDelegationTokenRequest::default().with_hmac("hmac".into());
            with(version, request, |reply| {
                unless(DelegationTokenRequestNotAllowed, reply.error_code)
            })
        }
        ApiKey::DescribeDelegationToken => {
            let request = DescribeDelegationTokenRequest::default()
                .with_owners(Some(vec![Default::default()]));
            with(version, request, |reply| {
                unless(DelegationTokenRequestNotAllowed, reply.error_code)
            })
        }
        ApiKey::UpdateFeatures => {
            let update = update_features_request::FeatureUpdateKey::default()
                .with_feature(text("group.version"))
                .with_max_version_level(target.valid.into());
            let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
            with(version, request, |reply| Some(reply.error_code))
        }
        ApiKey::UnregisterBroker => {
            let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(node));
            with(version, request, |reply| unless(InvalidRequest, reply.error_code))
        }
        ApiKey::UnregisterController => {
            let request = UnregisterControllerRequest::default().with_controller_id(node);
            with(version, request, |reply| unless(InvalidRequest, reply.error_code))
        }
        ApiKey::AddRaftVoter => {
            let request = AddRaftVoterRequest::default()
                .with_cluster_id(None)
                .with_voter_id(node)
                .with_voter_directory_id(target.topic_id)
                .with_listeners(vec![Default::default()]);
            with(version, request, |reply| unless(UnsupportedVersion, reply.error_code))
        }
        ApiKey::RemoveRaftVoter => {
            let request = RemoveRaftVoterRequest::default()
                .with_cluster_id(None)
                .with_voter_id(node)
                .with_voter_directory_id(target.topic_id);
            with(version, request, |reply| unless(UnsupportedVersion, reply.error_code))
        }
        _ => return None,
    })
}

fn login_sample(api: ApiKey, version: i16, target: &Target) -> Option<Sample> {
    /// On a listener without SASL, the handlers always answer ILLEGAL_SASL_STATE.
    fn unless_plaintext(code: i16) -> Option<i16> {
        Some(if code == 34 { 0 } else { code })
    }
    /// Without an authorizer, the handlers always answer SECURITY_DISABLED.
    fn unless_disabled(code: i16) -> Option<i16> {
        Some(if code == 54 { 0 } else { code })
    }
    let user = text(if target.valid { &target.topic } else { "" });
    Some(match api {
        ApiKey::SaslHandshake => {
            let request = SaslHandshakeRequest::default().with_mechanism(text("PLAIN"));
            with(version, request, |reply| unless_plaintext(reply.error_code))
        }
        ApiKey::SaslAuthenticate => {
            let request = SaslAuthenticateRequest::default().with_auth_bytes("\0a\0b".into());
            with(version, request, |reply| unless_plaintext(reply.error_code))
        }
        ApiKey::DescribeUserScramCredentials => {
            let named = describe_user_scram_credentials_request::UserName::default();
            let request = DescribeUserScramCredentialsRequest::default()
                .with_users((!target.valid).then(|| vec![named]));
            with(version, request, |reply| {
                Some(reply.results.first().map_or(reply.error_code, |it| it.error_code))
            })
        }
        ApiKey::DescribeAcls => {
            with(version, describe_acls(), |reply| unless_disabled(reply.error_code))
        }
        ApiKey::CreateAcls => {
            let acl = acl(Operation::Read, Resource::Topic(&target.topic))
                .with_principal(text("User:other"));
            let request = CreateAclsRequest::default().with_creations(vec![acl]);
            with(version, request, |reply| unless_disabled(reply.results.first()?.error_code))
        }
        ApiKey::DeleteAcls => with(version, delete_acls("User:other"), |reply| {
            unless_disabled(reply.filter_results.first()?.error_code)
        }),
        ApiKey::AlterUserScramCredentials => {
            let new = alter_user_scram_credentials_request::ScramCredentialUpsertion::default()
                .with_name(user)
                .with_mechanism(1)
                .with_iterations(4096);
            let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![new]);
            with(version, request, |reply| Some(reply.results.first()?.error_code))
        }
        _ => return None,
    })
}
