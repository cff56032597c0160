//! What a set of ACLs allows, and how the broker stores them.

use clattering_broker::Operation::*;
use clattering_broker::Resource::{Group, Topic};
use clattering_broker::{HttpClient, HttpLogin, HttpLoginError, HttpSecurity};

use super::*;

fn may(broker: &TestBroker, operation: Operation, resource: Resource<'_>) -> bool {
    let security = HttpSecurity::new(&TestBroker::settings(&[]), None).unwrap();
    let client = HttpClient::without_tls([10, 1, 2, 3].into());
    let visited = broker.block_on(broker.control().visit(&security, &client, None));
    visited.unwrap().require(operation, resource).is_ok()
}

#[test]
fn http_takes_a_password_in_the_clear_from_another_machine_only_if_the_listener_does() {
    let visit = |mechanisms, address: [u8; 4]| {
        let mut settings = TestBroker::settings(&[("sasl.enabled.mechanisms", mechanisms)]);
        settings.add_user("a", "secret");
        let security = HttpSecurity::new(&settings, None).unwrap();
        let broker = TestBroker::start_on(Default::default(), settings, 0);
        let client = HttpClient::without_tls(address.into());
        let login = HttpLogin::Basic { user: "a", password: "secret" };
        broker.block_on(broker.control().visit(&security, &client, Some(login))).err()
    };
    assert_eq!(visit("PLAIN", [10, 1, 2, 3]), None);
    assert_eq!(visit("SCRAM-SHA-512", [127, 0, 0, 1]), None);
    assert_eq!(visit("SCRAM-SHA-512", [10, 1, 2, 3]), Some(HttpLoginError::PasswordInClear));
}

#[test]
fn a_permission_implies_describing_and_a_denial_implies_nothing() {
    let broker = guarded_broker("User:root");
    let anyone = acl(All, Topic("b")).with_principal(text("User:*"));
    create(&mut broker.connect(), [acl(Read, Topic("a")), anyone, denial(Read, Topic("b"))]);
    let rights = |name| [Read, Write, Describe].map(|it| may(&broker, it, Topic(name)));
    assert_eq!(["a", "b"].map(rights), [[true, false, true], [false, true, true]]);
    assert!(may(&broker, Write, Group("a")), "no ACL names this group");
    let broker = guarded_broker(&format!("User:root;{ME}"));
    create(&mut broker.connect(), [denial(All, Topic("a"))]);
    assert!(may(&broker, Write, Topic("a")), "no ACL binds a super user");
}

#[test]
fn every_prefix_of_a_name_counts_and_no_other() {
    let words = |length| {
        (0..3_usize.pow(length)).map(move |number| {
            (0..length).map(|at| ['a', 'é', 'è'][number / 3_usize.pow(at) % 3]).collect::<String>()
        })
    };
    let names: Vec<_> = (1..5).flat_map(words).collect();
    let (allowed, denied): (Vec<_>, Vec<_>) =
        (names.iter().step_by(4).collect(), names.iter().skip(6).step_by(7).collect());
    let broker = guarded_broker("");
    let acls = allowed
        .iter()
        .map(|it| acl(Read, Group(it)))
        .chain(denied.iter().map(|it| denial(Read, Group(it))));
    create(
        &mut broker.connect(),
        acls.map(|it| it.with_resource_pattern_type(PREFIXED)).chain([acl(Delete, Group("*"))]),
    );
    for name in &names {
        let is_under = |prefixes: &[&String]| prefixes.iter().any(|it| name.starts_with(*it));
        assert_eq!(
            may(&broker, Read, Group(name)),
            is_under(&allowed) && !is_under(&denied),
            "{name}"
        );
    }
}

#[test]
fn a_host_is_an_address_or_a_range() {
    let broker = guarded_broker("");
    let hosts = ["10.1.2.3", "10.0.0.0/8", "0.0.0.0/0", "10.1.2.4", "10.1.3.0/24", "::/0", "name"];
    create(&mut broker.connect(), hosts.map(|it| acl(Read, Group(it)).with_host(text(it))));
    assert_eq!(
        hosts.map(|it| may(&broker, Read, Group(it))),
        [true, true, true, false, false, false, false]
    );
}

#[test]
fn acls_and_their_deletion_outlast_a_power_loss() {
    let mut broker = guarded_broker("");
    let mut connection = broker.connect();
    let doomed = acl(Read, Topic("b")).with_principal(text("User:b"));
    create(&mut connection, [denial(Read, Group("a/\"é")), doomed]);
    assert_eq!(connection.call(3, &delete_acls("User:b")).filter_results[0].matching_acls.len(), 1);
    let before = connection.call(3, &describe_acls());
    broker.lose_power_and_restart();
    assert_eq!(broker.connect().call(3, &describe_acls()), before);
    assert!(!may(&broker, Read, Group("a/\"é")) && may(&broker, Read, Topic("b")));
}

#[test]
fn an_acl_and_a_request_have_bounds() {
    let broker = guarded_broker("");
    let mut connection = broker.connect();
    assert_eq!(try_create(&mut connection, [acl(Read, Group(&"g".repeat(1024)))]), [42]);
    let many = (0..10_001).map(|number| acl(Read, Group(&number.to_string())));
    assert_eq!(try_create(&mut connection, many), [44; 10_001]);
    assert_eq!(connection.call(3, &describe_acls()).resources, []);
}
