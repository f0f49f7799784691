//! What a request asks for, and the names in it.

use amoro_api::{CatalogRequest, Error, Result, TableName};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

const LEVEL_SEPARATOR: char = '\u{1f}';
/// What the SQL catalog and most filesystems hold.
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Config,
    ListNamespaces,
    CreateNamespace,
    LoadNamespace,
    NamespaceExists,
    AlterNamespace,
    DropNamespace,
    ListTables,
    CreateTable,
    RegisterTable,
    LoadTable,
    TableExists,
    CommitTable,
    DropTable,
    RenameTable,
    ReportMetrics,
}

/// Each with its method, and its path after `/v1/`.
const ROUTES: [(&str, &str, Operation); 16] = [
    ("GET", "config", Operation::Config),
    ("GET", "namespaces", Operation::ListNamespaces),
    ("POST", "namespaces", Operation::CreateNamespace),
    ("GET", "namespaces/{namespace}", Operation::LoadNamespace),
    ("HEAD", "namespaces/{namespace}", Operation::NamespaceExists),
    ("DELETE", "namespaces/{namespace}", Operation::DropNamespace),
    ("POST", "namespaces/{namespace}/properties", Operation::AlterNamespace),
    ("GET", "namespaces/{namespace}/tables", Operation::ListTables),
    ("POST", "namespaces/{namespace}/tables", Operation::CreateTable),
    ("POST", "namespaces/{namespace}/register", Operation::RegisterTable),
    ("GET", "namespaces/{namespace}/tables/{table}", Operation::LoadTable),
    ("HEAD", "namespaces/{namespace}/tables/{table}", Operation::TableExists),
    ("POST", "namespaces/{namespace}/tables/{table}", Operation::CommitTable),
    ("DELETE", "namespaces/{namespace}/tables/{table}", Operation::DropTable),
    ("POST", "namespaces/{namespace}/tables/{table}/metrics", Operation::ReportMetrics),
    ("POST", "tables/rename", Operation::RenameTable),
];

/// The routes as the configuration lists them, which leaves out its own.
pub(super) fn offered() -> Vec<String> {
    ROUTES[1..].iter().map(|(method, path, _)| format!("{method} /v1/{{prefix}}/{path}")).collect()
}

pub(super) struct Call<'a> {
    pub operation: Operation,
    request: &'a CatalogRequest,
    /// Still encoded, and empty where the route has none.
    namespace: &'a str,
    table: &'a str,
}

impl<'a> Call<'a> {
    pub fn parse(request: &'a CatalogRequest) -> Result<Self> {
        let path = request.path.strip_prefix("/v1/").unwrap_or_default();
        let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
        let fits = |pattern: &str| {
            let is_like =
                |(wanted, part): (&str, &&str)| wanted.starts_with('{') || wanted == *part;
            pattern.split('/').count() == parts.len() && pattern.split('/').zip(&parts).all(is_like)
        };
        let route = ROUTES.iter().find(|(method, path, _)| *method == request.method && fits(path));
        let (.., operation) = route.ok_or_else(|| {
            Error::unsupported(format!(
                "{request:?} is not supported; GET /v1/config lists the calls that are"
            ))
        })?;
        let [namespace, table] = [1, 3].map(|at| parts.get(at).copied().unwrap_or_default());
        Ok(Self { operation: *operation, request, namespace, table })
    }

    pub fn namespace(&self) -> Result<Vec<String>> {
        levels(&decode(self.namespace)?)
    }

    pub fn table(&self) -> Result<TableName> {
        TableName::new(self.namespace()?, decode(self.table)?)
    }

    /// The namespace to list, which has no levels if it is the catalog itself.
    pub fn parent(&self) -> Result<Vec<String>> {
        match self.parameter("parent")?.as_str() {
            "" => Ok(Vec::new()),
            // Some clients encode the separator twice.
            parent => levels(&parent.replace("%1F", "\u{1f}")),
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.parameter(key)?.to_lowercase().as_str() {
            "" | "false" => Ok(false),
            "true" => Ok(true),
            other => Err(Error::invalid(format!("`{key}` is `{other}`, not true or false"))),
        }
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.request.body)
            .map_err(|e| Error::invalid("the request's body is malformed").with_source(e))
    }

    fn parameter(&self, key: &str) -> Result<String> {
        let mut pairs = self.request.query.split('&').filter_map(|pair| pair.split_once('='));
        decode(pairs.find(|(name, _)| *name == key).map_or("", |(_, value)| value))
    }
}

/// Java writes a space as `+` in a path too, and all clients escape a real plus.
fn decode(text: &str) -> Result<String> {
    let spaced = text.replace('+', " ");
    let decoded = percent_decode_str(&spaced).decode_utf8();
    Ok(decoded.map_err(|_| Error::invalid(format!("`{text}` is not UTF-8")))?.into_owned())
}

fn levels(namespace: &str) -> Result<Vec<String>> {
    let levels: Vec<_> = namespace.split(LEVEL_SEPARATOR).map(str::to_owned).collect();
    TableName::check_namespace(&levels).map(|()| levels)
}

/// A dot would part the name, and engines disagree on what the other signs mean in a path.
pub(super) fn check_new_name(name: &str) -> Result<()> {
    let is_unsafe = |sign: char| sign.is_control() || ".%?#".contains(sign);
    match name.contains(is_unsafe) || name.len() > MAX_NAME_BYTES {
        true => Err(Error::invalid(format!(
            "{name:?} cannot be a new name, which has at most {MAX_NAME_BYTES} bytes and none of . % ? # or a control character"
        ))),
        false => Ok(()),
    }
}
