//! A flat column as Arrow lays it out, and the one definition of when two cells are equal.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::error::require;
use crate::machine::prefetch;
use crate::{Error, Result};

/// A string of at most this many bytes is stored, padded with zeros, inside its view.
pub(super) const INLINE: u32 = 12;

/// Two cells of a column are in one class exactly when they are equal as `Cell`s:
/// null equals null, NaN equals NaN, and -0.0 equals 0.0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cell<'a> {
    Null,
    /// Up to 64 bits, with integers sign-extended.
    Word(i64),
    /// A 128-bit integer, or the view of an inline string.
    Wide(u128),
    /// A string longer than [`INLINE`].
    Long(&'a [u8]),
}

/// Unsigned integers are read as signed ones: that keeps equality, which is all that matters here.
pub(crate) enum Values {
    Null,
    Bool(BooleanBuffer),
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<u128>),
    F16(ScalarBuffer<u16>),
    F32(ScalarBuffer<f32>),
    F64(ScalarBuffer<f64>),
    Text(Text),
}

impl Values {
    /// The bytes of numbers. Any other values give none.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::I8(values) => values.inner(),
            Self::I16(values) => values.inner(),
            Self::I32(values) => values.inner(),
            Self::I64(values) => values.inner(),
            Self::I128(values) => values.inner(),
            Self::F16(values) => values.inner(),
            Self::F32(values) => values.inner(),
            Self::F64(values) => values.inner(),
            Self::Null | Self::Bool(_) | Self::Text(_) => &[],
        }
    }
}

/// An array of numbers of that type.
pub(crate) fn numbers(
    of: DataType,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayData> {
    let len = values.len() / of.primitive_width().unwrap_or(1);
    let array = ArrayData::builder(of).len(len).add_buffer(values).nulls(nulls).build();
    array.map_err(|cause| Error::System(cause.to_string()))
}

/// That bit of each byte.
pub(crate) fn from_flags(flags: &[u8], bit: usize) -> BooleanBuffer {
    let pack = |eight| {
        let lowest = u64::from_le_bytes(eight) >> bit & u64::from_le_bytes([1; 8]);
        (lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (whole, rest) = flags.as_chunks::<8>();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    let bits: Vec<u8> = whole.iter().copied().chain([last]).map(pack).collect();
    BooleanBuffer::new(Buffer::from_vec(bits), 0, flags.len())
}

pub(crate) struct Text {
    pub views: ScalarBuffer<u128>,
    buffers: Vec<Buffer>,
}

impl Text {
    /// The bytes of a string that is not inline. A null's view may point nowhere, and gives none.
    #[inline(always)]
    pub fn bytes(&self, view: u128) -> &[u8] {
        let (len, buffer, start) = (view as u32, (view >> 64) as u32, (view >> 96) as usize);
        let buffer = self.buffers.get(buffer as usize);
        buffer.and_then(|bytes| bytes.get(start..start + len as usize)).unwrap_or_default()
    }

    pub fn only_buffer(&self) -> Option<&[u8]> {
        (self.buffers.len() == 1).then(|| self.buffers[0].as_slice())
    }

    /// The same bytes and the rest of their buffer, so that a fixed number can be read at once.
    #[inline(always)]
    pub fn onwards(&self, view: u128) -> &[u8] {
        let buffer = self.buffers.get((view >> 64) as u32 as usize);
        buffer.and_then(|bytes| bytes.get((view >> 96) as usize..)).unwrap_or_default()
    }
}

pub(crate) struct Chunk {
    pub values: Values,
    pub nulls: Option<NullBuffer>,
}

impl Chunk {
    fn new(data: &ArrayData) -> Result<Self> {
        fn typed<T: arrow_buffer::ArrowNativeType>(data: &ArrayData) -> ScalarBuffer<T> {
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        let values = match data.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Bool(BooleanBuffer::new(
                data.buffers()[0].clone(),
                data.offset(),
                data.len(),
            )),
            DataType::Float16 => Values::F16(typed(data)),
            DataType::Float32 => Values::F32(typed(data)),
            DataType::Float64 => Values::F64(typed(data)),
            DataType::Utf8View | DataType::BinaryView => {
                Values::Text(Text { views: typed(data), buffers: data.buffers()[1..].to_vec() })
            }
            other => match other.primitive_width() {
                Some(1) => Values::I8(typed(data)),
                Some(2) => Values::I16(typed(data)),
                Some(4) => Values::I32(typed(data)),
                Some(8) => Values::I64(typed(data)),
                Some(16) => Values::I128(typed(data)),
                _ => return Err(Error::Invalid(format!("Cannot group a column of {other}."))),
            },
        };
        Ok(Self { values, nulls: data.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    /// Calls `visit` with each cell of `rows` and its position among them.
    #[inline(always)]
    pub fn for_each<'a>(&'a self, rows: Range<usize>, mut visit: impl FnMut(usize, Cell<'a>)) {
        #[inline(always)]
        fn each<'a>(
            cells: impl Iterator<Item = Cell<'a>>,
            (nulls, start): (Option<&NullBuffer>, usize),
            visit: &mut impl FnMut(usize, Cell<'a>),
        ) {
            for (at, cell) in cells.enumerate() {
                let null = nulls.is_some_and(|nulls| nulls.is_null(start + at));
                visit(at, if null { Cell::Null } else { cell });
            }
        }
        let (nulls, visit) = ((self.nulls.as_ref(), rows.start), &mut visit);
        match &self.values {
            Values::Null => each(rows.map(|_| Cell::Null), nulls, visit),
            Values::Bool(v) => each(rows.map(|row| integer(&v.value(row))), nulls, visit),
            Values::I8(v) => each(v[rows].iter().map(integer), nulls, visit),
            Values::I16(v) => each(v[rows].iter().map(integer), nulls, visit),
            Values::I32(v) => each(v[rows].iter().map(integer), nulls, visit),
            Values::I64(v) => each(v[rows].iter().map(integer), nulls, visit),
            Values::I128(v) => each(v[rows].iter().map(|&wide| Cell::Wide(wide)), nulls, visit),
            Values::F16(v) => each(v[rows].iter().map(half_float), nulls, visit),
            Values::F32(v) => each(v[rows].iter().map(float), nulls, visit),
            Values::F64(v) => each(v[rows].iter().map(float), nulls, visit),
            Values::Text(text) => {
                let cell = |&view: &u128| match view as u32 {
                    0..=INLINE => Cell::Wide(view),
                    _ => Cell::Long(text.bytes(view)),
                };
                each(text.views[rows].iter().map(cell), nulls, visit);
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, rows: Range<usize>) {
        if let Some(nulls) = &self.nulls {
            prefetch(
                &nulls.validity()[(nulls.offset() + rows.start) / 8..][..rows.len().div_ceil(8)],
            );
        }
        match &self.values {
            Values::I8(v) => prefetch(&v[rows]),
            Values::I16(v) => prefetch(&v[rows]),
            Values::I32(v) => prefetch(&v[rows]),
            Values::I64(v) => prefetch(&v[rows]),
            Values::F32(v) => prefetch(&v[rows]),
            Values::F64(v) => prefetch(&v[rows]),
            Values::I128(v) | Values::Text(Text { views: v, .. }) => prefetch(&v[rows]),
            _ => {}
        }
    }
}

#[inline(always)]
fn integer<'a, T: Copy + Into<i64>>(value: &T) -> Cell<'a> {
    Cell::Word((*value).into())
}

#[inline(always)]
fn float<'a, T: Copy + Into<f64>>(value: &T) -> Cell<'a> {
    let value: f64 = (*value).into();
    // Adding zero turns -0.0 into 0.0.
    Cell::Word(if value.is_nan() { -1 } else { (value + 0.0).to_bits() as i64 })
}

#[inline(always)]
fn half_float<'a>(&bits: &u16) -> Cell<'a> {
    const INFINITY: u16 = 0x7c00;
    Cell::Word(match bits & 0x7fff {
        0 => 0,
        1..=INFINITY => bits.into(),
        _ => -1,
    })
}

/// A column of one flat type, in any number of chunks.
pub struct Column {
    chunks: Vec<Chunk>,
    /// The first row of each chunk, then the length of the column.
    starts: Vec<usize>,
    data_type: DataType,
}

impl Column {
    /// Rows are numbered in 32 bits, with one number kept as a marker.
    pub const MAX_ROWS: usize = u32::MAX as usize - 1;

    pub fn new(chunks: &[ArrayData]) -> Result<Self> {
        let data_type = chunks.first().map_or(DataType::Null, |data| data.data_type().clone());
        let mut column = Self { chunks: Vec::new(), starts: vec![0], data_type };
        for data in chunks.iter().filter(|data| !data.is_empty()) {
            column.starts.push(column.len() + data.len());
            column.chunks.push(Chunk::new(data)?);
        }
        require(column.len() <= Self::MAX_ROWS, "A table can have at most 4,294,967,294 rows.")?;
        Ok(column)
    }

    pub fn len(&self) -> usize {
        self.starts[self.chunks.len()]
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(super) fn has_nulls(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.nulls.is_some())
    }

    /// A copy of the nulls of all chunks, if there are any.
    pub(crate) fn nulls(&self) -> Option<NullBuffer> {
        self.nulls_in(0..self.len())
    }

    pub(crate) fn nulls_in(&self, rows: Range<usize>) -> Option<NullBuffer> {
        let mut all = NullBufferBuilder::new(rows.len());
        for (chunk, rows, _) in self.parts(rows) {
            match &chunk.nulls {
                Some(nulls) => all.append_buffer(&nulls.slice(rows.start, rows.len())),
                None => all.append_n_non_nulls(rows.len()),
            }
        }
        all.finish()
    }

    pub(super) fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    #[inline(always)]
    pub(super) fn chunk_of(&self, row: usize) -> usize {
        self.starts[1..self.chunks.len().max(1)].partition_point(|&start| start <= row)
    }

    /// Each chunk that `rows` touches, its rows among them, and their positions in `rows`.
    #[inline(always)]
    pub(crate) fn parts(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (&Chunk, Range<usize>, Range<usize>)> {
        let first = self.chunk_of(rows.start);
        let spans = self.starts[first..].windows(2).take_while(move |span| span[0] < rows.end);
        spans.zip(&self.chunks[first..]).map(move |(span, chunk)| {
            let (start, end) = (span[0].max(rows.start), span[1].min(rows.end));
            (chunk, start - span[0]..end - span[0], start - rows.start..end - rows.start)
        })
    }

    /// Calls `visit` with each cell of `rows` and its position among them.
    #[inline(always)]
    pub(crate) fn for_each<'a>(
        &'a self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, Cell<'a>),
    ) {
        for (chunk, rows, positions) in self.parts(rows) {
            chunk.for_each(rows, |at, cell| visit(positions.start + at, cell));
        }
    }

    #[inline(always)]
    pub(crate) fn cell(&self, row: u32) -> Cell<'_> {
        let chunk = self.chunk_of(row as usize);
        let at = row as usize - self.starts[chunk];
        let mut found = Cell::Null;
        self.chunks[chunk].for_each(at..at + 1, |_, cell| found = cell);
        found
    }

    pub(super) fn prefetch(&self, rows: Range<usize>) {
        self.parts(rows).for_each(|(chunk, rows, _)| chunk.prefetch(rows));
    }

    /// The first row whose text has over `most` bytes. Only a chunk with so large a buffer is read.
    pub fn first_longer(&self, most: usize) -> Option<usize> {
        self.parts(0..self.len()).find_map(|(chunk, rows, positions)| {
            let Values::Text(text) = &chunk.values else { return None };
            let is_shown = |&row: &usize| chunk.nulls.as_ref().is_none_or(|n| n.is_valid(row));
            let may_hold_one =
                most < INLINE as usize || text.buffers.iter().any(|b| b.len() > most);
            let mut long =
                may_hold_one.then_some(rows)?.filter(|&row| text.views[row] as u32 as usize > most);
            long.find(is_shown).map(|row| positions.start + row)
        })
    }

    /// Whether the two rows of every pair hold equal cells.
    pub fn agrees_on(&self, pairs: &[(u32, u32)]) -> bool {
        // The rows are scattered. Asking for a batch before comparing it overlaps the waits.
        pairs.chunks(64).all(|batch| {
            batch.iter().for_each(|&(row, _)| self.prefetch(row as usize..row as usize + 1));
            for &(row, _) in batch {
                if let Cell::Long(bytes) = self.cell(row) {
                    prefetch(bytes);
                }
            }
            batch.iter().all(|&(a, b)| self.cell(a) == self.cell(b))
        })
    }
}
