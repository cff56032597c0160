//! DescribeCluster: the brokers and the controller.

use std::ops::RangeInclusive;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use clattering_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::{Api, Authorized, Call, Gate, authorized_operations, top_level_error};
use crate::handlers::brokers::Brokers;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

top_level_error!(DescribeClusterRequest);

impl Api for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.amend(|reply, rights| {
            rights.narrow_for_cluster(&mut reply.cluster_authorized_operations)
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeClusterResponse {
        match request.endpoint_type {
            BROKER_ENDPOINT => describe(&call, request.include_cluster_authorized_operations),
            CONTROLLER_ENDPOINT => refuse(
                ErrorCode::MismatchedEndpointType,
                "The request was sent to an endpoint of type BROKER, but we wanted an endpoint of \
             type CONTROLLER"
                    .into(),
            ),
            other => refuse(
                ErrorCode::UnsupportedEndpointType,
                format!("Unsupported endpoint type {other}"),
            ),
        }
    }
}

fn describe(call: &Call<'_>, with_operations: bool) -> DescribeClusterResponse {
    let topics = call.topics();
    let brokers = Brokers::new(call, &topics);
    let controller = brokers.controller(call, &topics);
    let listed = brokers.0.into_iter().map(|it| {
        let broker = DescribeClusterBroker::default().with_broker_id(it.id).with_rack(it.rack);
        broker.with_host(it.host).with_port(it.port)
    });
    DescribeClusterResponse::default()
        .with_cluster_id(call.env.cluster_id.clone())
        .with_controller_id(controller)
        .with_brokers(listed.collect())
        .with_cluster_authorized_operations(authorized_operations::if_asked(
            with_operations,
            authorized_operations::CLUSTER,
        ))
}

fn refuse(error: ErrorCode, message: String) -> DescribeClusterResponse {
    DescribeClusterResponse::default()
        .with_error_code(error.code())
        .with_error_message(Some(message.into()))
}
