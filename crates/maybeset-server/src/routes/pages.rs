//! The routes for those who watch the server.

use axum::http::header::{CONTENT_SECURITY_POLICY, HeaderValue};
use axum::response::Response;

use super::Call;
use crate::refusal::Result;
use crate::service::blocking;
use crate::{body, metrics};

/// The page loads nothing, talks to this server alone, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";

/// It holds no data, and so needs no token: its script asks `/filters`.
pub async fn status() -> Result<Response> {
    let mut response = body::response("text/html; charset=utf-8", include_str!("status.html"));
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Ok(response)
}

pub async fn health() -> Result<Response> {
    Ok(body::response(body::TEXT, "ok\n"))
}

pub async fn metrics(call: Call) -> Result<Response> {
    let text = blocking(move || metrics::render(&call.service)).await?;
    Ok(body::response("text/plain; version=0.0.4; charset=utf-8", text))
}
