//! An invalid schema is refused with its cause. Tests run on threads with a stack of 2 MiB.

use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};

use crate::{PROTO2, base64, descriptor, parse, proto3, try_parse};

#[track_caller]
fn assert_refused(text: &str, references: &[(&str, &str)], cause: &str) {
    let error = try_parse(text, references).unwrap_err().to_string();
    assert!(error.contains(cause), "{error:?} does not say {cause:?}");
}

#[test]
fn invalid_text_is_refused() {
    for (text, cause) in [
        (" \n", "the schema is empty"),
        ("not a schema!", "neither .proto text nor"),
        ("// New.\nedition = \"2023\"; message M {}", "editions are not supported"),
        ("syntax = 'proto3';\nmessage M { int32 a = ; }", "line 2, column 23: expected"),
        ("syntax = 'proto3';\nmessage M { X a = 1; }", "line 2, column 13: name \"X\" is not"),
        ("import '../a.proto';", "must be a relative path"),
        ("import 'tests/protobuf/proto3.proto';", "neither built in nor the name of a reference"),
        ("message M { reserved 1 to 5, 3; }", "two ranges include 3"),
        ("message M { reserved 'a'; optional int32 a = 1; }", "M.a has a name that is reserved"),
        ("message M { option map_entry = true; }", "the map entry M must have"),
        (
            "message M { extensions 1; } extend M { optional M a = 1; optional bool b = 1; }",
            "two extensions of M have the number 1",
        ),
        (
            "package google.protobuf; option java_package = 1;
            message FileOptions { optional int32 java_package = 1; }",
            "differs from Google's",
        ),
    ] {
        assert_refused(text, &[], cause);
    }
}

#[test]
fn a_fault_in_a_reference_names_the_reference() {
    assert_refused("import 'a';", &[("a", "message {}")], "in the reference \"a\": line 1");
    assert_refused("import 'a';", &[("a", "import 'b';"), ("b", "import 'a';")], "imports itself");
}

#[test]
fn an_invalid_descriptor_is_refused() {
    type Edit = fn(&mut FileDescriptorProto);
    let edits: [(Edit, &str); 6] = [
        (|file| file.syntax = Some("editions".into()), "editions are not supported"),
        (|file| file.syntax = Some("proto4".into()), "neither proto2 nor proto3"),
        (|file| file.message_type[0].name = Some("A {} message B".into()), "not a valid name"),
        (|file| file.message_type[0].field[1].default_value = Some("\\777".into()), "escaped"),
        (|file| file.message_type[0].field[4].set_type(Type::Group), "has no message"),
        (|file| file.message_type[0].extension_range[0].end = Some(i32::MIN), "below 1"),
    ];
    let valid = descriptor(&parse(PROTO2));
    for (edit, cause) in edits {
        let mut file = valid.clone();
        edit(&mut file);
        assert_refused(&base64(&file), &[], cause);
    }
}

#[test]
fn nesting_is_bounded() {
    let messages = |depth| {
        proto3(&("message M {".repeat(depth) + "map<int32, M> m = 1;" + &"}".repeat(depth)))
    };
    let deepest = parse(&messages(31));
    assert_eq!(parse(&deepest.formatted("serialized")).text(), deepest.text());
    assert_refused(&messages(32), &[], "nest");
    assert_refused(&messages(50_000), &[], "nested more than");

    for (depth, cause) in
        [(32, "nested more than"), (98, "nested more than"), (200, "recursion limit")]
    {
        let message = (0..depth).fold(Vec::new(), |nested_type, _| {
            vec![DescriptorProto { name: Some("M".into()), nested_type, ..Default::default() }]
        });
        let file = FileDescriptorProto { message_type: message, ..Default::default() };
        assert_refused(&base64(&file), &[], cause);
    }

    let option = |parts: usize, depth: usize| {
        let (name, open, close) = (".m".repeat(parts), "m {".repeat(depth), "}".repeat(depth));
        proto3(&format!(
            "import 'google/protobuf/descriptor.proto'; message M {{ M m = 1; }}
            extend google.protobuf.FileOptions {{ M o = 5000; }} option (o){name} = {{ {open} {close} }};"
        ))
    };
    assert!(parse(&option(0, 47)).text().contains("m: {}"));
    for (parts, depth) in [(39, 47), (0, 50_000)] {
        assert_refused(&option(parts, depth), &[], "nested more than");
    }
    assert_refused(&option(50_000, 0), &[], "parts");
}

#[test]
fn chains_of_imports_are_bounded() {
    let files: Vec<_> = (0..500)
        .map(|index| {
            let imports = (index + 1..=index + 2).filter(|&next| next < 500);
            let imports: String = imports.map(|next| format!("import public '{next}';")).collect();
            (index.to_string(), proto3(&imports))
        })
        .collect();
    let references: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    assert!(try_parse("import '400';", &references).is_ok());
    assert_refused("import '0';", &references, "nested more than");
}

#[test]
fn text_that_the_parser_would_multiply_is_refused() {
    assert_refused(&format!("extend {} {{}}", "A".repeat(10_000)), &[], "over 500 characters");
    let ranges: String = (1..100).map(|number| format!("{number},")).collect();
    assert_refused(&format!("message M {{ extensions {ranges} 100 [a = 1]; }}"), &[], "16 ranges");
}
