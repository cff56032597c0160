use fastrand::Rng;
use uuid::Uuid;

use super::*;
use crate::common::partition::Partition;

fn topics(counts: &[i32]) -> BTreeMap<TopicId, i32> {
    (1..).zip(counts).map(|(number, &count)| (TopicId(Uuid::from_u128(number)), count)).collect()
}

fn assign(
    assignor: Assignor,
    member_sets: &[MemberSet],
    previous: &[Partitions],
) -> Vec<Partitions> {
    assignor.assign(member_sets, &previous.iter().collect::<Vec<_>>())
}

fn alike(assignor: Assignor, counts: &[i32], previous: &[Partitions]) -> Vec<Partitions> {
    let member_set = MemberSet { topics: topics(counts), members: (0..previous.len()).collect() };
    assign(assignor, &[member_set], previous)
}

fn lost(before: &[Partitions], after: &[Partitions]) -> usize {
    before.iter().zip(after).map(|(before, after)| before.difference(after).count()).sum()
}

/// Returns claims that may overlap, and may name partitions and topics that do not exist.
fn random_claims(rng: &mut Rng, members: usize) -> Vec<Partitions> {
    let claim = |rng: &mut Rng| Partition {
        topic: TopicId(Uuid::from_u128(rng.u128(1..7))),
        index: rng.i32(-1..14),
    };
    (0..members).map(|_| (0..rng.usize(..20)).map(|_| claim(rng)).collect()).collect()
}

fn random_member_sets(rng: &mut Rng, members: usize) -> Vec<MemberSet> {
    let all = topics(&[(); 5].map(|()| rng.i32(1..12)));
    let member_sets = (0..members).map(|member| {
        let topics = all.clone().into_iter().filter(|_| rng.bool()).collect();
        MemberSet { topics, members: vec![member] }
    });
    member_sets.collect()
}

#[test]
fn an_eleventh_member_takes_nine_of_a_hundred_partitions_and_nothing_else_moves() {
    let mut ten = alike(Assignor::Uniform, &[100], &vec![Partitions::new(); 10]);
    ten.push(Partitions::new());
    let eleven = alike(Assignor::Uniform, &[100], &ten);
    assert_eq!((eleven[10].len(), lost(&ten, &eleven)), (9, 9));
}

#[test]
fn a_new_member_takes_from_every_topic() {
    let mut one = alike(Assignor::Uniform, &[4, 4], &[Partitions::new()]);
    one.push(Partitions::new());
    let indexes: Vec<_> =
        alike(Assignor::Uniform, &[4, 4], &one)[1].iter().map(|it| it.index).collect();
    assert_eq!(indexes, [2, 3, 2, 3]);
}

#[test]
fn range_gives_a_member_the_same_range_of_each_topic() {
    let assignments = alike(Assignor::Range, &[5, 5, 1], &vec![Partitions::new(); 3]);
    let indexes: Vec<Vec<_>> = assignments
        .iter()
        .map(|assignment| assignment.iter().map(|it| it.index).collect())
        .collect();
    assert_eq!(indexes, [vec![0, 1, 0, 1, 0], vec![2, 3, 2, 3], vec![4, 4]]);
}

#[test]
fn each_subscribed_partition_goes_to_one_subscriber() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let members = rng.usize(1..8);
        let (member_sets, previous) =
            (random_member_sets(rng, members), random_claims(rng, members));
        let subscribed = member_sets.iter().flat_map(|member_set| &member_set.topics);
        let expected: Partitions = subscribed
            .flat_map(|(&topic, &count)| (0..count).map(move |index| Partition { topic, index }))
            .collect();
        for assignor in [Assignor::Uniform, Assignor::Range] {
            let assignments = assign(assignor, &member_sets, &previous);
            let mut all: Vec<_> = assignments.iter().flatten().collect();
            all.sort();
            assert!(all.into_iter().eq(&expected), "seed {seed}");
            for (member_set, assignment) in member_sets.iter().zip(&assignments) {
                assert!(
                    assignment.iter().all(|it| member_set.topics.contains_key(&it.topic)),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn uniform_leaves_no_move_that_would_be_fairer_and_then_moves_nothing() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let members = rng.usize(1..8);
        let (member_sets, previous) =
            (random_member_sets(rng, members), random_claims(rng, members));
        let assignments = assign(Assignor::Uniform, &member_sets, &previous);
        for assignment in &assignments {
            for (member_set, other) in member_sets.iter().zip(&assignments) {
                let could_take =
                    assignment.iter().any(|it| member_set.topics.contains_key(&it.topic));
                assert!(!could_take || assignment.len() <= other.len() + 1, "seed {seed}");
            }
        }
        assert_eq!(
            assign(Assignor::Uniform, &member_sets, &assignments),
            assignments,
            "seed {seed}"
        );
    }
}

#[test]
fn uniform_moves_only_what_lies_above_an_even_share() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (members, count) = (rng.usize(1..9), rng.usize(1..60));
        let mut previous = vec![Partitions::new(); members];
        for index in 0..count as i32 {
            let partition = Partition { topic: TopicId(Uuid::from_u128(1)), index };
            let owner = rng.usize(..=members).min(rng.usize(..=members));
            previous.get_mut(owner).map(|assignment| assignment.insert(partition));
        }
        let (quota, spare) = (count / members, count % members);
        let excess: Vec<_> = previous.iter().map(|it| it.len().saturating_sub(quota)).collect();
        let spared = excess.iter().filter(|excess| **excess > 0).count().min(spare);
        let assignments = alike(Assignor::Uniform, &[count as i32], &previous);
        assert_eq!(
            lost(&previous, &assignments),
            excess.iter().sum::<usize>() - spared,
            "seed {seed}"
        );
    }
}
