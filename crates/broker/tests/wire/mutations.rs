//! No bytes from a client reach a panic or an abort.

use clattering_test_support::requests::metadata;
use fastrand::Rng;

use crate::samples::{Target, sample};
use crate::support::TestBroker;
use crate::versions::every_version;

const MUTANTS_PER_VERSION: u64 = 60;
/// The size, the API key and the version are never mutated, so that the reply's layout is known.
const KEPT_BYTES: usize = 8;
/// These bytes make a count, a length or a varint extreme.
const EXTREMES: [&[u8]; 7] = [
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0xff, 0x07],
    &[0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0x80, 0, 0, 0, 0, 0, 0, 0],
    &[0xff, 0xff],
    &[0],
];

fn mutate(request: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = request.to_vec();
    for _ in 0..rng.usize(1..=2) {
        let at = rng.usize(KEPT_BYTES..bytes.len());
        match rng.u8(..8) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, rng.u8(..)),
            2..5 => bytes[at] ^= 1 << rng.u8(..8),
            _ => {
                let extreme = EXTREMES[rng.usize(..EXTREMES.len())];
                bytes[at..].iter_mut().zip(extreme).for_each(|(byte, new)| *byte = *new);
            }
        }
    }
    let size = bytes.len() as i32 - 4;
    bytes[..4].copy_from_slice(&size.to_be_bytes());
    bytes
}

#[test]
fn a_mutated_request_gets_a_well_formed_reply_or_a_closed_connection() {
    let broker = TestBroker::start();
    let mut healthy = broker.connect();
    let (mut answered, mut closed) = (0, 0);
    for (api, version) in every_version() {
        // Two labels differ in so many bytes that no mutation turns one into a later one.
        let label = format!("{version}-{api:?}-{version}-{version}");
        let target = Target::create(&mut healthy, &label);
        let sample = sample(api, version, &target);
        for seed in 0..MUTANTS_PER_VERSION {
            let mutant = mutate(&sample.request, &mut Rng::with_seed(seed << 8 | version as u64));
            let mut connection = broker.connect();
            connection.send_bytes(&mutant);
            // If the mutated request waits for long, closing the sending side ends the wait.
            connection.finish_sending();
            match connection.receive_frame() {
                Some(reply) => {
                    (sample.error_in)(reply);
                    answered += 1;
                }
                None => closed += 1,
            }
            assert_eq!(broker.panics(), 0, "{api:?} v{version}, seed {seed}: {mutant:02x?}");
        }
    }
    assert!(answered > 1000 && closed > 1000, "{answered} answered, {closed} closed");
    assert_eq!(healthy.call(12, &metadata(&["t"])).topics[0].error_code, 0);
}
