//! An S3 table bucket, through the service's own API.

use amoro_api::internal::unless_missing;
use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Location, NewTable, Properties, Result, TableName,
};
use amoro_connectors::http::{Client, Request, all_pages, escape};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::aws;
use super::backend::{Deleter, lacks, one_level};
use super::{Backend, Head, IcebergCatalog, Swap};
use crate::create::first_metadata;
use crate::metadata::Metadata;

pub(super) struct S3Tables {
    client: Client,
    /// The bucket's ARN, escaped.
    bucket: String,
}

impl S3Tables {
    pub fn new(config: &mut CatalogConfig) -> Result<Self> {
        let arn = config.required("warehouse")?.to_owned();
        let ["arn", _, "s3tables", region, _, _] = arn.split(':').collect::<Vec<_>>()[..] else {
            return Err(Error::invalid(
                "`warehouse` must look like arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME",
            ));
        };
        config.options.entry("client.region".into()).or_insert(region.into());
        Ok(Self { client: aws::client(config, "s3tables", &["warehouse"])?, bucket: escape(&arn) })
    }

    async fn call(&self, request: Request) -> Result<Value> {
        self.client.json(&self.client.send(&request).await?)
    }

    fn in_namespace(&self, root: &str, namespace: &[String]) -> Result<String> {
        Ok(format!("/{root}/{}/{}", self.bucket, escape(one_level(namespace)?)))
    }

    fn about(&self, method: &str, name: &TableName, ending: &str) -> Result<Request> {
        Ok(Request::new(
            method,
            format!(
                "{}/{}{ending}",
                self.in_namespace("tables", name.namespace())?,
                escape(name.name())
            ),
        ))
    }

    async fn entry(&self, name: &TableName) -> Result<Value> {
        self.call(self.about("GET", name, "/metadata-location")?).await
    }

    async fn list(&self, root: &str, namespace: Option<&str>) -> Result<Vec<Value>> {
        let request = Request::new("GET", format!("/{root}/{}", self.bucket))
            .with_query("namespace", namespace);
        all_pages(root, "continuationToken", |token| {
            self.call(request.clone().with_query("continuationToken", token.as_deref()))
        })
        .await
    }

    async fn update(&self, name: &TableName, entry: &Value, pointer: &str) -> Result<Swap> {
        let body = json!({"versionToken": entry["versionToken"], "metadataLocation": pointer});
        let request = self.about("PUT", name, "/metadata-location")?.with_json(&body);
        Ok(match self.client.send(&request).await {
            Ok(response) if response.status == 200 => Swap::Done,
            Ok(response) if response.status == 409 => Swap::Lost,
            Ok(response) => self.client.error(&response).into(),
            Err(error) => error.into(),
        })
    }
}

#[async_trait]
impl Backend for S3Tables {
    async fn namespaces(&self, _: &Context) -> Result<Vec<Vec<String>>> {
        let entries = self.list("namespaces", None).await?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(vec![entry["namespace"][0].as_str()?.into()]))
            .collect())
    }

    async fn namespace(&self, namespace: &[String], _: &Context) -> Result<Option<Properties>> {
        Ok(unless_missing(
            self.call(Request::new("GET", self.in_namespace("namespaces", namespace)?)).await,
        )?
        .map(|_| Properties::new()))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        if !properties.is_empty() {
            return Err(lacks("properties of namespaces"));
        }
        let request = Request::new("PUT", format!("/namespaces/{}", self.bucket));
        self.call(request.with_json(&json!({"namespace": [one_level(namespace)?]}))).await.map(drop)
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        self.call(Request::new("DELETE", self.in_namespace("namespaces", namespace)?))
            .await
            .map(drop)
    }

    async fn tables(&self, namespace: &[String], _: &Context) -> Result<Vec<String>> {
        let entries = self.list("tables", Some(one_level(namespace)?)).await?;
        Ok(entries.iter().filter_map(|entry| Some(entry["name"].as_str()?.into())).collect())
    }

    async fn head(&self, name: &TableName, _: &Context) -> Result<Option<Head>> {
        let head = |entry: Value| match entry["metadataLocation"].as_str() {
            Some(pointer) => Head::at(pointer.into()),
            None => Err(Error::unsupported(format!(
                "`{name}` has a name but no schema yet; give it one with another engine"
            ))),
        };
        unless_missing(self.entry(name).await)?.map(head).transpose()
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let body = json!({"newNamespaceName": one_level(to.namespace())?, "newName": to.name()});
        self.call(self.about("PUT", from, "/rename")?.with_json(&body)).await.map(drop)
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.call(self.about("DELETE", name, "")?).await.map(drop)
    }

    async fn move_pointer(
        &self,
        name: &TableName,
        from: &str,
        to: &str,
        _: [&Metadata; 2],
    ) -> Result<Swap> {
        let entry = self.entry(name).await?;
        if entry["metadataLocation"] == from {
            self.update(name, &entry, to).await
        } else {
            Ok(Swap::Lost)
        }
    }

    fn deleter(&self) -> Deleter {
        Deleter::Service
    }

    /// The service picks the location, so the entry comes before the metadata.
    async fn create(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let request = Request::new("PUT", self.in_namespace("tables", name.namespace())?);
        self.call(request.with_json(&json!({"name": name.name(), "format": "ICEBERG"}))).await?;
        let filled = async {
            let entry = self.entry(name).await?;
            let location = entry["warehouseLocation"].as_str().ok_or_else(|| {
                Error::new(ErrorKind::Storage, "the service gave the table no location")
            })?;
            let first =
                first_metadata(&Location::parse(location)?, table, &catalog.config.table_defaults)?;
            let path = first.new_path(0);
            context.storage().write(&Location::parse(&path)?, first.bytes).await?;
            self.update(name, &entry, &path).await
        };
        match filled.await.unwrap_or_else(Swap::Refused) {
            Swap::Done => Ok(()),
            Swap::Lost => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("another writer has set `{name}` up meanwhile"),
            )),
            Swap::Unknown(error) => Err(error),
            Swap::Refused(error) => self.drop_table(name).await.and(Err(error)),
        }
    }
}
