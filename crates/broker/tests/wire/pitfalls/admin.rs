use clattering_protocol::messages::*;
use clattering_test_support::requests::*;

use crate::support::TestBroker;

#[test]
fn each_group_of_a_request_gets_its_own_result_whatever_becomes_of_the_others() {
    let broker = TestBroker::start();
    let mut connection = broker.connect();
    connection.form_group("classic");
    connection.commit("idle", "t", 1);
    connection.call(1, &consumer_join("modern", "a"));
    let groups = ["classic", "idle", "missing", "modern"].map(|it| GroupId(text(it))).to_vec();
    let errors = |mut results: Vec<(GroupId, i16)>| {
        results.sort();
        let (named, errors): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        assert_eq!(named, groups);
        errors
    };

    let request = DescribeGroupsRequest::default().with_groups(groups.clone());
    let results = connection.call(6, &request).groups.into_iter();
    assert_eq!(errors(results.map(|it| (it.group_id, it.error_code)).collect()), [0, 0, 69, 69]);

    let request = ConsumerGroupDescribeRequest::default().with_group_ids(groups.clone());
    let results = connection.call(1, &request).groups.into_iter();
    assert_eq!(errors(results.map(|it| (it.group_id, it.error_code)).collect()), [69, 69, 69, 0]);

    let request = DeleteGroupsRequest::default().with_groups_names(groups.clone());
    let results = connection.call(2, &request).results.into_iter();
    assert_eq!(errors(results.map(|it| (it.group_id, it.error_code)).collect()), [68, 0, 69, 68]);
}
