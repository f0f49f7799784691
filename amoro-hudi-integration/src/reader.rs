//! Turns file slices into what the optimizer merges.

use std::sync::Arc;

use amoro_api::{Context, Result, StoredFile};
use amoro_optimizer::avro::RowDecoder;
use amoro_optimizer::overlay::{self, Changes, Overlay};
use amoro_optimizer::{Codec, DataFile, Filter, Footer, Inputs, Projection};
use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::log::{self, Block, BlockKind, Replay};
use crate::ranking::Ranking;
use crate::schema::TableSchema;
use crate::settings::LOG_ORDER;
use crate::state::State;
use crate::view::Slice;

/// Reads a table as of one instant.
#[derive(Clone)]
pub(crate) struct Reader {
    pub state: Arc<State>,
    pub schema: Arc<TableSchema>,
    pub until: Option<String>,
    pub context: Context,
}

/// A slice whose footer and block headers were read.
pub(crate) struct Opened {
    pub base: Option<DataFile>,
    pub codec: Option<Codec>,
    pub replay: Replay,
}

/// Work for a thread of the context.
type Decoding = Box<dyn FnOnce() -> Result<Changes> + Send>;

impl Reader {
    pub async fn new(state: &Arc<State>, until: Option<String>, context: &Context) -> Result<Self> {
        let schema = state.schema(until.as_deref(), context).await?;
        Ok(Self { state: state.clone(), schema, until, context: context.clone() })
    }

    pub async fn base_file(&self, file: &StoredFile) -> Result<(DataFile, Footer)> {
        let mut file = DataFile::new(file.location.clone(), file.bytes, 0);
        let footer = Footer::read(&file, &self.context).await?;
        file.records = footer.records;
        file.schema = Some(self.schema.stored.clone());
        Ok((file, footer))
    }

    pub async fn open(&self, slice: &Slice) -> Result<Opened> {
        let (base, codec) = match &slice.base {
            Some(file) => {
                self.base_file(file).await.map(|(file, footer)| (Some(file), footer.codec))?
            }
            None => (None, None),
        };
        let replay =
            Replay::read(&slice.logs, &self.state, self.until.as_deref(), &self.context).await?;
        Ok(Opened { base, codec, replay })
    }

    pub fn ranking(&self) -> Result<Arc<Ranking>> {
        Ranking::new(&self.state, &self.schema)
    }

    /// For all columns. It fails where Hudi's releases would merge differently.
    pub fn overlay_to_rewrite(&self) -> Result<Overlay> {
        let ranking = self.ranking()?;
        let overlay = Overlay::new(self.schema.file.clone(), ranking.clone());
        Ok(match ranking.is_disputed {
            true => overlay.refusing_disorder(format!(
                "a later log record has a lower ordering value than an earlier one, where Hudi 0.x keeps the earlier and 1.x the later; set {} to ordering-field or to written",
                LOG_ORDER.key()
            )),
            false => overlay,
        })
    }

    /// The slice for an [`Overlay`] that reads `columns`.
    pub fn changes_to(
        &self,
        base: Option<DataFile>,
        blocks: Vec<Block>,
        columns: &[FieldRef],
    ) -> Result<overlay::Slice> {
        let ranking = self.ranking()?;
        let context = self.context.clone();
        let projection = self.schema.file.with_schema(ranking.with_own_columns(columns));
        let change_bytes = blocks.iter().map(|block| block.content.end - block.content.start).sum();
        let reader = self.clone();
        let lots = stream::iter(blocks)
            .then(move |block| reader.clone().lots(block, projection.clone(), ranking.clone()));
        let decode = move |decode: Decoding| {
            let context = context.clone();
            async move { context.compute(decode).await }
        };
        let changes = lots
            .try_flatten()
            .map_ok(decode)
            .try_buffered(self.context.threads().min(4) + 1)
            .boxed();
        Ok(overlay::Slice { base, changes, change_bytes })
    }

    async fn lots(
        self,
        block: Block,
        projection: Projection,
        ranking: Arc<Ranking>,
    ) -> Result<BoxStream<'static, Result<Decoding>>> {
        let context = &self.context;
        let location = block.location.clone();
        let lots: BoxStream<'static, Result<Decoding>> = match block.kind {
            BlockKind::Delete => {
                let content = block.read(block.content.start, u64::MAX, context).await?;
                stream::iter([Ok(
                    Box::new(move || ranking.deletes(&log::deletes(&content)?)) as Decoding
                )])
                .boxed()
            }
            BlockKind::Parquet => {
                let mut file = block.as_file(context).await?;
                file.schema = Some(self.schema.stored.clone());
                let schema = projection.schema.clone();
                let inputs = Inputs { projection, files: vec![file], deletes: Vec::new() };
                let upserts = move |rows| {
                    let ranking = ranking.clone();
                    Box::new(move || ranking.upserts(rows)) as Decoding
                };
                amoro_optimizer::scan(schema, vec![inputs], None, context).map_ok(upserts).boxed()
            }
            _ => {
                let decoder = Arc::new(RowDecoder::new(&block.schema()?, &projection));
                let upserts = move |(count, records): (usize, Vec<u8>)| {
                    let decoder = decoder.clone();
                    let ranking = ranking.clone();
                    Box::new(move || ranking.upserts(decoder.decode(count, &records)?)) as Decoding
                };
                log::avro_records(block, context).map_ok(upserts).boxed()
            }
        };
        let locate = move |decode: Decoding| {
            let location = location.clone();
            Box::new(move || decode().map_err(|e| e.context(location))) as Decoding
        };
        Ok(lots.map_ok(locate).boxed())
    }

    /// The merged rows of `slices`.
    pub fn rows(
        &self,
        slices: Vec<Slice>,
        columns: SchemaRef,
        filter: Option<Filter>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let opener = self.clone();
        let reader = self.clone();
        let open = move |slice: Slice| {
            let reader = opener.clone();
            async move { reader.open(&slice).await }
        };
        let merge = move |opened: Vec<Result<Opened>>| {
            let projection = reader.schema.file.with_schema(columns.clone());
            let context = &reader.context;
            let mut plain =
                Inputs { projection: projection.clone(), files: Vec::new(), deletes: Vec::new() };
            let mut streams = Vec::new();
            for opened in opened {
                let Opened { base, replay, .. } = opened?;
                replay.damage.iter().for_each(|damage| tracing::warn!("{damage}"));
                if replay.blocks.is_empty() {
                    plain.files.extend(base);
                    continue;
                }
                let read =
                    [&columns.fields()[..], filter.as_ref().map_or(&[], Filter::columns)].concat();
                let overlay = Overlay::new(projection.clone(), reader.ranking()?);
                let slice = reader.changes_to(base, replay.blocks, &read)?;
                streams.push(overlay.scan(slice, filter.clone().map(Arc::new), context).boxed());
            }
            streams.push(
                amoro_optimizer::scan(columns.clone(), vec![plain], filter.clone(), context)
                    .boxed(),
            );
            Ok::<_, amoro_api::Error>(stream::iter(streams).flatten())
        };
        stream::iter(slices)
            .map(open)
            .buffered(crate::REQUESTS)
            .chunks(crate::REQUESTS)
            .map(merge)
            .try_flatten()
            .boxed()
    }
}
