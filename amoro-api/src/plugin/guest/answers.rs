//! Turns each call into one of a [`Format`], a [`Catalog`] or a [`Table`].

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{formats, local, runtime};
use crate::plugin::abi::PluginFunction as F;
use crate::plugin::message::{Message, malformed};
use crate::plugin::object::Local;
use crate::plugin::stream;
use crate::{Catalog, Context, CredentialVendor, Format, Moment, Result, Table, TaskOutput};

pub(super) fn without_context(
    function: F,
    this: Option<&Local>,
    request: &Message,
) -> Result<Message> {
    let (vendor, reply) = (|| Local::get::<Arc<dyn CredentialVendor>>(this), Message::new());
    match function {
        F::Formats => {
            let declare = |format: &Arc<dyn Format>| json!({"name": format.name(), "capabilities": format.capabilities()});
            Ok(reply.with("formats", &formats().iter().map(declare).collect::<Vec<_>>()))
        }
        F::Cancel => Local::get(this).map(CancellationToken::cancel).map(|()| reply),
        F::Credentials => {
            let (scope, options) = vendor()?.options(&request.get("location")?);
            Ok(reply.with("scope", &scope).with("options", &options))
        }
        F::RenewCredentials => runtime()?.block_on(vendor()?.refresh()).map(|()| reply),
        _ => Err(malformed("the call has no context")),
    }
}

pub(super) async fn answer(
    function: F,
    this: Option<&Local>,
    request: Message,
    context: &Context,
) -> Result<Message> {
    if this.is_none() {
        let name: String = request.get("format")?;
        let format = formats().iter().find(|format| format.name() == name);
        let format = format.ok_or_else(|| malformed(format!("there is no format `{name}`")))?;
        return of_format(function, format.as_ref(), request, context).await;
    }
    match Local::get::<Arc<dyn Catalog>>(this) {
        Ok(catalog) => of_catalog(function, catalog.as_ref(), request, context).await,
        Err(_) => {
            of_table(function, Local::get::<Arc<dyn Table>>(this)?.as_ref(), request, context).await
        }
    }
}

fn misdirected(function: F) -> Result<Message> {
    Err(malformed(format!("{function:?} was called on a wrong object")))
}

async fn of_format(
    function: F,
    format: &dyn Format,
    request: Message,
    context: &Context,
) -> Result<Message> {
    let (location, reply) = (|| request.get("location"), Message::new());
    Ok(match function {
        F::Detect => reply.with("found", &format.detect(&location()?, context).await?),
        F::OpenTable => {
            let options = request.options("options")?;
            reply.with_object(local(format.open_table(&location()?, &options, context).await?))
        }
        F::CreateTable => {
            format.create_table(&location()?, &request.new_table()?, context).await?;
            reply
        }
        F::OpenCatalog => {
            reply.with_object(local(format.open_catalog(&request.catalog()?, context).await?))
        }
        _ => return misdirected(function),
    })
}

async fn of_catalog(
    function: F,
    catalog: &dyn Catalog,
    request: Message,
    context: &Context,
) -> Result<Message> {
    let (name, reply) = (|| request.get("name"), Message::new());
    Ok(match function {
        F::CatalogTables => reply.with("tables", &catalog.tables(context).await?),
        F::CatalogOpenTable => {
            let options = request.options("options")?;
            reply.with_object(local(catalog.open_table(&name()?, &options, context).await?))
        }
        F::CatalogCreateTable => {
            catalog.create_table(&name()?, &request.new_table()?, context).await?;
            reply
        }
        F::Namespaces => reply.with("namespaces", &catalog.namespaces(context).await?),
        F::NamespaceProperties => {
            let namespace: Vec<String> = request.get("namespace")?;
            reply.with("properties", &catalog.namespace_properties(&namespace, context).await?)
        }
        F::CatalogServe => {
            reply.with("reply", &catalog.serve(&request.get("request")?, context).await?)
        }
        F::CatalogAlter => {
            let (alteration, options) =
                (request.options("alteration")?, request.options("options")?);
            reply.with("report", &catalog.alter(&alteration, &options, context).await?)
        }
        _ => return misdirected(function),
    })
}

async fn of_table(
    function: F,
    table: &dyn Table,
    request: Message,
    context: &Context,
) -> Result<Message> {
    let (plan, outputs) = (|| request.get("plan"), || request.get::<Vec<TaskOutput>>("outputs"));
    let reply = Message::new();
    Ok(match function {
        F::Describe => reply.with_info(table.describe(context).await?)?,
        F::Snapshots => reply.with("snapshots", &table.snapshots(context).await?),
        F::Files => {
            let snapshot: Option<String> = request.get("snapshot")?;
            reply.with("files", &table.files(snapshot.as_deref(), context).await?)
        }
        F::Scan => {
            let rows = table.scan(&request.options("options")?, context).await?;
            reply.with_rows(stream::export(rows, runtime()?.handle().clone()))
        }
        F::Changes => {
            let changes = table.changes(&request.options("options")?, context).await?;
            let reply = reply.with("position", &changes.position).with("notes", &changes.notes);
            reply.with_rows(stream::export(changes.rows, runtime()?.handle().clone()))
        }
        F::Version => reply.with("version", &table.version(context).await?),
        F::Refs => reply.with("refs", &table.refs(context).await?),
        F::History => reply.with("history", &table.history(context).await?),
        F::SnapshotAsOf => {
            let moment = Moment::At(request.get("timestamp_ms")?);
            reply.with("snapshot", &table.snapshot_as_of(moment, context).await?)
        }
        F::Write => {
            let options = request.options("options")?;
            reply.with(
                "report",
                &table
                    .write(stream::import(request, "the host".into()).await?, &options, context)
                    .await?,
            )
        }
        F::Alter => {
            let (alterations, options) = (request.alterations()?, request.options("options")?);
            reply.with("report", &table.alter(&alterations, &options, context).await?)
        }
        F::Schedule => reply.with("schedule", &table.schedule(context).await?),
        F::Plan => reply.with("plan", &table.plan(&request.options("action")?, context).await?),
        F::Reserve => table.reserve(&plan()?, context).await.map(|()| reply)?,
        F::Execute => reply.with("output", &table.execute(&request.get("task")?, context).await?),
        F::Commit => reply.with("commit", &table.commit(&plan()?, &outputs()?, context).await?),
        F::Abort => table.abort(&plan()?, &outputs()?, context).await.map(|()| reply)?,
        _ => return misdirected(function),
    })
}
