//! The least that a compaction of some Parquet files can cost, on all cores.
//!
//! `floor copy FOLDER OUTPUT` copies their bytes into one synced file for each core. `floor codec
//! FOLDER OUTPUT` decompresses each page and compresses it again with zstd at level 3, and writes nothing.

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::{Compressor, Decompressor};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Outcome<()> {
    let [_, kind, folder, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give `copy` or `codec`, a table's folder and an empty one".into());
    };
    let files = Mutex::new(parquet_files(Path::new(folder))?);
    let next = || files.lock().ok()?.pop();
    let work = |core: usize| -> Outcome<()> {
        let mut copy = File::create(Path::new(output).join(core.to_string()))?;
        let mut codec = Codec {
            decompressor: Decompressor::new()?,
            compressor: Compressor::new(3)?,
            buffers: Default::default(),
        };
        while let Some(file) = next() {
            match kind.as_str() {
                "copy" => drop(std::io::copy(&mut File::open(file)?, &mut copy)?),
                _ => codec.pass(fs::read(file)?.into())?,
            }
        }
        Ok(copy.sync_all()?)
    };
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|core| scope.spawn(move || work(core))));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
    })
}

fn parquet_files(folder: &Path) -> Outcome<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(parquet_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "parquet") {
            files.push(path);
        }
    }
    Ok(files)
}

struct Codec {
    decompressor: Decompressor<'static>,
    compressor: Compressor<'static>,
    buffers: [Vec<u8>; 2],
}

impl Codec {
    fn pass(&mut self, file: Bytes) -> Outcome<()> {
        const LARGEST_PAGE: usize = 16 << 20;
        let [raw, stored] = &mut self.buffers;
        for group in ParquetMetaDataReader::new().parse_and_finish(&file)?.row_groups() {
            for chunk in group.columns() {
                // So that the reader hands pages over as they are stored, and one context serves all.
                let chunk = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
                let rows = group.num_rows() as usize;
                for page in
                    SerializedPageReader::new(file.clone().into(), &chunk.build()?, rows, None)?
                {
                    for buffer in [&mut *raw, &mut *stored] {
                        buffer.clear();
                        buffer.reserve(LARGEST_PAGE);
                    }
                    let page = page?;
                    let levels = match page {
                        Page::DataPageV2 { is_compressed: false, .. } => continue,
                        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                            def_levels_byte_len + rep_levels_byte_len
                        }
                        _ => 0,
                    };
                    self.decompressor
                        .decompress_to_buffer(&page.buffer()[levels as usize..], raw)?;
                    self.compressor.compress_to_buffer(raw, stored)?;
                }
            }
        }
        Ok(())
    }
}
