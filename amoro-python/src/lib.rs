//! The module `amoro._native`. Options and results cross as JSON and rows as Arrow capsules; the
//! package's Python gives them names and types.

mod engine;
mod errors;
mod remote;
mod rows;
mod sdk;
mod table;

use pyo3::prelude::*;

/// Runs the `amoro` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| amoro_cli::main(arguments))
}

/// An age or a time, as the JSON that actions take.
#[pyfunction]
fn parse_moment(text: &str, is_of_rows: bool) -> PyResult<String> {
    let moment = if is_of_rows { amoro::Moment::parse_for_rows(text) } else { text.parse() };
    Ok(errors::to_json(&moment.map_err(errors::raise)?))
}

#[pyfunction]
fn parse_size(text: &str) -> PyResult<u64> {
    amoro::units::parse_size(text).map_err(errors::raise)
}

#[pyfunction]
fn format_size(bytes: u64) -> String {
    amoro::units::format_size(bytes)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(parse_moment, module)?)?;
    module.add_function(wrap_pyfunction!(parse_size, module)?)?;
    module.add_function(wrap_pyfunction!(format_size, module)?)?;
    module.add_class::<sdk::Sdk>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<rows::Schema>()
}
