//! The routes by which guards on many machines share a filter. Each is one method of [`Guarding`] on
//! the served filter, so other programs take part too.

use maybeset::integration::{Guarding, Holder, NextSecret};

use super::snapshot::receive;
use crate::http::call::{Call, Reply};
use crate::http::response::{self, BINARY, TEXT};
use crate::model::{Error, Result};

const ID: &str = "32 hexadecimal digits";

fn id(call: &Call) -> Result<Holder> {
    call.query().required("id", ID, |text| text.parse().ok())
}

/// Answers with 1 or 0.
async fn ask(
    call: Call,
    question: impl FnOnce(&dyn Guarding) -> maybeset::Result<bool> + Send + 'static,
) -> Reply {
    let answer = call.write_without_body(|writer| Ok(question(writer.guarding()?)?)).await?;
    Ok(response::flags(&[answer]))
}

pub async fn mark(call: Call) -> Reply {
    let expected = "unknown, unfilled, filled, incomplete or bypassed";
    let trust = call.query().required("trust", expected, |text| text.parse().ok())?;
    call.write_without_body(move |writer| writer.write_for_guard(|filter| filter.mark(trust)))
        .await?;
    Ok(response::empty())
}

pub async fn begin_write(call: Call) -> Reply {
    let (id, lease) = (id(&call)?, call.query().lease()?);
    ask(call, move |filter| filter.begin_write(id, lease)).await
}

pub async fn end_write(call: Call) -> Reply {
    let id = id(&call)?;
    ask(call, move |filter| filter.end_write(id)).await
}

pub async fn open_writes(call: Call) -> Reply {
    let ids = call.write_without_body(|writer| Ok(writer.guarding()?.open_writes()?)).await?;
    Ok(response::new(TEXT, ids.iter().map(|id| format!("{id}\n")).collect::<String>()))
}

/// The secret is in the body, since proxies log URLs.
pub async fn start_rebuild(call: Call) -> Reply {
    let (id, lease) = (id(&call)?, call.query().lease()?);
    let (service, name, body, _memory) = call.read_body().await?;
    let secret = body.bytes[..].try_into().map(NextSecret);
    let secret = secret.map_err(|_| Error::invalid("expected a secret of 16 bytes as the body"))?;
    let started = service.write(&name, move |writer| {
        writer.write_for_guard(|filter| filter.start_rebuild(id, secret, lease))
    });
    Ok(response::flags(&[started.await?]))
}

pub async fn renew_rebuild(call: Call) -> Reply {
    let (id, lease) = (id(&call)?, call.query().lease()?);
    ask(call, move |filter| filter.renew_rebuild(id, lease)).await
}

pub async fn records(call: Call) -> Reply {
    let id = id(&call)?;
    let page = call.query().required("page", "a number from 0", |text| text.parse().ok())?;
    let records =
        call.write_without_body(move |writer| Ok(writer.guarding()?.records(id, page)?));
    Ok(response::new(BINARY, records.await?))
}

pub async fn finish_rebuild(call: Call) -> Reply {
    let id = id(&call)?;
    let finished = receive(call, true, move |service, name, received| {
        service.catalog.finish_rebuild(name, id, received)
    });
    Ok(response::flags(&[finished.await?]))
}

pub async fn cancel_rebuild(call: Call) -> Reply {
    let id = call.query().parsed("id", ID, |text| text.parse().ok())?;
    call.write_without_body(move |writer| {
        writer.write_for_guard(|filter| filter.cancel_rebuild(id))
    })
    .await?;
    Ok(response::empty())
}
