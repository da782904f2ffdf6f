//! The OpenAPI document. Its paths, methods and grades come from the table of routes, and the rest
//! from `openapi.json`, whose `operations` are listed by the routes' ids.

use axum::response::Response;
use serde_json::{Value, json};

use super::{Call, ROUTES};
use crate::body;
use crate::refusal::Result;

pub async fn document(call: Call) -> Result<Response> {
    let mut document: Value =
        serde_json::from_str(include_str!("openapi.json")).expect("it is JSON");
    let mut operations =
        document.as_object_mut().and_then(|all| all.shift_remove("operations")).unwrap_or_default();
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for route in &ROUTES {
        let mut operation = operations[route.id].take();
        operation["operationId"] = route.id.into();
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Refusal"});
        if let Some(grade) = route.grade.filter(|_| call.service.access.needs_token()) {
            operation["security"] = json!([{"token": [grade.name()]}]);
        }
        let path = &mut document["paths"][route.path];
        if route.path.contains("{name}") {
            path["parameters"] = json!([{"$ref": "#/components/parameters/name"}]);
        }
        path[route.method.as_str().to_lowercase()] = operation;
    }
    Ok(body::json(&document))
}
