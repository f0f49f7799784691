//! The server's side of Iceberg's REST catalog protocol, over any catalog that stores pointers.

mod answer;
mod commit;
mod create;
mod definition;
mod draft;
mod fence;
mod files;
mod namespaces;
mod requirements;
mod route;
mod secrets;
mod snapshots;
mod tables;
#[cfg(test)]
mod tests;

use amoro_api::{CatalogReply, CatalogRequest, Context, Error, ErrorKind, Location, Result};
use serde_json::json;

use super::IcebergCatalog;
use super::backend::Deleter;
use answer::{Answer, Refusal, ok};
use route::{Call, Operation};

/// A catalog, for the time of one request.
#[derive(Clone)]
struct Endpoint {
    catalog: IcebergCatalog,
    context: Context,
}

pub(super) async fn serve(
    catalog: &IcebergCatalog,
    request: &CatalogRequest,
    context: &Context,
) -> CatalogReply {
    let context = context.with_access(&catalog.access).uncancellable();
    let endpoint = Endpoint { catalog: catalog.clone(), context };
    let mut reply = endpoint.answer(request).await.unwrap_or_else(CatalogReply::from);
    if request.method == "HEAD" {
        reply.body.clear();
    }
    reply
}

impl Endpoint {
    async fn answer(&self, request: &CatalogRequest) -> Answer {
        use Operation::*;
        // Its server writes the metadata and vends credentials, so we could vouch for neither.
        if self.catalog.config.kind.eq_ignore_ascii_case("rest") {
            return Err(Refusal::unsupported(format!(
                "`{}` is a catalog of the type `rest`, which is not served again; point the engine at that catalog itself",
                self.catalog.config.name
            )));
        }
        let call = Call::parse(request)?;
        let _naming = match call.operation {
            CreateNamespace | AlterNamespace | DropNamespace | CreateTable | RegisterTable
            | RenameTable | DropTable => Some(self.catalog.naming.lock().await),
            _ => None,
        };
        match call.operation {
            Config => ok(&json!({"defaults": {}, "overrides": {}, "endpoints": route::offered()})),
            ListNamespaces => self.list_namespaces(call.parent()?).await,
            CreateNamespace => self.create_namespace(call.body()?).await,
            LoadNamespace => self.load_namespace(&call.namespace()?).await,
            NamespaceExists => self.namespace(&call.namespace()?).await.map(|_| answer::done()),
            AlterNamespace => self.alter_namespace(call.namespace()?, call.body()?).await,
            DropNamespace => self.drop_namespace(call.namespace()?).await,
            ListTables => self.list_tables(&call.namespace()?).await,
            CreateTable => self.create_table(call.namespace()?, call.body()?).await,
            RegisterTable => self.register_table(call.namespace()?, call.body()?).await,
            LoadTable => self.load_table(&call.table()?).await,
            TableExists => self.head(&call.table()?).await.map(|_| answer::done()),
            CommitTable => self.commit_table(call.table()?, call.body()?).await,
            DropTable => self.drop_table(call.table()?, call.flag("purgeRequested")?).await,
            RenameTable => self.rename_table(call.body()?).await,
            ReportMetrics => {
                call.body::<crate::metadata::RawObject>()?;
                self.head(&call.table()?).await.map(|_| answer::done())
            }
        }
    }

    /// Whether a table's name is its folder.
    fn is_filesystem(&self) -> bool {
        self.catalog.backend.deleter() == Deleter::ClientAlways
    }

    /// Whether the catalog gives each table its folder, as S3 Tables does.
    fn is_managed(&self) -> bool {
        self.catalog.backend.deleter() == Deleter::Service
    }

    fn warehouse(&self) -> Result<Option<Location>> {
        let given = self.catalog.config.option("warehouse").filter(|_| !self.is_managed());
        given.map(Location::parse).transpose()
    }
}

/// Whatever is wrong with what a client sent is the client's to correct.
fn blame_client(error: Error) -> Error {
    use ErrorKind::{Corrupt, NotFound, Unsupported};
    match error.kind() {
        Corrupt | NotFound | Unsupported => Error::invalid(error.to_string()),
        _ => error,
    }
}

/// The same JSON as another type.
fn reparse<T: serde::de::DeserializeOwned>(json: &impl serde::Serialize) -> Result<T> {
    serde_json::to_string(json)
        .and_then(|text| serde_json::from_str(&text))
        .map_err(|e| Error::invalid("it is malformed").with_source(e))
}
