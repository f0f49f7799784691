//! From a schema's JSON to a [`Shape`].

use std::collections::HashMap;

use amoro_api::{Error, Result};
use serde_json::Value;

use super::{Field, Logical, Shape};

/// Named types can be reused, so a small schema could stand for an enormous tree.
const MAX_REUSED_NODES: usize = 10_000;
const MAX_DEPTH: usize = 128;
/// A null of a fixed type takes that much memory too.
const MAX_FIXED_BYTES: u64 = 1 << 20;

impl Shape {
    pub fn parse(schema: &Value) -> Result<Self> {
        Parser::default().parse(schema, "", 0)
    }

    fn takes_no_bytes(&self) -> bool {
        match self {
            Self::Null | Self::Fixed(0, _) => true,
            Self::Record(fields) => fields.iter().all(|field| field.shape.takes_no_bytes()),
            _ => false,
        }
    }

    /// The number of types in it, and how deep they lie.
    fn extent(&self) -> (usize, usize) {
        let add = |(nodes, depth): (usize, usize), part: &Self| {
            let (more, below) = part.extent();
            (nodes + more, depth.max(below + 1))
        };
        match self {
            Self::Array(item) | Self::Map(item) => add((1, 0), item),
            Self::Union(branches) => branches.iter().fold((1, 0), add),
            Self::Record(fields) => fields.iter().map(|field| &field.shape).fold((1, 0), add),
            _ => (1, 0),
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    /// By namespace and name. `None` has the last type of that name in any namespace.
    named: HashMap<(Option<&'a str>, &'a str), Shape>,
    reused_nodes: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, schema: &'a Value, namespace: &'a str, depth: usize) -> Result<Shape> {
        check_depth(depth)?;
        if let Value::Array(branches) = schema {
            let branches = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
            return branches.collect::<Result<_>>().map(Shape::Union);
        }
        let Some(kind) = schema.as_str().or(schema["type"].as_str()) else {
            return self.parse(schema.get("type").ok_or_else(malformed)?, namespace, depth + 1);
        };
        let name = schema["name"]
            .as_str()
            .map(|name| qualify(name, schema["namespace"].as_str().unwrap_or(namespace)));
        let namespace = name.map_or(namespace, |(own, _)| own);
        let logical = match schema["logicalType"].as_str() {
            Some("decimal") => Logical::Decimal,
            Some("uuid") => Logical::Uuid,
            _ => Logical::None,
        };
        let shape = match kind {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "int" | "long" | "enum" => Shape::Long,
            "float" => Shape::Float,
            "double" => Shape::Double,
            "string" => Shape::Text(logical),
            "bytes" => Shape::Bytes(logical),
            "fixed" => match schema["size"].as_u64().ok_or_else(malformed)? {
                size @ ..=MAX_FIXED_BYTES => Shape::Fixed(size as usize, logical),
                _ => return Err(beyond_limits("a fixed type of more than 1 MiB")),
            },
            "array" => match self.parse(&schema["items"], namespace, depth + 1)? {
                // Nothing would bound their number.
                item if item.takes_no_bytes() => {
                    return Err(beyond_limits("an array of items that hold nothing"));
                }
                item => Shape::Array(item.into()),
            },
            "map" => Shape::Map(self.parse(&schema["values"], namespace, depth + 1)?.into()),
            "record" => {
                let fields = schema["fields"].as_array().ok_or_else(malformed)?;
                let fields = fields.iter().map(|field| self.field(field, namespace, depth + 1));
                Shape::Record(fields.collect::<Result<_>>()?)
            }
            known => return self.reuse(qualify(known, namespace), depth),
        };
        if let Some((namespace, name)) = name {
            self.named.insert((Some(namespace), name), shape.clone());
            self.named.insert((None, name), shape.clone());
        }
        Ok(shape)
    }

    fn field(&mut self, field: &'a Value, namespace: &'a str, depth: usize) -> Result<Field> {
        Ok(Field {
            id: field["field-id"].as_i64().and_then(|id| id.try_into().ok()).unwrap_or(-1),
            name: field["name"].as_str().unwrap_or_default().into(),
            shape: self.parse(&field["type"], namespace, depth)?,
        })
    }

    fn reuse(&mut self, (namespace, name): (&'a str, &'a str), depth: usize) -> Result<Shape> {
        let found =
            [Some(namespace), None].into_iter().find_map(|within| self.named.get(&(within, name)));
        let shape = found.ok_or_else(malformed)?;
        let (nodes, below) = shape.extent();
        check_depth(depth + below)?;
        self.reused_nodes += nodes;
        if self.reused_nodes > MAX_REUSED_NODES {
            return Err(beyond_limits(&format!(
                "names that stand for more than {MAX_REUSED_NODES} types"
            )));
        }
        Ok(shape.clone())
    }
}

/// A namespace and a name. A name with dots brings its own namespace.
fn qualify<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

fn check_depth(depth: usize) -> Result<()> {
    match depth {
        ..=MAX_DEPTH => Ok(()),
        _ => Err(beyond_limits(&format!("types nested deeper than {MAX_DEPTH} levels"))),
    }
}

fn malformed() -> Error {
    Error::corrupt("its Avro schema is malformed")
}

fn beyond_limits(what: &str) -> Error {
    Error::corrupt(format!("its Avro schema has {what}, which is not supported"))
}
