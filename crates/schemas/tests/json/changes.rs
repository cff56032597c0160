//! These tests cover the comparison of two versions.

use clattering_schemas::compare;
use serde_json::json;

use crate::parse;

#[test]
fn a_comparison_lists_the_changes_by_field() {
    let old = json!({
        "properties": {
            "id": {"type": "integer"},
            "fax": {"type": "string"},
            "note": {"oneOf": [{"type": "string"}]},
            "tags": {"items": {"enum": ["a", "b"]}},
            "total": {"$ref": "money.json"},
        },
        "definitions": {"name": {"maxLength": 5}},
    });
    let new = json!({
        "properties": {
            "id": {"type": ["string", "integer"]},
            "email": {"type": "string"},
            "note": {"oneOf": [{"type": "null"}, {"type": "string"}]},
            "tags": {"items": {"enum": ["c", "a"]}},
            "total": {"$ref": "money.json"},
        },
        "required": ["id", "email"],
        "additionalProperties": false,
        "definitions": {"name": {"maxLength": 9}},
    });
    let old = parse(&old, &[("money.json", json!({"minimum": 0}))]).unwrap();
    let new = parse(&new, &[("money.json", json!({}))]).unwrap();
    let changes: Vec<_> =
        compare(&old, &new).iter().map(|it| format!("{:?} {it}", it.kind)).collect();
    assert_eq!(
        changes,
        [
            r#"Changed $: "additionalProperties" was set to false, so the object is now closed"#,
            r#"Changed $(definitions).name: "maxLength" changed from 5 to 9"#,
            "Added $.email: the required field was added, with the type string",
            "Removed $.fax: the field was removed",
            "Changed $.id: the type changed from integer to string or integer",
            "Added $.note(oneOf 0): the branch was added, with the type null",
            r#"Changed $.tags[*]: the value "c" was added to the enum"#,
            r#"Changed $.tags[*]: the value "b" was removed from the enum"#,
            "Changed $.id: the field is now required",
            r#"Changed money.json: "minimum" was removed (it was 0)"#,
        ]
    );
    assert_eq!(compare(&new, &new), []);
}
