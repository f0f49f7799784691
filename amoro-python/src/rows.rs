//! Rows and schemas through the Arrow PyCapsule interface.

use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use amoro::{Context, Error, Result};
use arrow_array::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pyarrow::FromPyArrow;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use futures::future::BoxFuture;
use futures::{TryStreamExt, stream};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use crate::engine::Engine;
use crate::errors::raise;

#[pyclass(frozen, module = "amoro._native")]
pub struct Schema(pub SchemaRef);

#[pymethods]
impl Schema {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(self.0.as_ref()).map_err(|e| raise(e.into()))?;
        PyCapsule::new(py, schema, Some(c"arrow_schema".into()))
    }

    /// Each column's name and type, and whether it allows nulls.
    fn columns(&self) -> Vec<(String, String, bool)> {
        let fields = self.0.fields().iter();
        fields
            .map(|field| {
                (
                    field.name().clone(),
                    amoro::internal::spelling::type_name(field),
                    field.is_nullable(),
                )
            })
            .collect()
    }
}

type Reopen = Box<dyn Fn(Context) -> BoxFuture<'static, Result<amoro::Rows>> + Send + Sync>;

struct Source {
    engine: Arc<Engine>,
    schema: SchemaRef,
    /// For the first consumer that reads. DuckDB asks for streams that it never reads.
    unread: Mutex<Option<amoro::Rows>>,
    reopen: Option<Reopen>,
}

#[pyclass(frozen, module = "amoro._native")]
pub struct Rows(Arc<Source>);

impl Rows {
    /// With no `reopen`, they can be read once.
    pub fn new(engine: Arc<Engine>, rows: amoro::Rows, reopen: Option<Reopen>) -> Self {
        Self(Arc::new(Source {
            engine,
            schema: rows.schema().clone(),
            unread: Mutex::new(Some(rows)),
            reopen,
        }))
    }
}

#[pymethods]
impl Rows {
    fn schema(&self) -> Schema {
        Schema(self.0.schema.clone())
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = Reader {
            source: self.0.clone(),
            rows: None,
            has_ended: false,
            caller: std::thread::current().id(),
        };
        PyCapsule::new(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            Some(c"arrow_array_stream".into()),
        )
    }
}

struct Reader {
    source: Arc<Source>,
    rows: Option<amoro::Rows>,
    has_ended: bool,
    /// The Python thread that asked for the stream. No other may wait for the GIL.
    caller: ThreadId,
}

impl Reader {
    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let (source, begun) = (self.source.clone(), self.rows.take());
        let mut call = self.source.engine.start(|context| async move {
            let mut rows =
                match (begun.or_else(|| source.unread.lock().ok()?.take()), &source.reopen) {
                    (Some(rows), _) => rows,
                    (None, Some(reopen)) => reopen(context.uncancellable()).await?,
                    (None, None) => {
                        return Err(Error::invalid(
                            "these rows can be read once; keep them in a pyarrow.table",
                        ));
                    }
                };
            if *rows.schema() != source.schema {
                return Err(Error::conflict("the table's columns have changed; scan it again"));
            }
            Ok((context.unless_cancelled(rows.try_next()).await?, rows))
        })?;
        loop {
            if self.is_interrupted() {
                call.cancel();
            }
            if let Some(ended) = call.poll() {
                let (batch, rows) = ended?;
                self.rows = Some(rows);
                return Ok(batch);
            }
        }
    }

    /// A C stream cannot carry an exception, so a signal's is raised again when Python goes on.
    fn is_interrupted(&self) -> bool {
        let check = |py: Python<'_>| {
            py.check_signals().map_err(|raised| raise_later(&raised.get_type(py))).is_err()
        };
        std::thread::current().id() == self.caller && Python::attach(check)
    }
}

/// No Python function can do this, since it would be raised before that returned.
fn raise_later(kind: &Bound<'_, PyType>) -> PyResult<()> {
    let (ctypes, thread) =
        (kind.py().import("ctypes")?, kind.py().import("_thread")?.call_method0("get_ident")?);
    let arguments =
        (ctypes.call_method1("c_ulong", (thread,))?, ctypes.call_method1("py_object", (kind,))?);
    ctypes.getattr("pythonapi")?.getattr("PyThreadState_SetAsyncExc")?.call1(arguments).map(drop)
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        // The C interface cannot carry this character in a message.
        let external =
            |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', " ").into());
        let next = self.read().map_err(external).transpose();
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.source.schema.clone()
    }
}

fn need(object: &Bound<'_, PyAny>, method: &str, example: &str) -> PyResult<()> {
    match object.hasattr(method)? {
        true => Ok(()),
        false => Err(PyTypeError::new_err(format!(
            "expected {example}, not {}",
            object.get_type().name()?
        ))),
    }
}

pub fn import_schema(object: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    if !object.hasattr("__arrow_c_schema__")? && object.hasattr("__arrow_c_stream__")? {
        return Ok(ArrowArrayStreamReader::from_pyarrow_bound(object)?.schema());
    }
    need(object, "__arrow_c_schema__", "an Arrow schema or table")?;
    arrow_schema::Schema::from_pyarrow_bound(object).map(Arc::new)
}

pub fn import_rows(object: &Bound<'_, PyAny>) -> PyResult<amoro::Rows> {
    need(object, "__arrow_c_stream__", "Arrow rows, such as a table of PyArrow, Polars or pandas")?;
    let reader = ArrowArrayStreamReader::from_pyarrow_bound(object)?;
    let unreadable = |cause: String| Error::invalid("cannot read the rows").with_source(cause);
    // The producer may block, or need the GIL.
    let next = move |mut reader: ArrowArrayStreamReader| async move {
        let read = tokio::task::spawn_blocking(move || {
            reader.next().transpose().map(|batch| batch.map(|batch| (batch, reader)))
        });
        read.await.map_err(|e| unreadable(e.to_string()))?.map_err(|e| unreadable(e.to_string()))
    };
    Ok(amoro::Rows::new(reader.schema(), stream::try_unfold(reader, next)))
}
