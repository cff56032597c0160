//! This module generates schemas, small mutations of them, and values, all from a seed.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
const NAMESPACES: [&str; 3] = ["", "shop", "shop.v2"];
const FIELDS: [&str; 7] = ["a", "b", "c", "d", "e", "größe", "type"];
const SYMBOLS: [&str; 5] = ["A", "B", "C", "D", "É"];
const LOGICAL_TYPES: [(&str, &str); 9] = [
    ("int", "date"),
    ("int", "time-millis"),
    ("long", "time-micros"),
    ("long", "timestamp-millis"),
    ("long", "timestamp-nanos"),
    ("long", "local-timestamp-micros"),
    ("string", "uuid"),
    ("string", "date"),
    ("bytes", "decimal"),
];

pub struct Generator {
    pub rng: Rng,
    /// The definition of each full name. A record's is null until its fields are complete.
    definitions: HashMap<String, Value>,
    names: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), definitions: HashMap::new(), names: Vec::new() }
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn some_of(&mut self, items: &[&'static str]) -> Vec<&'static str> {
        let mut items = items.to_vec();
        self.rng.shuffle(&mut items);
        items.truncate(self.rng.usize(1..=4));
        items
    }

    /// Returns a valid schema, which is mostly a record.
    pub fn root(&mut self) -> Value {
        if self.one_in(4) { self.schema(3) } else { self.record(3) }
    }

    fn schema(&mut self, depth: u32) -> Value {
        if depth > 0 && self.one_in(4) { self.union(depth) } else { self.branch(depth) }
    }

    fn branch(&mut self, depth: u32) -> Value {
        match self.rng.u32(..if depth == 0 { 8 } else { 13 }) {
            0 => {
                let (base, logical) = self.pick(&LOGICAL_TYPES);
                json!({"type": base, "logicalType": logical, "precision": 30, "scale": 2})
            }
            1 => {
                let symbols = self.some_of(&SYMBOLS);
                let mut schema = json!({"type": "enum", "symbols": symbols});
                if self.one_in(3) {
                    schema["default"] = symbols[0].into();
                }
                self.define(schema)
            }
            2 => {
                let size = self.pick(&[0, 1, 4, 16]);
                let logical = self.pick(&["uuid", "decimal", "other"]);
                self.define(
                    json!({"type": "fixed", "size": size, "logicalType": logical, "precision": 40}),
                )
            }
            3 if !self.usable_names().is_empty() => {
                let name = self.pick(&self.usable_names());
                let is_open = self.definitions[&name].is_null();
                if is_open { json!({"type": "array", "items": name}) } else { name.into() }
            }
            8 => json!({"type": "array", "items": self.schema(depth - 1)}),
            9 => json!({"type": "map", "values": self.schema(depth - 1), "x": self.literal()}),
            10.. => self.record(depth - 1),
            _ => self.pick(&PRIMITIVES).into(),
        }
    }

    /// From inside a namespace, an enclosing record that has no namespace cannot be named.
    fn usable_names(&self) -> Vec<String> {
        let is_open = |name: &&String| self.definitions[*name].is_null();
        let in_namespace = self.names.iter().rfind(is_open).is_some_and(|name| name.contains('.'));
        let is_usable = |name: &&String| !in_namespace || name.contains('.') || !is_open(name);
        self.names.iter().filter(is_usable).cloned().collect()
    }

    fn union(&mut self, depth: u32) -> Value {
        let mut branches: Vec<Value> = Vec::new();
        if self.rng.bool() {
            branches.push("null".into());
            let open =
                self.usable_names().into_iter().find(|name| self.definitions[name].is_null());
            branches.extend(open.filter(|_| self.one_in(3)).map(Value::from));
        }
        for _ in 0..self.rng.u32(1..=3) {
            let known = self.names.len();
            let branch = self.branch(depth);
            if branches.iter().any(|other| identity(other) == identity(&branch)) {
                self.names.truncate(known);
            } else {
                branches.push(branch);
            }
        }
        branches.into()
    }

    pub fn record(&mut self, depth: u32) -> Value {
        let keyword = if self.one_in(30) { "error" } else { "record" };
        let mut record = self.define(json!({"type": keyword}));
        let name = identity(&record).to_owned();
        self.definitions.insert(name.clone(), Value::Null);
        let fields = self.some_of(&FIELDS);
        record["fields"] = fields.into_iter().map(|name| self.field(name, depth)).collect();
        self.definitions.insert(name, record.clone());
        record
    }

    fn field(&mut self, name: &str, depth: u32) -> Value {
        let mut field = json!({"name": name, "type": self.schema(depth)});
        for key in ["default", "default", "doc", "x-owner"] {
            if self.one_in(5) {
                field[key] = self.literal();
            }
        }
        if field["default"].is_string() && matches!(identity(&field["type"]), "float" | "double") {
            field["default"] = self.pick(&["NaN", "-Infinity", "1.5"]).into();
        }
        if self.one_in(10) {
            field["order"] = self.pick(&["ascending", "DESCENDING", "ignore"]).into();
        }
        field
    }

    /// Gives a type a new full name. Its last part may also be in use in another namespace.
    fn define(&mut self, mut schema: Value) -> Value {
        let name = loop {
            let name = self.name(self.definitions.len() + 3);
            if !self.definitions.contains_key(&name) {
                break name;
            }
        };
        schema["name"] = name.as_str().into();
        schema["namespace"] = "".into();
        for key in ["doc", "x", "y"] {
            if self.one_in(6) {
                schema[key] = self.literal();
            }
        }
        self.definitions.insert(name.clone(), schema.clone());
        self.names.push(name);
        schema
    }

    fn name(&mut self, choices: usize) -> String {
        match (self.pick(&NAMESPACES), self.rng.usize(..choices)) {
            ("", number) => format!("Plain{number}"),
            (namespace, number) => format!("{namespace}.T{number}"),
        }
    }

    fn literal(&mut self) -> Value {
        let literals = json!([
            null, true, 0, -7, 9_007_199_254_740_993_i64, 1.0, -0.25, 1e7, 1.5e-4, 123_456.789, 1e300,
            "", "A", "a \"b\" \\ /\n\t\u{1f}\u{7f} é 😀 // c", [], [1, "x"], {}, {"b": 1, "a": [2.5]}
        ]);
        self.pick(literals.as_array().unwrap())
    }

    /// Changes one type somewhere in the schema. The result may be invalid.
    pub fn mutate(&mut self, schema: &mut Value) {
        let mut pointers = Vec::new();
        list_types(schema, String::new(), &mut pointers);
        let target = schema.pointer_mut(&self.pick(&pointers)).unwrap();
        let keyword = target["type"].as_str().unwrap_or_default().to_owned();
        match (self.rng.u32(..10), keyword.as_str()) {
            (0, _) if self.one_in(3) => *target = json!({"type": target.take()}),
            (0, _) => *target = self.schema(1),
            (1, _) if !target.is_array() => *target = json!([self.branch(0), target.take()]),
            (2..=4, "record" | "enum" | "fixed") => self.rename(target),
            (_, "record" | "error") => self.mutate_fields(target["fields"].as_array_mut().unwrap()),
            (5..=7, "enum") => target["symbols"] = self.some_of(&SYMBOLS).into(),
            (_, "enum") => target["default"] = self.pick(&[json!("A"), json!(null)]),
            (_, "fixed") => target["size"] = self.pick(&[json!(1), json!(4), json!(4), json!(-1)]),
            (choice, _) => match target.as_array_mut() {
                Some(branches) if choice < 4 => branches.push(self.branch(1)),
                Some(branches) if choice < 6 => _ = branches.pop(),
                Some(branches) if choice < 8 => self.rng.shuffle(branches),
                Some(branches) => *target = branches.pop().unwrap_or("int".into()),
                None if choice < 4 => *target = self.pick(&PRIMITIVES).into(),
                None => {
                    let is_text = matches!(identity(target), "bytes" | "string");
                    let related = if is_text { &PRIMITIVES[6..] } else { &PRIMITIVES[2..6] };
                    *target = self.pick(related).into();
                }
            },
        }
    }

    fn rename(&mut self, schema: &mut Value) {
        let old = identity(schema).to_owned();
        let simple = old.rsplit('.').next().unwrap();
        match self.rng.u32(..6) {
            0 => {
                schema["name"] =
                    self.pick(&["1st", "a-b", "", "int", "shop.int", "shop.map"]).into()
            }
            1 | 2 => {
                schema["name"] = simple.into();
                schema["namespace"] = self.pick(&[json!("shop"), json!("other"), json!(null)]);
            }
            _ => schema["name"] = self.name(30).into(),
        }
        if !self.one_in(3) {
            schema["aliases"] = json!(["Former", self.pick(&[&old, simple])]);
        }
    }

    fn mutate_fields(&mut self, fields: &mut Vec<Value>) {
        let (index, name) = (self.rng.usize(..fields.len().max(1)), self.pick(&FIELDS));
        match self.rng.u32(..if fields.is_empty() { 1 } else { 10 }) {
            0 | 1 => fields.push(self.field(name, 1)),
            2 => _ = fields.remove(index),
            3 => self.rng.shuffle(fields),
            4 => _ = fields[index].as_object_mut().unwrap().remove("default"),
            5 => fields[index]["aliases"] = json!([name]),
            8 => fields[index]["default"] = Value::Null,
            9 => fields.push(json!({"name": "copy", "type": fields[index]["type"], "default": 0})),
            choice => {
                let old = std::mem::replace(&mut fields[index]["name"], "renamed".into());
                fields[index]["aliases"] = if choice == 6 { json!([old]) } else { json!([]) };
            }
        }
    }

    /// Prints JSON with its keys in a random order, and with random white space and comments.
    pub fn spell(&mut self, value: &Value) -> String {
        let comma = self.pick(&[",", ", ", " ,\r\n\t", ", /* \" */ ", ", // [\n"]);
        match value {
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.spell(item)).collect();
                format!("[{}]", items.join(comma))
            }
            Value::Object(object) => {
                let entry = |(key, value): (&String, _)| format!("{key:?}: {}", self.spell(value));
                let mut entries: Vec<_> = object.iter().map(entry).collect();
                self.rng.shuffle(&mut entries);
                format!("{{{}}}", entries.join(comma))
            }
            scalar => scalar.to_string(),
        }
    }

    /// Appends a value of a generated schema, in the binary encoding.
    pub fn value(&mut self, schema: &Value, out: &mut Vec<u8>, depth: u32) {
        if let Some(branches) = schema.as_array() {
            // Only a union that begins with null can hold the record around it.
            let index = if depth > 6 { 0 } else { self.rng.usize(..branches.len()) };
            write_long(out, index as i64);
            return self.value(&branches[index], out, depth + 1);
        }
        let shift = self.rng.u32(..64);
        match schema.as_str().or(schema["type"].as_str()).unwrap() {
            "null" => {}
            "boolean" => out.push(self.rng.u8(..2)),
            "int" => write_long(out, (self.rng.i32(..) >> (shift / 2)).into()),
            "long" => write_long(out, self.rng.i64(..) >> shift),
            "float" => out.extend(self.float(|rng| f32::from_bits(rng.u32(..))).to_le_bytes()),
            "double" => out.extend(self.float(|rng| f64::from_bits(rng.u64(..))).to_le_bytes()),
            "string" => {
                write_bytes(out, self.pick(&["", "A", "NaN", "1.50", "é\n\"😀"]).as_bytes())
            }
            "bytes" => write_bytes(out, &[self.rng.u8(1..255), self.rng.u8(..)]),
            "fixed" => out.extend((0..schema["size"].as_u64().unwrap()).map(|_| self.rng.u8(..))),
            "enum" => {
                let count = schema["symbols"].as_array().unwrap().len();
                write_long(out, self.rng.usize(..count) as i64);
            }
            "record" | "error" => {
                for field in schema["fields"].as_array().unwrap() {
                    self.value(&field["type"], out, depth + 1);
                }
            }
            keyword @ ("array" | "map") => {
                let count = if depth > 6 { 0 } else { self.rng.i64(0..3) };
                write_long(out, count);
                for index in 0..count {
                    if keyword == "map" {
                        write_bytes(out, format!("key{index}").as_bytes());
                    }
                    self.value(schema.get("items").unwrap_or(&schema["values"]), out, depth + 1);
                }
                out.extend((count > 0).then_some(0));
            }
            name => self.value(&self.definitions[name].clone(), out, depth),
        }
    }

    /// JSON has only one NaN, so the other bit patterns of NaN are left out.
    fn float<T: From<f32> + Into<f64> + Copy>(&mut self, random: fn(&mut Rng) -> T) -> T {
        let number = random(&mut self.rng);
        if number.into().is_nan() || self.one_in(3) {
            return self.pick(&[0.0, -0.0, 1.0, 0.1, f32::NAN, f32::NEG_INFINITY]).into();
        }
        number
    }
}

/// Returns what tells the branches of a union apart.
fn identity(schema: &Value) -> &str {
    [schema, &schema["name"], &schema["type"]]
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or("union")
}

fn list_types(schema: &Value, pointer: String, found: &mut Vec<String>) {
    for (index, branch) in schema.as_array().into_iter().flatten().enumerate() {
        list_types(branch, format!("{pointer}/{index}"), found);
    }
    for (index, field) in schema["fields"].as_array().into_iter().flatten().enumerate() {
        list_types(&field["type"], format!("{pointer}/fields/{index}/type"), found);
    }
    for key in ["items", "values"].into_iter().filter(|key| schema.get(key).is_some()) {
        list_types(&schema[key], format!("{pointer}/{key}"), found);
    }
    found.push(pointer);
}

pub fn write_long(out: &mut Vec<u8>, number: i64) {
    let mut rest = i128::from(number).unsigned_abs() * 2 - u128::from(number < 0);
    while rest >= 128 {
        out.push((rest % 128) as u8 + 128);
        rest /= 128;
    }
    out.push(rest as u8);
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend(bytes);
}
