//! This test compares generated schemas with Apache Avro's Java library: which schemas are valid,
//! their stored text, the verdict on each pair in both directions, and Avro's own JSON encoding.

use std::collections::BTreeMap;
use std::process::Command;

use clattering_schemas::{Format, Schema, Source};
use serde_json::{Value, json};

use crate::generator::Generator;

#[test]
#[ignore = "scripts/avro-verdicts runs this, with Apache Avro's jars"]
fn java_agrees_on_generated_pairs() {
    let first_seed = std::env::var("AVRO_SEED").map_or(0, |seed| seed.parse().unwrap());
    let wanted = std::env::var("AVRO_PAIRS").map_or(10_000, |pairs| pairs.parse().unwrap());
    let mut cases = Vec::new();
    let mut seeds = first_seed..;
    let mut pairs = 0;
    // A few pairs get no verdict from Java, because it refuses one of their schemas.
    while pairs < wanted + wanted / 50 {
        let case = generate(seeds.next().unwrap());
        let ours = our_answer(&case);
        pairs += usize::from(ours.get("backward").is_some());
        cases.push((case, ours));
    }
    let answers = ask_java(cases.iter().map(|(case, _)| format!("{case}\n")).collect());
    assert_eq!(answers.len(), cases.len());

    let mut counts = BTreeMap::<String, usize>::new();
    let (mut verdicts, mut disagreements) = (0, 0);
    for ((case, ours), mut theirs) in cases.iter().zip(answers) {
        let mut count = |what: String| *counts.entry(what).or_default() += 1;
        let json = theirs.as_object_mut().unwrap().remove("json");
        let error = theirs.as_object_mut().unwrap().remove("error");
        let refusal = error.as_ref().and_then(Value::as_str).filter(|_| !ours["new"].is_null());
        if let Some(reason) = refusal.and_then(|refusal| accepted_on_purpose(case, refusal)) {
            count(format!("accepted only by Clattering: {reason}"));
            continue;
        }
        verdicts += usize::from(theirs.get("backward").is_some());
        let mut agrees = *ours == theirs;
        if let Some(json) = json {
            count("values in Avro's JSON encoding".to_owned());
            agrees &= encodes_to_the_same_value(case, json.as_str().unwrap());
        }
        match ours.get("backward") {
            Some(backward) => count(format!("backward {backward}, forward {}", ours["forward"])),
            None => count("pairs with an invalid schema".to_owned()),
        }
        disagreements += usize::from(!agrees);
        if !agrees && disagreements <= 5 {
            println!("case: {case}\nours: {ours}\njava: {theirs} {error:?}\n");
        }
    }
    println!("{counts:#?}\n{verdicts} pairs were compared, with {disagreements} disagreements");
    assert_eq!(disagreements, 0);
    assert!(verdicts >= wanted);
}

/// Clattering accepts two spellings that Java refuses. Their stored text has only the type's name.
fn accepted_on_purpose(case: &Value, refusal: &str) -> Option<&'static str> {
    if refusal.contains("MUST be a primitive type") {
        // The specification allows this spelling.
        return Some("a type's name under the key `type`");
    }
    // Java allows an equal definition, but cannot compare two that name a record around them.
    let has_copy = case["new"].as_str()?.contains("\"copy\"");
    (has_copy && refusal.contains("Can't redefine")).then_some("a repeated recursive definition")
}

fn generate(seed: u64) -> Value {
    let mut generator = Generator::new(seed);
    let reference = seed.is_multiple_of(5).then(|| generator.record(1).to_string());
    let old = generator.root();
    let mut payload = Vec::new();
    generator.value(&old, &mut payload, 0);
    let mut new = old.clone();
    for _ in 0..[1, 1, 1, 2, 3][generator.rng.usize(..5)] {
        generator.mutate(&mut new);
    }
    // Serializers give a schema of only `bytes` no length.
    let has_json = reference.is_none() && old != "bytes" && !has_other_json(&old);
    json!({
        "seed": seed,
        "reference": reference,
        "old": generator.spell(&old),
        "new": generator.spell(&new),
        "payload": has_json.then_some(payload),
    })
}

/// Avro's JSON spells decimals and UUIDs as bytes. And where a union holds a map, the encoder takes
/// `{"int": 1}` for such a map if it can.
fn has_other_json(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(|it| it["type"] == "map" || has_other_json(it)),
        Value::Object(object) => object.values().any(has_other_json),
        other => other == "decimal" || other == "uuid",
    }
}

fn parse(case: &Value, key: &str) -> Option<Schema> {
    let reference = case["reference"].as_str().map(|text| Source { name: "reference", text });
    Schema::parse(Format::Avro, case[key].as_str().unwrap(), reference.as_slice()).ok()
}

fn our_answer(case: &Value) -> Value {
    let (old, new) = (parse(case, "old"), parse(case, "new"));
    let texts = |schema: &Schema| [schema.text().to_owned(), schema.formatted("resolved")];
    let mut answer = json!({"old": old.as_ref().map(texts), "new": new.as_ref().map(texts)});
    if let (Some(old), Some(new)) = (old, new) {
        answer["backward"] = new.check_reads(&old).is_empty().into();
        answer["forward"] = old.check_reads(&new).is_empty().into();
    }
    answer
}

/// Java does not keep the order of a map, so the values are compared and not their bytes.
fn encodes_to_the_same_value(case: &Value, json: &str) -> bool {
    let schema = parse(case, "old").unwrap();
    let decode = |bytes: &[u8]| serde_json::from_str::<Value>(&schema.decode(bytes).unwrap()).ok();
    let payload: Vec<u8> = serde_json::from_value(case["payload"].clone()).unwrap();
    let (expected, found) =
        (decode(&payload), schema.encode(json, None).map(|bytes| decode(&bytes)));
    let is_same = found.as_ref() == Ok(&expected);
    if !is_same {
        println!("seed {}: {json} gives {found:?}, and not {expected:?}", case["seed"]);
    }
    is_same
}

fn ask_java(lines: String) -> Vec<Value> {
    let cases = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&cases, lines).unwrap();
    let output = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-classpath"])
        .arg(std::env::var("AVRO_CLASSPATH").expect("scripts/avro-verdicts sets AVRO_CLASSPATH"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/avro/Verdicts.java"))
        .arg(cases.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}
