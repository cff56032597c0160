//! Each compatibility rule refuses what it should and no more, and versions can be compared.

use clattering_schemas::compare;

use crate::{PROTO2, PROTO3, parse, proto3, try_parse};

/// Returns the path and the rule of each incompatibility.
fn broken(writer: &str, reader: &str) -> String {
    let found = parse(reader).check_reads(&parse(writer));
    found
        .iter()
        .map(|found| format!("{} {}", found.path, found.rule))
        .collect::<Vec<_>>()
        .join(", ")
}

fn with_fields(fields: &str) -> String {
    proto3(&format!("message M {{ {fields} }} message A {{}} message B {{}} enum E {{ Z = 0; }}"))
}

#[test]
fn scalars_are_compatible_within_their_group() {
    let groups = [
        "int32 uint32 int64 uint64 bool E",
        "sint32 sint64",
        "fixed32 sfixed32",
        "fixed64 sfixed64",
        "string bytes",
        "float",
        "double",
    ];
    let schemas: Vec<_> = groups
        .iter()
        .flat_map(|group| group.split(' ').map(move |name| (group, name)))
        .map(|(group, name)| (group, name, parse(&with_fields(&format!("{name} a = 1;")))))
        .collect();
    for (group, name, reader) in &schemas {
        for (other_group, other_name, writer) in &schemas {
            let is_compatible = reader.check_reads(writer).is_empty();
            assert_eq!(is_compatible, group == other_group, "{name} reads {other_name}");
        }
    }
}

#[test]
fn fields_follow_the_rules() {
    let (a, b) = ("int32 a = 1;", "int32 b = 2;");
    let (only_a, both) = (&*format!("oneof o {{ {a} }}"), &*format!("oneof o {{ {a} {b} }}"));
    for (writer, reader, expected) in [
        (a, b, ""),
        (a, "optional int32 renamed = 1;", ""),
        ("string a = 1; repeated A b = 2;", "repeated bytes a = 1; A b = 2;", ""),
        ("repeated int32 a = 1;", a, "M.a FIELD_NUMERIC_LABEL_CHANGED"),
        ("A a = 1;", "B a = 1;", "M.a FIELD_NAMED_TYPE_CHANGED"),
        ("A a = 1;", a, "M.a FIELD_KIND_CHANGED"),
        ("map<string, int32> a = 1;", "map<string, int64> renamed = 1;", ""),
        ("map<string, A> a = 1;", "map<int32, A> a = 1;", "M.a FIELD_SCALAR_KIND_CHANGED"),
        ("map<string, A> a = 1;", "map<string, B> a = 1;", "M.a FIELD_NAMED_TYPE_CHANGED"),
        ("map<string, A> a = 1;", "", ""),
        (a, both, ""),
        (only_a, both, ""),
        (both, &format!("oneof renamed {{ {a} {b} }}"), ""),
        (both, &format!("{a} {b}"), ""),
        (both, only_a, "M.b ONEOF_FIELD_REMOVED"),
        (&format!("{a} {b}"), both, "M.b MULTIPLE_FIELDS_MOVED_TO_ONEOF"),
        (&format!("optional {a} optional {b}"), both, "M.b MULTIPLE_FIELDS_MOVED_TO_ONEOF"),
        (&format!("{only_a} {b}"), both, "M.b FIELD_MOVED_TO_EXISTING_ONEOF"),
        ("message N {}", "message Renamed {}", "M.N MESSAGE_REMOVED"),
        ("enum F { Y = 0; }", "message N {}", ""),
    ] {
        assert_eq!(
            broken(&with_fields(writer), &with_fields(reader)),
            expected,
            "{writer} to {reader}"
        );
    }
}

#[test]
fn files_follow_the_rules() {
    let (required, optional) =
        ("message M { required int32 a = 1; }", "message M { optional int32 a = 1; }");
    let recursive = "message M { optional M m = 1; }";
    for (writer, reader, expected) in [
        (PROTO2, PROTO2, ""),
        (PROTO3, PROTO3, ""),
        ("message A {} message B {}", "message B {} message A {}", ""),
        (
            &format!("package a; {recursive}"),
            &format!("package b; {recursive}"),
            "package PACKAGE_CHANGED",
        ),
        ("message M {}", required, "M.a REQUIRED_FIELD_ADDED"),
        (optional, required, "M.a REQUIRED_FIELD_ADDED"),
        (required, "message M {}", "M.a REQUIRED_FIELD_REMOVED"),
        (required, optional, ""),
    ] {
        assert_eq!(broken(writer, reader), expected, "{writer} to {reader}");
    }
}

#[test]
fn a_change_inside_a_reference_is_found_and_explained() {
    let [old, new] = ["int32", "string"].map(|kind| {
        let customer = proto3(&format!("package c; message Customer {{ {kind} id = 1; }}"));
        let order = proto3("import 'c'; message Order { map<int32, c.Customer> all = 1; }");
        try_parse(&order, &[("c", &customer)]).unwrap()
    });
    assert_eq!(
        new.check_reads(&old)[0].to_string(),
        "Customer.id: Field 1 is string in the reader, but int32 in the writer, and these types \
         are encoded differently. Keep the type, or give the field a new number and reserve 1. \
         (FIELD_SCALAR_KIND_CHANGED)"
    );
    assert_eq!(
        compare(&old, &new)[0].to_string(),
        "c.Customer.id: the type changed from int32 to string"
    );
}

#[test]
fn versions_are_compared_by_field() {
    let old = parse(&proto3(
        "package p; message M { int32 a = 1; string b = 2; bool c = 3; } enum E { Z = 0; }",
    ));
    let new = parse(&proto3(
        "package p; message M { int64 a = 1; repeated string all = 2; map<string, N> d = 4; }
        message N { int32 x = 1; } enum E { Z = 0; Y = 1; }",
    ));
    let changes: Vec<_> = compare(&old, &new).iter().map(ToString::to_string).collect();
    let expected = [
        "E.Y: the value was added",
        "M.a: the type changed from int32 to int64",
        "M.all: the name changed from b to all",
        "M.all: the label changed from none to repeated",
        "M.d: field 4 of type map<string, p.N> was added",
        "N: the message was added",
        "M.c: field 3 of type bool was removed",
    ];
    assert_eq!(changes, expected);
    assert_eq!(compare(&parse(PROTO3), &parse(PROTO3)), []);
}
