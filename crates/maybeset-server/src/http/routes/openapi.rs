//! The OpenAPI document. Its paths, methods and grades come from the table of routes, and the options,
//! fields and error codes from the core's tables. The rest is in `openapi.json`, whose `operations`
//! are listed by the routes' ids. One that lists no responses takes keys and gives answers.

use maybeset::Code;
use maybeset::integration::{Field, INFO_FIELDS, OPTIONS, ValueType};
use serde_json::{Value, json};

use crate::http::call::{Call, Reply};
use crate::http::response;

pub async fn document(Call { front, .. }: Call) -> Reply {
    let mut document: Value =
        serde_json::from_str(include_str!("openapi.json")).expect("it is JSON");
    let mut operations =
        document.as_object_mut().and_then(|all| all.shift_remove("operations")).unwrap_or_default();
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for route in front.routes {
        let mut operation = operations[route.id].take();
        operation["operationId"] = route.id.into();
        if operation["responses"].is_null() {
            operation["requestBody"] = reference("requestBodies/Keys");
            operation["responses"]["200"] = reference("responses/Answers");
        }
        operation["responses"]["default"] = reference("responses/Refusal");
        if let Some(grade) = route.grade.filter(|_| front.service.tokens.are_required()) {
            operation["security"] = json!([{"token": [grade.name()]}]);
        }
        let path = &mut document["paths"][route.path];
        if route.path.contains("{name}") {
            path["parameters"] = json!([reference("parameters/name")]);
        }
        path[route.method.as_str().to_lowercase()] = operation;
    }
    let headers = document["components"]["responses"]["Answers"]["headers"].clone();
    document["components"]["responses"]["Filter"]["headers"] = headers;
    let schemas = &mut document["components"]["schemas"];
    add_properties(&mut schemas["Options"], OPTIONS, "enum");
    // A later release may describe a kind or a rule that this one does not know.
    add_properties(&mut schemas["Filter"], INFO_FIELDS, "examples");
    // A description has this field even where there is no age.
    schemas["Filter"]["properties"]["age"]["type"] = json!(["number", "null"]);
    let codes = Code::ALL.iter().map(|code| code.name());
    schemas["Refusal"]["properties"]["code"]["examples"] = codes.collect();
    Ok(response::json(&document))
}

fn reference(component: &str) -> Value {
    json!({"$ref": format!("#/components/{component}")})
}

/// `choices` is the keyword under which a field's possible values are listed.
fn add_properties<T: Default>(schema: &mut Value, fields: &[Field<T>], choices: &str) {
    for field in fields {
        let mut property = match field.value_type {
            ValueType::Flag => json!({"type": "boolean"}),
            ValueType::Whole(_) => json!({"type": "integer"}),
            ValueType::Number | ValueType::Rate => json!({"type": "number"}),
            ValueType::Duration => json!({"type": "number", "format": "seconds"}),
            ValueType::Text => json!({"type": "string"}),
            ValueType::List => json!({"type": "array", "items": {"type": "string"}}),
            ValueType::Choice(names) => json!({"type": "string", choices: names}),
            ValueType::Time => json!({"type": "string", "format": "date-time"}),
        };
        if !field.optional && (field.get)(&T::default()).is_none() {
            property["type"] = json!([property["type"], "null"]);
        }
        property["description"] = field.description.into();
        schema["properties"][field.name] = property;
    }
}
