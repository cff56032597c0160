//! One schema has one stored text, however a client spells it.

use prost_reflect::DescriptorPool;

use crate::{PROTO2, PROTO3, base64, descriptor, parse, proto3, try_parse};

#[test]
fn the_stored_text_survives_both_forms() {
    for text in [PROTO2, PROTO3] {
        let text = text.replace("\r\n", "\n");
        let schema = parse(&text);
        assert_eq!(schema.text(), text);
        assert_eq!(parse(&schema.formatted("serialized")).text(), text);
        assert_eq!(
            parse(&format!("\u{feff}// A note.\r\n{}", text.replace('\n', "\r\n"))).text(),
            text
        );
        assert_eq!(parse(&schema.normalized()).normalized(), schema.normalized());
    }
}

#[test]
fn spellings_of_one_schema_give_one_text() {
    let usual = parse(&proto3(
        "package p; import 'confluent/meta.proto';
        message M {
          oneof o { int32 a = 1; }
          map<string, M> my_map = 2 [(confluent.field_meta).tags = 'x', deprecated = true];
          optional M next_one = 3;
        }",
    ));
    let from_java = parse(&proto3(
        "package p; import 'confluent/meta.proto';
        message M {
          repeated .p.M.MyMapEntry my_map = 2
            [deprecated = true, (.confluent.field_meta) = { tags: ['x'] }];
          optional p.M next_one = 0x3 [json_name = 'nextOne'];
          oneof o { int32 a = 1; }
          message MyMapEntry { option map_entry = true; string key = 1; .p.M value = 2; }
        }",
    ));
    assert_eq!(usual.text(), from_java.text());
}

#[test]
fn a_descriptor_needs_no_json_names_and_its_file_name_does_not_count() {
    let schema = parse(&proto3("message M { optional string first_name = 1; }"));
    let mut sent = descriptor(&schema);
    assert_eq!(sent.name(), "default");
    assert_eq!(sent.message_type[0].oneof_decl[0].name(), "_first_name");
    sent.name = Some("a/b.proto".to_owned());
    sent.message_type[0].field[0].json_name = None;
    assert_eq!(parse(&base64(&sent)).text(), schema.text());
}

#[test]
fn messages_keep_their_positions_among_map_entries() {
    let schema = parse(&proto3(
        "message M { message A {} map<int32, A> y = 2; message B {} map<int32, A> x = 1; message C {} }",
    ));
    for text in [schema.text(), &schema.normalized()] {
        let nested = descriptor(&parse(text)).message_type.remove(0).nested_type;
        assert_eq!([0, 2, 4].map(|index| nested[index].name()), ["A", "B", "C"]);
    }
}

#[test]
fn a_name_is_qualified_where_a_nearer_one_would_hide_it() {
    let schema = parse(&proto3(
        "package p; message A {} message string {}
        message M { message A {} .p.A outer = 1; A inner = 2; .p.string keyword = 3; }
        message N { message A {} message p {} .p.A outer = 1; }",
    ));
    for line in [" p.A outer = 1;", " A inner = 2;", " p.string keyword = 3;", " .p.A outer = 1;"] {
        assert!(schema.text().contains(line), "{line} is not in {}", schema.text());
    }
}

#[test]
fn normalizing_sorts_and_qualifies() {
    let schema = parse(&proto3(
        "package p; import 'google/type/date.proto'; import 'google/protobuf/empty.proto';
        option java_package = 'j'; option go_package = 'g';
        message M { reserved 9, 7 to 8; E e = 2; int32 a = 1; }
        enum E { Z = 0; B = 2; A = 1; }",
    ));
    let expected = r#"syntax = "proto3";
package p;

import "google/protobuf/empty.proto";
import "google/type/date.proto";

option go_package = "g";
option java_package = "j";

message M {
  reserved 7 to 9;

  int32 a = 1;
  .p.E e = 2;
}
enum E {
  Z = 0;
  A = 1;
  B = 2;
}
"#;
    assert_eq!(schema.normalized(), expected);
}

#[test]
fn imports_resolve_to_references_in_either_form() {
    let base = parse(&proto3("package a; message Base {}")).formatted("serialized");
    let (first, second) = (proto3("import public 'base';"), proto3("import public 'first';"));
    let references = [("base", &*base), ("first", &first), ("second", &second)];
    let schema =
        try_parse(&proto3("import public 'second'; message M { a.Base b = 1; }"), &references);
    let sent = descriptor(&schema.unwrap());
    assert_eq!((sent.dependency, sent.public_dependency), (vec!["second".to_owned()], vec![0]));
}

#[test]
fn the_usual_files_are_built_in() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval \
        latlng localized_text money month phone_number postal_address quaternion timeofday";
    let google = google.split(' ').map(|name| format!("google/type/{name}"));
    let confluent = ["meta", "type/decimal", "types/decimal", "type/variant"];
    let names = google.chain(confluent.map(|name| format!("confluent/{name}")));
    let imports: String = names.map(|name| format!("import '{name}.proto';")).collect();
    let fields = "google.type.Money m = 1; confluent.type.Decimal d = 2;";
    let schema = parse(&proto3(&format!("{imports} message M {{ {fields} }}")));
    assert_eq!(descriptor(&schema).dependency.len(), 21);
}

#[test]
fn a_well_known_file_may_be_registered_and_referred_to() {
    let pool = DescriptorPool::global();
    let stored: Vec<_> = ["descriptor", "timestamp", "struct", "any"]
        .map(|name| format!("google/protobuf/{name}.proto"))
        .map(|name| {
            (parse(&base64(pool.get_file_by_name(&name).unwrap().file_descriptor_proto())), name)
        })
        .into();
    let references: Vec<_> = stored.iter().map(|(schema, name)| (&**name, schema.text())).collect();
    assert_eq!(try_parse(PROTO3, &references).unwrap().text(), parse(PROTO3).text());
}

#[test]
fn an_option_that_no_file_declares_is_kept() {
    let text = r#"syntax = "proto3";
package p;

option (scalapb.options) = { flat_package : true };

message M {
  int32 a = 1 [deprecated = true, (rules).int32.gt = -1];

  oneof o {
    option (required) = true;

    string b = 2 [(note) = "x"];
  }
}
enum E {
  Z = 0 [(weight) = 0.5];
}
"#;
    assert_eq!(parse(text).text(), text);
    assert_eq!(descriptor(&parse(text)).message_type[0].field.len(), 2);
}
