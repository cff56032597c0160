//! This test generates pairs of schemas. Whenever the verdict is "compatible", the reader must
//! accept every generated value that the writer accepts. The `jsonschema` crate judges the values.
//!
//! The schemas leave out the two leniencies: they have no `default`, and the branches of a `oneOf`
//! have different types. `JSON_SEEDS=100000` runs more seeds.

use clattering_schemas::Schema;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{DRAFT_2020, accepts, parse};

const NAMES: [&str; 4] = ["a", "b", "ab", "c"];
const PATTERNS: [&str; 4] = ["^a", "^b", "b$", "^ab?$"];
const TYPES: [&str; 7] = ["null", "boolean", "string", "array", "object", "number", "integer"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn some(rng: &mut Rng, choices: &[&'static str]) -> Vec<&'static str> {
    let first = pick(rng, choices);
    choices.iter().copied().filter(|&choice| choice == first || rng.u8(..4) == 0).collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 11 }) {
        0 => pick(rng, &[None, Some(true), Some(false)]).into(),
        1 | 2 => rng.i32(-1..5).into(),
        3 => pick(rng, &[0.5, 1.5, 2.5]).into(),
        4 => pick(rng, &["", "a", "b", "ab", "bab"]).into(),
        5 | 6 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4))
            .map(|_| (pick(rng, &["a", "b", "ab", "c", "bb", "d"]), value(rng, depth - 1)))
            .collect(),
    }
}

struct Generator {
    rng: Rng,
    is_2020: bool,
}

impl Generator {
    fn schema(&mut self, depth: u8) -> Value {
        match self.rng.u8(..12) {
            0 => self.rng.bool().into(),
            1 => json!({"$ref": pick(&mut self.rng, &["#", "#/definitions/shared"])}),
            _ => (0..self.rng.u8(1..4)).flat_map(|_| self.keywords(depth)).collect(),
        }
    }

    fn keywords(&mut self, depth: u8) -> Map<String, Value> {
        let keywords = if depth == 0 || self.rng.u8(..3) == 0 {
            self.assertion()
        } else {
            self.applicator(depth - 1)
        };
        keywords.as_object().unwrap().clone()
    }

    fn assertion(&mut self) -> Value {
        let rng = &mut self.rng;
        let counts =
            ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
        let bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
        match rng.u8(..12) {
            0..=2 => json!({"type": some(rng, &TYPES)}),
            3 => json!({"enum": [value(rng, 0), value(rng, 1)]}),
            4 => json!({"const": value(rng, 0)}),
            5 => json!({pick(rng, &counts): rng.u8(..3)}),
            6 => json!({pick(rng, &bounds): pick(rng, &[0.5, 1.0, 1.5, 2.0])}),
            7 => json!({"pattern": pick(rng, &PATTERNS)}),
            8 => json!({"uniqueItems": rng.bool()}),
            9 => json!({"dependencies": {pick(rng, &NAMES): some(rng, &NAMES)}}),
            _ => json!({"required": some(rng, &NAMES)}),
        }
    }

    fn applicator(&mut self, depth: u8) -> Value {
        let [a, b, c] = [(); 3].map(|()| self.schema(depth));
        let rng = &mut self.rng;
        match rng.u8(..if self.is_2020 { 18 } else { 15 }) {
            0..=2 => json!({"properties": {pick(rng, &NAMES): a, pick(rng, &NAMES): b}}),
            3 => json!({"patternProperties": {pick(rng, &PATTERNS): a, pick(rng, &PATTERNS): b}}),
            4 => json!({"additionalProperties": false}),
            5 | 6 => {
                json!({pick(rng, &["additionalProperties", "items", "contains", "propertyNames"]): a})
            }
            7 if self.is_2020 => json!({"prefixItems": [a, b], "items": c}),
            7 => json!({"items": [a, b], "additionalItems": c}),
            8 => json!({"allOf": [a, b]}),
            9 | 10 => json!({"anyOf": [a, b]}),
            11 => {
                json!({"oneOf": [{"type": pick(rng, &TYPES[..4]), "allOf": [a]}, {"type": pick(rng, &TYPES[4..]), "allOf": [b]}]})
            }
            12 => json!({"not": a}),
            13 => json!({"if": a, "then": b, "else": c}),
            14 => json!({"dependencies": {pick(rng, &NAMES): a}}),
            15 => json!({"contains": a, pick(rng, &["minContains", "maxContains"]): rng.u8(..3)}),
            16 => json!({pick(rng, &["unevaluatedProperties", "unevaluatedItems"]): a}),
            _ => json!({pick(rng, &["unevaluatedProperties", "unevaluatedItems"]): false}),
        }
    }

    /// Adds or removes a keyword in one of the schema's subschemas.
    fn mutate(&mut self, schema: &mut Value) {
        let Some(keywords) = schema.as_object_mut() else {
            *schema = self.schema(1);
            return;
        };
        let mut children = subschemas(keywords);
        if !children.is_empty() && self.rng.u8(..3) > 0 {
            let index = self.rng.usize(..children.len());
            return self.mutate(children[index]);
        }
        let removable = keywords.keys().filter(|keyword| *keyword != "definitions").cloned();
        match self.rng.choice(removable.collect::<Vec<_>>()) {
            Some(keyword) if self.rng.bool() => drop(keywords.remove(&keyword)),
            _ => keywords.extend(self.keywords(1)),
        }
    }

    fn parse(&self, schema: &Value) -> Option<Schema> {
        let mut schema = schema.clone();
        if self.is_2020 {
            schema["$schema"] = DRAFT_2020.into();
        }
        let error = match parse(&schema, &[]) {
            Ok(schema) => return Some(schema),
            Err(error) => error.to_string(),
        };
        assert!(
            error.contains("leads back to itself") || error.contains(".enum"),
            "{error}: {schema}"
        );
        None
    }
}

fn subschemas(keywords: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("enum" | "const" | "required" | "type" | "uniqueItems", _) => {}
            ("oneOf", Value::Array(branches)) => {
                found.extend(branches.iter_mut().map(|branch| &mut branch["allOf"][0]));
            }
            (_, Value::Array(schemas)) => found.extend(schemas),
            (
                "properties" | "patternProperties" | "definitions" | "dependencies",
                Value::Object(map),
            ) => {
                found.extend(map.values_mut());
            }
            (_, value @ (Value::Object(_) | Value::Bool(_))) => found.push(value),
            _ => {}
        }
    }
    found
}

#[test]
fn a_compatible_reader_accepts_what_the_writer_accepts() {
    let seeds = std::env::var("JSON_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let (mut proved, mut disproved) = (0, 0);
    for seed in 0..seeds {
        let mut generator = Generator { rng: Rng::with_seed(seed), is_2020: seed % 2 == 1 };
        let mut old: Value = (0..3).flat_map(|_| generator.keywords(2)).collect();
        old["definitions"] = json!({"shared": generator.schema(1)});
        let mut new = old.clone();
        for _ in 0..generator.rng.u8(1..4) {
            generator.mutate(&mut new);
        }
        let parsed = [&old, &new, &old].map(|schema| generator.parse(schema));
        let [Some(old), Some(new), Some(copy)] = parsed else { continue };
        assert_eq!(copy.check_reads(&old), [], "seed {seed}: {old:?} does not read itself");

        let values: Vec<_> = (0..80).map(|_| value(&mut generator.rng, 2)).collect();
        let verdicts: Vec<_> =
            values.iter().map(|value| [accepts(&old, value), accepts(&new, value)]).collect();
        for (reader, writer, lost) in [(&new, &old, [true, false]), (&old, &new, [false, true])] {
            let lost =
                verdicts.iter().position(|verdict| *verdict == lost).map(|index| &values[index]);
            if reader.check_reads(writer).is_empty() {
                assert_eq!(
                    lost,
                    None,
                    "seed {seed}:\nreader {}\nwriter {}",
                    reader.text(),
                    writer.text()
                );
                proved += 1;
            }
            disproved += u64::from(lost.is_some());
        }
    }
    assert!(proved > seeds / 2 && disproved > seeds / 8, "{proved} proved, {disproved} disproved");
}
