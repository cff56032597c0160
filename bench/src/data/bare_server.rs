//! The least work that any broker must do for a small request: one thread reads the frame, and
//! answers with a fixed reply of the right size. It stores nothing.

use anyhow::Result;
use bytes::{Buf, BufMut, BytesMut};
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ApiKey, OffsetCommitResponse, ProduceResponse};
use kafka_protocol::protocol::Encodable;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::load::PRODUCE_VERSION;
use super::requests::COMMIT_VERSION;
use crate::admin::Topics;

/// Serves until the process is killed. It announces its address as a broker does.
pub async fn serve_frames() -> Result<()> {
    let name = Topics::imagined(1).names.remove(0);
    let produced = TopicProduceResponse::default()
        .with_name(name.clone())
        .with_partition_responses(vec![PartitionProduceResponse::default()]);
    let produced = ProduceResponse::default().with_responses(vec![produced]);
    let committed = OffsetCommitResponseTopic::default()
        .with_name(name)
        .with_partitions(vec![OffsetCommitResponsePartition::default()]);
    let committed = OffsetCommitResponse::default().with_topics(vec![committed]);
    let (produced, committed) =
        (encode(&produced, PRODUCE_VERSION)?, encode(&committed, COMMIT_VERSION)?);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("ready bootstrap={}", listener.local_addr()?);
    loop {
        tokio::spawn(answer(listener.accept().await?.0, produced.clone(), committed.clone()));
    }
}

/// Returns the part of a reply that follows the correlation id.
fn encode(response: &impl Encodable, version: i16) -> Result<Vec<u8>> {
    // The header has no tagged fields.
    let mut bytes = vec![0];
    response.encode(&mut bytes, version)?;
    Ok(bytes)
}

async fn answer(mut socket: TcpStream, produced: Vec<u8>, committed: Vec<u8>) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut received, mut replies) = (BytesMut::new(), Vec::new());
    loop {
        received.reserve(4096);
        if socket.read_buf(&mut received).await? == 0 {
            return Ok(());
        }
        while let Some((size, rest)) = received.split_first_chunk()
            && let Some(mut frame) = rest.get(..u32::from_be_bytes(*size) as usize)
        {
            let size = size.len() + frame.len();
            let (key, _version, correlation_id) =
                (frame.get_i16(), frame.get_i16(), frame.get_i32());
            let body = if key == ApiKey::Produce as i16 { &produced } else { &committed };
            replies.put_u32((size_of_val(&correlation_id) + body.len()) as u32);
            replies.put_i32(correlation_id);
            replies.put_slice(body);
            received.advance(size);
        }
        socket.write_all(&replies).await?;
        replies.clear();
    }
}
