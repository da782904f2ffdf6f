//! The schemas that Arrow, Spark and pandas keep in a file's metadata. Their readers go by those, for time zones
//! among other things, and would miss the marks' column or refuse the file if it were not added.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::KeyValue;
use serde_json::{Value, json};

use crate::options::Marking;

/// A schema that cannot be understood is left out, as the file is whole without it.
pub fn add_column(pairs: &mut Vec<KeyValue>, marking: &Marking) {
    pairs.retain_mut(|KeyValue { key, value }| {
        let add = match key.as_str() {
            "ARROW:schema" => for_arrow,
            "org.apache.spark.sql.parquet.row.metadata" => for_spark,
            _ => return true,
        };
        *value = value.as_deref().and_then(|schema| add(schema, marking));
        value.is_some()
    });
}

/// The name of a column that pandas reads as an ordered categorical. Only its dictionary has that order.
pub fn ordered_categorical(pairs: &[KeyValue]) -> Option<String> {
    let pandas = pairs.iter().find(|pair| pair.key == "pandas")?.value.as_deref()?;
    let pandas: Value = serde_json::from_str(pandas).ok()?;
    let mut columns = pandas["columns"].as_array()?.iter();
    columns
        .find(|column| column["metadata"]["ordered"] == true)
        .map(|column| column["name"].to_string())
}

fn for_spark(schema: &str, Marking { name, is_text }: &Marking) -> Option<String> {
    let mut schema: Value = serde_json::from_str(schema).ok()?;
    let kind = if *is_text { "string" } else { "boolean" };
    let field = json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
    schema.get_mut("fields")?.as_array_mut()?.push(field);
    Some(schema.to_string())
}

/// Arrow's schema is a FlatBuffer, whose offsets point only forwards. So a longer list of fields is put after
/// the message, and a copy of the message after that, for the list to find the old fields in. This spares the
/// command every crate of Arrow.
fn for_arrow(schema: &str, Marking { name, is_text }: &Marking) -> Option<String> {
    const CONTINUATION: [u8; 4] = [0xff; 4];
    const UTF8: u32 = 5;
    const BOOL: u32 = 6;
    let bytes = BASE64_STANDARD.decode(schema).ok()?;
    let old = FlatBuffer(bytes.strip_prefix(&CONTINUATION).unwrap_or(&bytes).get(4..)?);
    let message = old.follow(0)?;
    let fields_slot = old.slot(old.follow(old.slot(message, 2)?)?, 1)?;
    let fields = old.follow(fields_slot)?;
    let count = old.word(fields)? as usize;
    let old_fields = (1..=count).map(|index| old.follow(fields + 4 * index));
    let old_fields: Vec<usize> = old_fields.collect::<Option<_>>()?;

    let pair = |low: u32, high: u32| low | high << 16;
    // The field's vtable, its table, the vtable and table of its type, its children, and its name's length.
    let field = [
        [pair(16, 20), pair(4, 0), pair(16, 8), pair(0, 12)].as_slice(),
        &[16, 28, 16, 16, if *is_text { UTF8 } else { BOOL }],
        &[pair(4, 4), 4, 0, name.len() as u32],
    ]
    .concat();
    let list = old.0.len().next_multiple_of(8);
    let field_start = list + 4 * (count + 2);
    let copy = (field_start + 4 * field.len() + name.len() + 1).next_multiple_of(8);
    let targets = old_fields.iter().map(|field| copy + field).chain([field_start + 16]);
    let offsets = targets.zip(1..).map(|(target, index)| (target - list - 4 * index) as u32);

    let mut new = old.0.to_vec();
    new[fields_slot..][..4].copy_from_slice(&((list - fields_slot) as u32).to_le_bytes());
    new.resize(list, 0);
    let words = [count as u32 + 1].into_iter().chain(offsets).chain(field);
    new.extend(words.flat_map(u32::to_le_bytes).chain(name.bytes()));
    new.resize(copy, 0);
    new.extend(old.0);
    new.resize(copy + list, 0);
    Some(
        BASE64_STANDARD
            .encode([&CONTINUATION, &(new.len() as u32).to_le_bytes(), &new[..]].concat()),
    )
}

struct FlatBuffer<'a>(&'a [u8]);

impl FlatBuffer<'_> {
    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn half(&self, at: usize) -> Option<usize> {
        Some(u16::from_le_bytes(*self.0.get(at..)?.first_chunk()?).into())
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add(self.word(at)? as usize).filter(|&target| target < self.0.len())
    }

    /// The place of a table's member, if it has one of this index.
    fn slot(&self, table: usize, index: usize) -> Option<usize> {
        let vtable = table.checked_add_signed(-(self.word(table)?.cast_signed() as isize))?;
        let entry = Some(4 + 2 * index).filter(|&entry| Some(entry) < self.half(vtable))?;
        Some(table + self.half(vtable + entry).filter(|&offset| offset > 0)?)
    }
}
