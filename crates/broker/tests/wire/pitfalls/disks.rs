use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, mpsc};

use clattering_broker::{Broker, Clock, InitialTopic, Listeners, Options};
use clattering_log::{MemoryFs, Operation};
use clattering_metadata::Settings;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::*;
use clattering_test_support::requests::*;
use clattering_test_support::{decode_response, encode_request};
use rustix::io::Errno;
use tokio::runtime::Runtime;

use crate::support::TestBroker;

#[test]
fn at_the_limit_of_open_files_a_write_gets_a_retriable_error_and_reads_go_on() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a"]);
    broker.disk.set_hook(|operation, _| match operation {
        Operation::Open | Operation::Create | Operation::List | Operation::SyncDir => {
            Err(Errno::MFILE.into())
        }
        _ => Ok(()),
    });
    let refused = connection.append("t", 1, &["lost"]);
    assert_eq!(refused.error_code, ErrorCode::KafkaStorageError.code());
    assert_eq!(connection.read("t", 0), ["a"]);

    broker.disk.clear_hook();
    assert_eq!(connection.append("t", 1, &["b"]).base_offset, 0);
}

#[test]
fn a_write_whose_topic_is_deleted_during_its_sync_is_told_so_and_not_of_a_disk_fault() {
    let broker = TestBroker::start();
    let (mut writer, mut admin) = (broker.connect(), broker.connect());
    writer.append("t", 0, &["a"]);
    let ((release, released), (report, syncs)) = (mpsc::channel::<()>(), mpsc::channel());
    let released = Mutex::new(released);
    broker.disk.set_hook(move |operation, path| {
        if operation == Operation::Sync && path.extension().is_some_and(|it| it == "journal") {
            let _ = report.send(());
            let _ = released.lock().unwrap().recv();
        }
        Ok(())
    });
    writer.send(9, &produce("t", 0, batch(&["b"])));
    syncs.recv().unwrap();
    admin.send(5, &delete_topic("t"));
    let error = writer.receive::<ProduceRequest>(9).responses[0].partition_responses[0].error_code;
    assert_eq!(error, ErrorCode::UnknownTopicOrPartition.code());

    drop(release);
    assert_eq!(admin.receive::<DeleteTopicsRequest>(5).responses[0].error_code, 0);
    assert_eq!(admin.call(7, &create_topic("t", 1)).topics[0].error_code, 0);
    assert_eq!(writer.append("t", 0, &["c"]).base_offset, 0);
}

/// Starts a broker on `disk`, and returns its reply to one fetch of `t`.
fn start_and_fetch(disk: MemoryFs) -> FetchResponse {
    let settings = Settings::new([("listeners", "PLAINTEXT://127.0.0.1:0")]).unwrap();
    let options = Options {
        cluster: None,
        relay: None,
        max_connections: usize::MAX,
        settings: settings.clone(),
        fs: Arc::new(disk),
        data_dir: "data".into(),
        cluster_id: None,
        http_address: None,
        faults: Arc::default(),
        clock: Clock::system(),
        seed: 0,
        topics: vec![InitialTopic::new("t", Some(2))],
        store: clattering_log::StoreOptions { max_open_files: 16, ..Default::default() },
    };
    let runtime = Runtime::new().unwrap();
    let (address, _broker) = runtime.block_on(async {
        let listeners = Listeners::bind(&settings).unwrap();
        (listeners.addresses()[0], Broker::start(listeners, options).await.unwrap())
    });
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(&encode_request(12, &fetch("t", &[(0, 0)]))).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).unwrap();
    decode_response::<FetchRequest>(12, reply.split_off(4).into())
}

#[test]
fn a_broker_starts_on_a_full_disk_after_a_crash_or_a_stop_and_serves_reads() {
    let mut broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.append("t", 0, &["a"]);
    connection.form_group("g");
    crate::transactions::Writer::start(&mut connection, "x", true);
    let crashed = broker.disk.after_kill();
    broker.stop();
    for disk in [crashed, broker.disk.after_kill()] {
        disk.set_hook(|operation, _| match operation {
            Operation::Write | Operation::Create | Operation::CreateDir => {
                Err(ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        });
        assert_eq!(values(&start_and_fetch(disk).responses[0].partitions[0]), ["a"]);
    }
}
