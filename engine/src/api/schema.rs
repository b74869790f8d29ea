//! The JSON Schema of each type of the API. `macros.rs` implements these traits for objects and
//! enums, and this file for everything else.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::*;

pub(super) trait Schema {
    /// The type's schema, or a reference to it after adding it to `schemas`.
    fn schema(schemas: &mut Schemas) -> Value;
}

/// A method's parameters, or an object within them.
pub(super) trait Params: Serialize {
    const FIELDS: &'static [Field];

    /// The idempotency key that the caller gave.
    fn key(&self) -> Option<&str>;
}

pub(super) struct Field {
    /// As in Rust.
    pub(super) name: &'static str,
    pub(super) attributes: &'static [Attribute],
    pub(super) schema: fn(&mut Schemas) -> Value,
}

#[derive(PartialEq)]
pub(super) enum Attribute {
    /// One line of a doc comment.
    Doc(&'static str),
    /// The field may be absent from the JSON.
    Optional,
    /// The field is never in the JSON.
    Skipped,
    Other,
}

/// The named schemas of the document that is being written.
#[derive(Default)]
pub(super) struct Schemas {
    pub(super) named: Map<String, Value>,
    /// Set while parameters are described, since they accept more forms of an amount.
    pub(super) is_input: bool,
}

impl Schemas {
    /// The fields as OpenRPC's content descriptors: `name`, `required`, `description` and `schema`.
    pub(super) fn descriptors(&mut self, fields: &[Field]) -> Vec<Value> {
        let visible = fields.iter().filter(|it| !it.attributes.contains(&Attribute::Skipped));
        let describe = |field: &Field| {
            let required = !field.attributes.contains(&Attribute::Optional);
            let mut schema = (field.schema)(self);
            // An optional field is left out, and never null.
            if !required && schema["oneOf"][1]["type"] == "null" {
                schema = schema["oneOf"][0].take();
            }
            let name = camel_case(field.name);
            described(
                json!({ "name": name, "required": required, "schema": schema }),
                field.attributes,
            )
        };
        visible.map(describe).collect()
    }

    fn object(&mut self, fields: &[Field]) -> Value {
        let (mut required, mut properties) = (Vec::new(), Map::new());
        for mut field in self.descriptors(fields) {
            let (name, mut schema) = (field["name"].take(), field["schema"].take());
            if let Some(text) = field.get("description") {
                // JSON Schema ignores whatever stands beside a `$ref`.
                if schema.get("$ref").is_some() {
                    schema = json!({ "allOf": [schema] });
                }
                schema["description"] = text.clone();
            }
            properties.insert(name.as_str().unwrap_or_default().into(), schema);
            required.extend((field["required"] == true).then_some(name));
        }
        json!({ "type": "object", "required": required, "properties": properties })
    }

    fn define(&mut self, name: &str, schema: Value) -> Value {
        self.named.insert(name.into(), schema);
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    pub(super) fn define_object(
        &mut self,
        name: &str,
        doc: &[Attribute],
        fields: &[Field],
    ) -> Value {
        let object = self.object(fields);
        // An object within parameters is written in place. Its name is for its form in results.
        if self.is_input { object } else { self.define(name, described(object, doc)) }
    }

    pub(super) fn define_enum(&mut self, name: &str, variants: &[impl Serialize]) -> Value {
        self.define(name, json!({ "type": "string", "enum": variants }))
    }

    fn define_text(&mut self, name: &str, pattern: &str, description: &str) -> Value {
        self.define(
            name,
            json!({ "type": "string", "pattern": pattern, "description": description }),
        )
    }

    pub(super) fn name_of<T: Schema>(&mut self) -> String {
        let schema = T::schema(self);
        schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default().into()
    }
}

fn described(mut object: Value, attributes: &[Attribute]) -> Value {
    let lines = attributes.iter().filter_map(|attribute| match attribute {
        Attribute::Doc(line) => Some(*line),
        _ => None,
    });
    if let text @ [_, ..] = &*lines.collect::<Vec<_>>() {
        object["description"] = text.concat().trim().into();
    }
    object
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |text, word| text + &word[..1].to_uppercase() + &word[1..])
}

macro_rules! schemas {
    ($($($type:ty),+ => |$schemas:pat_param| $schema:expr;)*) => {$($(
        impl Schema for $type {
            fn schema($schemas: &mut Schemas) -> Value {
                $schema
            }
        }
    )+)*};
}

schemas! {
    bool => |_| json!({ "type": "boolean" });
    String => |_| json!({ "type": "string" });
    u8, u32, u64, usize => |_| json!({ "type": "integer", "minimum": 0 });
    i64 => |_| json!({ "type": "integer" });
    Scope => |it| it.define_enum("Scope", &Scope::ALL);
    Address => |it| it.define_text("Address", "^0x[0-9a-fA-F]{40}$",
        "An account or a token. As an asset, zero is the chain's native one.");
    ChannelId => |it| it.define_text("ChannelId", "^0x[0-9a-fA-F]{64}$",
        "The hash of a channel's participants, nonce, app and challenge duration.");
    Hash => |it| it.define_text("Hash", "^0x[0-9a-fA-F]{64}$", "32 bytes.");
    Signature => |it| it.define_text("Signature", "^0x[0-9a-fA-F]{130}$", "EIP-191: r, s and v.");
    ObjectiveId => |it| it.define_text("ObjectiveId", "^[A-Za-z]+-0x[0-9a-fA-F]{64}(-[0-9]+)?$",
        "The objective's kind, a hyphen and its channel's id; for a top-up, also a hyphen and its number.");
    Timestamp => |it| it.define_text("Timestamp", "^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z$",
        "RFC 3339 in UTC.");
    SignedAmount => |it| it.define_text("SignedAmount", "^-?[0-9]+$",
        "An amount that may be below zero.");
    Seconds => |it| it.define("Duration", json!({
        "oneOf": [{ "type": "integer", "minimum": 0 }, { "type": "string" }],
        "description": "Seconds, or text like `90s` or `24h`.",
    }));
    Amount => |it| match it.is_input {
        false => it.define_text("Amount", "^[0-9]+$", "Up to 256 bits of the asset's smallest unit."),
        true => it.define("AmountIn", json!({
            "oneOf": [
                { "type": "string", "pattern": "^([0-9]+|0x[0-9a-fA-F]+)$" },
                { "type": "integer", "minimum": 0 },
            ],
            "description": "An amount as a decimal string, a `0x` string or an exact integer.",
        })),
    };
    Event => |it| {
        let object = |properties: Value| {
            let required: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
            json!({ "type": "object", "required": required, "properties": properties })
        };
        let failure = object(json!({
            "code": { "type": "integer" }, "message": { "type": "string" }, "data": { "type": "object" },
        }));
        let events = [
            ("paymentChannel", PaymentChannel::schema(it)),
            ("ledgerChannel", LedgerChannel::schema(it)),
            ("objective", Objective::schema(it)),
            ("payment", Payment::schema(it)),
            ("sale", Sale::schema(it)),
            ("shutdown", object(json!({ "reason": { "type": "string" } }))),
            ("error", it.define("Failure", failure)),
        ];
        let events = events.map(|(kind, data)| {
            object(json!({ "seq": u64::schema(it), "type": { "const": kind }, "data": data }))
        });
        it.define("Event", json!({ "oneOf": events }))
    };
}

impl<T: Schema> Schema for Option<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        json!({ "oneOf": [T::schema(schemas), { "type": "null" }] })
    }
}

impl<T: Schema> Schema for Vec<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        json!({ "type": "array", "items": T::schema(schemas) })
    }
}

impl<T: Schema> Schema for Box<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        T::schema(schemas)
    }
}
