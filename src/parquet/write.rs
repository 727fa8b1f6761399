//! Writes a file of flat columns, as blocks of bytes for the caller to store in turn.

use rayon::prelude::*;

use super::chunk::{Cells, Encoded, Encoder, integer, long};
use super::thrift::Value;
use super::{MAGIC, codec, encoding, repetition};
use crate::error::require;
use crate::machine::pieces;
use crate::table::Column;
use crate::{Error, Result, Stop};

/// As in Polars.
const GROUP_ROWS: usize = 1 << 18;

pub struct Writer {
    footer: Value,
    /// The name and the physical type of each column.
    leaves: Vec<(Value, i64)>,
    groups: Vec<Value>,
    rows: usize,
    /// The bytes that have been given.
    size: usize,
}

impl Writer {
    /// Takes a Parquet file without rows, whose schema and metadata the new one gets.
    pub fn new(template: &[u8]) -> Result<Self> {
        let parse = || {
            let (rest, len) = template.strip_suffix(MAGIC)?.split_last_chunk()?;
            let start = rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?;
            let footer = Value::parse(&mut &rest[start..])?;
            let leaf = |element: &Value| {
                (element.integer(3)? == repetition::OPTIONAL).then_some(())?;
                Some((element.field(4)?.clone(), element.integer(1)?))
            };
            let leaves = footer.list(2)?.get(1..)?.iter().map(leaf).collect::<Option<_>>()?;
            Some(Self { footer, leaves, groups: Vec::new(), rows: 0, size: 0 })
        };
        parse().ok_or_else(|| Error::Invalid("The template is no flat Parquet file.".into()))
    }

    /// The bytes of more rows. A column of codes comes with the text that each stands for.
    pub fn write(&mut self, columns: &[(Column, Option<Column>)], stop: &Stop) -> Result<Vec<u8>> {
        require(columns.len() == self.leaves.len(), "The rows have other columns than the file.")?;
        let rows = columns.first().map_or(0, |(cells, _)| cells.len());
        require(columns.iter().all(|(c, _)| c.len() == rows), "The columns differ in length.")?;
        let groups = pieces(0..rows, rows.div_ceil(rows.div_ceil(GROUP_ROWS).max(1)).max(1));
        let tasks = groups.clone().flat_map(|rows| {
            let typed = columns.iter().zip(&self.leaves);
            typed.map(move |((column, values), &(_, physical))| Cells {
                column,
                values: values.as_ref(),
                physical,
                rows: rows.clone(),
            })
        });
        let encode = |encoder: &mut Encoder, cells: Cells| encoder.encode(&cells, stop);
        let tasks = tasks.collect::<Vec<_>>().into_par_iter().with_max_len(2);
        let chunks = tasks.map_init(Encoder::default, encode).collect::<Result<Vec<_>>>()?;

        let mut bytes = self.opening();
        bytes.reserve(chunks.iter().map(|c| c.dictionary.bytes.len() + c.data.bytes.len()).sum());
        for (rows, chunks) in groups.zip(chunks.chunks(columns.len().max(1))) {
            let (start, mut described) = (self.size + bytes.len(), Vec::new());
            for (chunk, leaf) in chunks.iter().zip(&self.leaves) {
                described.push(describe(chunk, leaf, rows.len(), self.size + bytes.len()));
                bytes.extend(&chunk.dictionary.bytes);
                bytes.extend(&chunk.data.bytes);
            }
            self.groups.push(Value::Struct(vec![
                (1, Value::List(described)),
                (2, long(chunks.iter().map(Encoded::uncompressed).sum())),
                (3, long(rows.len())),
                (5, long(start)),
                (6, long(self.size + bytes.len() - start)),
            ]));
        }
        (self.rows, self.size) = (self.rows + rows, self.size + bytes.len());
        Ok(bytes)
    }

    /// The last bytes of the file.
    pub fn finish(&self) -> Vec<u8> {
        let (mut footer, mut bytes) = (self.footer.clone(), self.opening());
        let (start, writer) = (bytes.len(), concat!("tirai version ", env!("CARGO_PKG_VERSION")));
        footer.set(3, long(self.rows));
        footer.set(4, Value::List(self.groups.clone()));
        footer.set(6, Value::Binary(writer.into()));
        footer.write(&mut bytes);
        bytes.extend(((bytes.len() - start) as u32).to_le_bytes());
        bytes.extend(MAGIC);
        bytes
    }

    fn opening(&self) -> Vec<u8> {
        if self.size == 0 { MAGIC.to_vec() } else { Vec::new() }
    }
}

/// The footer's entry for a chunk that lies at `start`.
fn describe(chunk: &Encoded, (name, physical): &(Value, i64), rows: usize, start: usize) -> Value {
    let (dictionary, data) = (chunk.dictionary.bytes.len(), chunk.data.bytes.len());
    let mut encodings = vec![integer(encoding::PLAIN), integer(encoding::RLE)];
    encodings.extend((dictionary > 0).then(|| integer(encoding::RLE_DICTIONARY)));
    let mut meta = vec![
        (1, integer(*physical)),
        (2, Value::List(encodings)),
        (3, Value::List(vec![name.clone()])),
        (4, integer(codec::ZSTD)),
        (5, long(rows)),
        (6, long(chunk.uncompressed())),
        (7, long(dictionary + data)),
        (9, long(start + dictionary)),
    ];
    meta.extend((dictionary > 0).then(|| (11, long(start))));
    let mut statistics = vec![(3, long(chunk.nulls))];
    if let Some([least, greatest]) = chunk.bounds.clone() {
        statistics.extend([(5, Value::Binary(greatest)), (6, Value::Binary(least))]);
    }
    meta.push((12, Value::Struct(statistics)));
    Value::Struct(vec![(2, long(0)), (3, Value::Struct(meta))])
}
