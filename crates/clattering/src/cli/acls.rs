//! `clattering acls`. Its flags have the names of those of `kafka-acls`.

use std::fmt::Debug;
use std::net::IpAddr;

use anyhow::ensure;
use clap::{ArgGroup, Args, Subcommand};
use clattering_metadata::{Acl, Operation, Pattern, Permission, Resource, ResourceType};
use clattering_protocol::{Count, Quoted};
use serde_json::{Value, json};

use super::args::{ADD_EXECUTE, ArgError};
use super::output::{Format, Report, table};
use super::server::Server;

#[derive(Args)]
pub struct AclsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the ACLs; for a resource, also those that cover it by a prefix or by *
    List(Selection),
    /// Create an ACL for each combination of the flags
    #[command(group(ArgGroup::new("who").required(true).multiple(true).args(["allow_principal", "deny_principal"])))]
    #[command(group(ArgGroup::new("what").required(true).multiple(true).args(["operation", "producer", "consumer"])))]
    #[command(group(ArgGroup::new("where").required(true).multiple(true).args(["topic", "group", "transactional_id", "cluster"])))]
    Create(Selection),
    /// Delete the ACLs that match all the flags; a dry run unless --execute
    #[command(mut_group("Selection", |it| it.required(true)))]
    Delete {
        #[command(flatten)]
        selection: Selection,
        /// Make the change, and not only show it
        #[arg(long)]
        execute: bool,
        /// Succeed if no ACL matches
        #[arg(long)]
        if_exists: bool,
    },
}

/// Each flag that takes a value can be repeated.
#[derive(Args)]
struct Selection {
    /// Who is allowed: alice, User:alice, or * for everybody
    #[arg(long, value_name = "PRINCIPAL", value_parser = parse_principal)]
    allow_principal: Vec<String>,
    /// Who is denied
    #[arg(long, value_name = "PRINCIPAL", value_parser = parse_principal)]
    deny_principal: Vec<String>,
    /// The client's IP address [default for a new ACL: *]
    #[arg(long, value_name = "ADDRESS")]
    host: Vec<String>,
    /// An operation, such as read, write, describe-configs or all
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_operation)]
    operation: Vec<Operation>,
    /// The operations that a producer needs on its topics and transactional ids
    #[arg(long, requires = "topic")]
    producer: bool,
    /// The operations that a consumer needs on its topics and groups
    #[arg(long, requires_all = ["topic", "group"])]
    consumer: bool,
    /// A topic, or * for all
    #[arg(long, value_name = "TOPIC")]
    topic: Vec<String>,
    /// A group, or * for all
    #[arg(long, value_name = "GROUP")]
    group: Vec<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// The cluster
    #[arg(long, conflicts_with = "prefixed")]
    cluster: bool,
    /// The names are prefixes
    #[arg(long)]
    prefixed: bool,
}

fn parse_principal(text: &str) -> Result<String, ArgError> {
    match text.trim() {
        "" => Err(ArgError::Principal),
        text if text.contains(':') => Ok(text.to_owned()),
        name => Ok(format!("User:{name}")),
    }
}

fn parse_operation(text: &str) -> Result<Operation, ArgError> {
    let wanted = text.trim().replace(['-', '_'], "");
    let mut all = (0..i8::MAX).filter_map(Operation::numbered);
    all.find(|it| format!("{it:?}").eq_ignore_ascii_case(&wanted)).ok_or(ArgError::Operation)
}

/// Spells a variant such as `DescribeConfigs` as `describe-configs`.
fn word(variant: impl Debug) -> String {
    let words = format!("{variant:?}");
    let words = words.chars().flat_map(|it| [it.is_uppercase().then_some('-'), Some(it)]).flatten();
    String::from_iter(words.skip(1)).to_lowercase()
}

/// Returns whether any request needs this operation on a resource of this type.
fn is_used(kind: ResourceType, operation: Operation) -> bool {
    use Operation::*;
    let used: &[_] = match kind {
        ResourceType::Topic => &[Read, Write, Create, Delete, Alter, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[Read, Delete, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => {
            &[Create, Alter, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        _ => &[Write, TwoPhaseCommit],
    };
    matches!(operation, All | Describe) || used.contains(&operation)
}

impl Selection {
    fn principals(&self) -> Vec<(Permission, &str)> {
        let allowed = self.allow_principal.iter().map(|it| (Permission::Allow, &**it));
        allowed.chain(self.deny_principal.iter().map(|it| (Permission::Deny, &**it))).collect()
    }

    fn resources(&self) -> Vec<(ResourceType, &str)> {
        let named = (self.topic.iter().map(|it| Resource::Topic(it)))
            .chain(self.group.iter().map(|it| Resource::Group(it)))
            .chain(self.transactional_id.iter().map(|it| Resource::TransactionalId(it)));
        named.chain(self.cluster.then_some(Resource::Cluster)).map(Resource::parts).collect()
    }

    fn pattern(&self) -> Pattern {
        if self.prefixed { Pattern::Prefixed } else { Pattern::Literal }
    }

    fn operations(&self, kind: ResourceType) -> Vec<Operation> {
        use Operation::*;
        let (of_producer, of_consumer): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let of_producer = of_producer.iter().filter(|_| self.producer);
        let of_consumer = of_consumer.iter().filter(|_| self.consumer);
        self.operation.iter().chain(of_producer).chain(of_consumer).copied().collect()
    }

    /// Refuses what the broker would store, although it can never match a request.
    fn check_can_match(&self) -> anyhow::Result<()> {
        let has_wildcard = self.resources().iter().any(|it| it.1 == "*");
        ensure!(!self.prefixed || !has_wildcard, "* stands for all names only without --prefixed");
        for (_, principal) in self.principals() {
            let kind = principal.split(':').next().unwrap_or_default();
            let is_misspelt = kind != "User" && kind.eq_ignore_ascii_case("user");
            ensure!(!is_misspelt, "the principal {} must start with User:", Quoted(principal));
        }
        for host in self.host.iter().filter(|it| *it != "*") {
            let address = host.split('/').next().unwrap_or_default();
            ensure!(
                address.parse::<IpAddr>().is_ok(),
                "the host {} is no IP address",
                Quoted(host)
            );
        }
        Ok(())
    }

    /// Returns the ACLs to create.
    fn combinations(&self) -> anyhow::Result<Vec<Acl>> {
        self.check_can_match()?;
        let everywhere = ["*".to_owned()];
        let hosts = if self.host.is_empty() { &everywhere[..] } else { &self.host };
        let mut acls = Vec::new();
        for (resource_type, name) in self.resources() {
            let (operations, kind) = (self.operations(resource_type), word(resource_type));
            ensure!(!operations.is_empty(), "name an --operation for --{kind}");
            for operation in operations {
                let is_used = is_used(resource_type, operation);
                ensure!(is_used, "the operation {} does not apply to --{kind}", word(operation));
                for (permission, principal) in self.principals() {
                    acls.extend(hosts.iter().map(|host| Acl {
                        resource_type,
                        pattern: self.pattern(),
                        name: name.into(),
                        principal: principal.into(),
                        host: host.as_str().into(),
                        operation,
                        permission,
                    }));
                }
            }
        }
        acls.sort();
        acls.dedup();
        Ok(acls)
    }

    /// A flag that is not given matches every ACL. `names` says whether the ACL is for a resource's name.
    fn matches(&self, acl: &Acl, names: impl Fn(&str) -> bool) -> bool {
        let (principals, resources) = (self.principals(), self.resources());
        let has_operations = self.producer || self.consumer || !self.operation.is_empty();
        let is_named = |&(kind, name): &(_, &str)| kind == acl.resource_type && names(name);
        (principals.is_empty() || principals.contains(&(acl.permission, &acl.principal)))
            && (self.host.is_empty() || self.host.iter().any(|it| **it == *acl.host))
            && (!has_operations || self.operations(acl.resource_type).contains(&acl.operation))
            && (resources.is_empty() || resources.iter().any(is_named))
            && (!self.prefixed || acl.pattern == Pattern::Prefixed)
    }
}

pub fn run(AclsArgs { action, server, format }: AclsArgs) -> anyhow::Result<()> {
    let mut client = server.connect()?;
    format.show(&match action {
        Action::List(selection) => {
            let mut acls = client.acls()?;
            acls.retain(|acl| selection.matches(acl, |name| acl.applies_to(name)));
            report(&acls, "")
        }
        Action::Create(selection) => {
            let acls = selection.combinations()?;
            client.create_acls(&acls)?;
            report(&acls, &format!("\nCreated {}.\n", Count(acls.len(), "ACL")))
        }
        Action::Delete { selection, execute, if_exists } => {
            let (mut acls, pattern) = (client.acls()?, selection.pattern());
            acls.retain(|it| {
                selection.matches(it, |name| it.pattern == pattern && *it.name == *name)
            });
            ensure!(if_exists || !acls.is_empty(), "no ACL matches");
            if execute && !acls.is_empty() {
                client.delete_acls(&acls)?;
            }
            let done = format!("Deleted {}.", Count(acls.len(), "ACL"));
            let mut report =
                report(&acls, &format!("\n{}\n", if execute { &done } else { ADD_EXECUTE }));
            report.json["executed"] = execute.into();
            report
        }
    })
}

fn report(acls: &[Acl], verdict: &str) -> Report {
    let acls = Value::from_iter(acls.iter().map(|it| {
        json!({
            "principal": *it.principal,
            "host": *it.host,
            "permission": word(it.permission),
            "operation": word(it.operation),
            "resource": word(it.resource_type),
            "pattern": word(it.pattern),
            "name": *it.name,
        })
    }));
    let fields = ["principal", "host", "permission", "operation", "resource", "pattern", "name"];
    Report { text: table(&acls, &fields) + verdict, json: json!({ "acls": acls }) }
}
