//! Putting a row together from its leaf columns, as JSON.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::column::Cursor;

/// A part of the schema.
pub struct Node {
    pub leaves: Range<usize>,
    /// Under this definition level it is null.
    defined: i16,
    shape: Shape,
}

enum Shape {
    Leaf,
    /// Each member comes with its name, as a JSON string and a colon.
    Struct(Vec<(String, Node)>),
    /// Its entries have this repetition level. Each is an element, or a key and a value.
    Repeated {
        level: i16,
        key: Option<Box<Node>>,
        value: Box<Node>,
    },
}

/// The definition and repetition levels of a node.
type Depth = (i16, i16);

impl Node {
    /// A struct of the columns of a schema.
    pub fn root(schema: &Type) -> Self {
        Self::of_members(schema.get_fields(), (0, 0), 0)
    }

    /// Keeps only the columns of the root whose index is `wanted`, and gives their leaves.
    pub fn narrow(&mut self, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let Shape::Struct(members) = &mut self.shape else { return Vec::new() };
        let mut indices = 0..;
        members.retain(|_| indices.next().is_some_and(&wanted));
        members.iter().flat_map(|(_, member)| member.leaves.clone()).collect()
    }

    fn of_members(fields: &[TypePtr], depth: Depth, first: usize) -> Self {
        let mut leaves = first..first;
        let members = fields.iter().map(|field| {
            let member = Self::of_field(field, depth, leaves.end);
            leaves.end = member.leaves.end;
            (format!("{}:", serde_json::Value::from(field.name())), member)
        });
        let shape = Shape::Struct(members.collect());
        Self { leaves, defined: depth.0, shape }
    }

    fn of_field(field: &Type, (defined, level): Depth, first: usize) -> Self {
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => Self::of_type(field, (defined, level), first),
            Repetition::OPTIONAL => Self::of_type(field, (defined + 1, level), first),
            Repetition::REPEATED => {
                let element = Self::of_type(field, (defined + 1, level + 1), first);
                Self::repeated((defined, level), None, element)
            }
        }
    }

    /// The node of a field whose own repetition is counted in `depth`.
    fn of_type(field: &Type, depth: Depth, first: usize) -> Self {
        if field.is_primitive() {
            return Self { leaves: first..first + 1, defined: depth.0, shape: Shape::Leaf };
        }
        let is_repeated =
            |field: &Type| field.get_basic_info().repetition() == Repetition::REPEATED;
        let annotation = field.get_basic_info().converted_type();
        let is_map = matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let entry = match field.get_fields() {
            [entry] if is_repeated(entry) && (is_map || annotation == ConvertedType::LIST) => entry,
            members => return Self::of_members(members, depth, first),
        };
        let inner = (depth.0 + 1, depth.1 + 1);
        // Old writers leave out the level between a list and its elements, and the format tells by these names.
        let is_element =
            entry.name() == "array" || entry.name() == format!("{}_tuple", field.name());
        match if entry.is_group() { entry.get_fields() } else { &[] } {
            [key, value] if is_map => {
                let key = Self::of_field(key, inner, first);
                let value = Self::of_field(value, inner, key.leaves.end);
                Self::repeated(depth, Some(key), value)
            }
            [element] if !is_element && !is_repeated(element) => {
                Self::repeated(depth, None, Self::of_field(element, inner, first))
            }
            _ => Self::repeated(depth, None, Self::of_type(entry, inner, first)),
        }
    }

    fn repeated((defined, level): Depth, key: Option<Self>, value: Self) -> Self {
        let leaves = key.as_ref().unwrap_or(&value).leaves.start..value.leaves.end;
        let shape =
            Shape::Repeated { level: level + 1, key: key.map(Box::new), value: value.into() };
        Self { leaves, defined, shape }
    }

    /// Appends its value, and moves its leaves' cursors past that.
    pub fn write(&self, cursors: &mut [Option<Cursor>], json: &mut Vec<u8>) {
        fn first<'a>(node: &Node, cursors: &'a [Option<Cursor>]) -> Option<&'a Cursor> {
            cursors[node.leaves.clone()].first()?.as_ref()
        }
        let definition = first(self, cursors).map_or(self.defined, Cursor::definition);
        match &self.shape {
            _ if definition < self.defined => json.extend(b"null"),
            Shape::Leaf => {
                if let Some(cursor) = first(self, cursors) {
                    cursor.value().into_iter().for_each(|value| cursor.meaning.json(value, json));
                }
            }
            Shape::Struct(members) => {
                json.push(b'{');
                for (index, (name, member)) in members.iter().enumerate() {
                    json.extend((index > 0).then_some(b','));
                    json.extend(name.as_bytes());
                    member.write(cursors, json);
                }
                return json.push(b'}');
            }
            Shape::Repeated { key, .. } if definition == self.defined => {
                json.extend(if key.is_some() { b"{}" } else { b"[]" });
            }
            Shape::Repeated { level, key, value } => {
                json.push(if key.is_some() { b'{' } else { b'[' });
                loop {
                    if let Some(key) = key {
                        key.write_name(cursors, json);
                    }
                    value.write(cursors, json);
                    if first(self, cursors).map(Cursor::repetition) != Some(*level) {
                        return json.push(if key.is_some() { b'}' } else { b']' });
                    }
                    json.push(b',');
                }
            }
        }
        cursors[self.leaves.clone()].iter_mut().flatten().for_each(Cursor::advance);
    }

    /// Appends the key of a map's entry, which JSON needs to be a string.
    fn write_name(&self, cursors: &mut [Option<Cursor>], json: &mut Vec<u8>) {
        let start = json.len();
        self.write(cursors, json);
        if json.get(start) != Some(&b'"') {
            let name = serde_json::Value::from(String::from_utf8_lossy(&json.split_off(start)));
            json.extend(name.to_string().as_bytes());
        }
        json.push(b':');
    }
}
