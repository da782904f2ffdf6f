//! The further keys of a JSON record that repeats a name, as `{"t":"a","t":"b"}` does.
//!
//! Parsers differ on which value counts. The last is the key that is stored, but a lookup must try them all,
//! or a listed one would get past it.

use crate::compound;
use crate::value::Value;

/// The most compound keys that one record may be looked up under.
const MAX_COMBINATIONS: usize = 256;

/// Every key that the record could be taken to have, apart from an empty one, in the record's order.
#[cold]
pub fn keys(fields: &[Value]) -> Result<Vec<Value>, String> {
    fn choices(field: &Value) -> impl Iterator<Item = &Value> {
        field.earlier.iter().chain([field])
    }
    if let [field] = fields {
        let alone = |Value { text, origin, .. }: &Value| Value {
            text: text.clone(),
            origin: origin.clone(),
            earlier: Vec::new(),
        };
        return Ok(choices(field).filter(|value| !value.text.is_empty()).map(alone).collect());
    }
    let mut combinations = vec![Vec::new()];
    for field in fields {
        if combinations.len() * (field.earlier.len() + 1) > MAX_COMBINATIONS {
            return Err("it repeats the names of its key too often".into());
        }
        combinations = (combinations.iter())
            .flat_map(|start| choices(field).map(|value| [start, &[&value.text][..]].concat()))
            .collect();
    }
    combinations.retain(|texts| texts.iter().any(|text| !text.is_empty()));
    let join = |texts: Vec<&Vec<u8>>| {
        let mut key = Value::default();
        _ = compound::append(&mut key.text, texts.into_iter());
        key
    };
    Ok(combinations.into_iter().map(join).collect())
}
