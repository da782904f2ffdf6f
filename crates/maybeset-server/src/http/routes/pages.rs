//! The routes for those who watch the server.

use axum::http::header::CONTENT_SECURITY_POLICY;

use crate::http::call::{Call, Reply};
use crate::http::metrics::{Exposition, render_commands};
use crate::http::response::{self, TEXT, with_header};
use crate::model::blocking;

/// The page loads nothing, talks to this server alone, and cannot be framed.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'";

/// It holds no data, and so needs no token: its script asks `/filters`.
pub async fn status() -> Reply {
    let page = response::new("text/html; charset=utf-8", include_str!("status.html"));
    Ok(with_header(page, CONTENT_SECURITY_POLICY, POLICY))
}

pub async fn health() -> Reply {
    Ok(response::new(TEXT, "ok\n"))
}

/// It needs no token, so its refusal names no filter.
pub async fn ready(call: Call) -> Reply {
    call.front.service.expect_ready()?;
    health().await
}

pub async fn metrics(Call { front, access, .. }: Call) -> Reply {
    let text = blocking(move || {
        let mut out = Exposition::default();
        front.requests.render(&mut out);
        if let Some(commands) = &front.commands {
            render_commands(commands, &mut out);
        }
        front.samples.render(&front.service, &access, &mut out)?;
        Ok(out.into_text())
    });
    Ok(response::new("text/plain; version=0.0.4; charset=utf-8", text.await?))
}
