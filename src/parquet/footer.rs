//! Where the chunks of some flat columns lie, in files that have one schema.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::thrift::Value;
use super::{MAGIC, codec, intact, repetition};
use crate::{Error, Result, Stop};

/// Parsed, a footer takes many times its size.
const MOST_FOOTER_BYTES: u64 = 1 << 24;

/// The pages of one column in one row group.
#[derive(Clone)]
pub struct Chunk {
    pub path: Arc<Path>,
    pub bytes: Range<u64>,
    pub codec: i64,
    pub rows: usize,
}

#[derive(Clone)]
pub struct Leaf {
    pub physical: i64,
    pub is_optional: bool,
    pub chunks: Vec<Chunk>,
}

pub struct Files {
    /// The rows of each row group that has any, through all files.
    pub heights: Vec<usize>,
    /// For each name, the column, if it is flat and has a codec that is known here.
    pub(super) leaves: Vec<Option<Leaf>>,
    /// What decides the types: the schema, and Arrow's own.
    schema: (Value, Option<Value>),
}

impl Files {
    /// Gives `None` unless all footers are plain, whole, and have the same schema.
    pub fn open(paths: &[PathBuf], names: &[String], stop: &Stop) -> Result<Option<Self>> {
        let open = |path: &PathBuf| {
            let path: Arc<Path> = path.as_path().into();
            let (footer, size) = stop.check().ok().and_then(|()| read_footer(&path))?;
            Self::of(&footer, (path, size), names)
        };
        let files = paths.par_iter().map(open).try_reduce_with(Self::followed_by);
        stop.check().map(|()| files.flatten())
    }

    fn of(footer: &Value, (path, size): (Arc<Path>, u64), names: &[String]) -> Option<Self> {
        let groups = footer.list(4)?.iter().filter(|group| group.integer(3) != Some(0));
        let heights: Vec<usize> =
            groups.clone().map(|group| group.count(3)).collect::<Option<_>>()?;
        let is_encrypted = footer.field(8).is_some();
        (!is_encrypted && footer.integer(3)? == heights.iter().sum::<usize>() as i64)
            .then_some(())?;
        let flat = flat_columns(footer.list(2)?)?;
        let leaf = |name: &String| {
            let &(place, element) = flat.get(name.as_bytes())?;
            let (physical, repeats) = (element.integer(1)?, element.integer(3)?);
            let chunk = |(group, &rows): (&Value, &usize)| {
                let column = group.list(1)?.get(place).filter(|own| own.field(1).is_none())?;
                let meta = column.field(3)?;
                let is_own = meta.list(3)? == [Value::Binary(name.clone().into())];
                (is_own && meta.integer(1)? == physical && meta.count(5)? == rows).then_some(())?;
                // A writer without a dictionary may give its place as zero.
                let starts = [9, 11].into_iter().filter_map(|field| meta.integer(field));
                let start = starts.filter(|&start| start > 0).min()? as u64;
                let end = start + u64::try_from(meta.integer(7)?).ok()?;
                let codec = meta.integer(4)?;
                let is_known = matches!(codec, codec::UNCOMPRESSED | codec::SNAPPY | codec::ZSTD);
                (is_known && end <= size).then(|| Chunk {
                    path: path.clone(),
                    bytes: start..end,
                    codec,
                    rows,
                })
            };
            let chunks = groups.clone().zip(&heights).map(chunk).collect::<Option<_>>()?;
            let is_optional = repeats == repetition::OPTIONAL;
            (is_optional || repeats == repetition::REQUIRED).then_some(Leaf {
                physical,
                is_optional,
                chunks,
            })
        };
        let leaves = names.iter().map(leaf).collect();
        let mut pairs = footer.list(5).unwrap_or_default().iter();
        let arrow = pairs.find(|pair| pair.binary(1) == Some(b"ARROW:schema")).cloned();
        Some(Self { heights, leaves, schema: (footer.field(2)?.clone(), arrow) })
    }

    fn followed_by(mut self, later: Self) -> Option<Self> {
        self.heights.extend(later.heights);
        for (ours, theirs) in self.leaves.iter_mut().zip(later.leaves) {
            match (ours.as_mut(), theirs) {
                (Some(ours), Some(theirs)) => ours.chunks.extend(theirs.chunks),
                _ => *ours = None,
            }
        }
        (self.schema == later.schema).then_some(self)
    }
}

/// By name, each leaf right under the root, and its place among all leaves.
fn flat_columns(schema: &[Value]) -> Option<HashMap<&[u8], (usize, &Value)>> {
    let (mut flat, mut place, mut nested) = (HashMap::default(), 0, 0usize);
    for element in schema.get(1..)? {
        let children = element.count(5).unwrap_or(0);
        if children == 0 && nested == 0 {
            flat.insert(element.binary(4)?, (place, element)).is_none().then_some(())?;
        }
        place += usize::from(children == 0);
        nested = nested.saturating_sub(1) + children;
    }
    Some(flat)
}

/// Also gives the byte at which it starts.
fn read_footer(path: &Path) -> Option<(Value, u64)> {
    let (mut file, mut tail) = (File::open(path).ok()?, [[0; 4]; 2]);
    let end = file.metadata().ok()?.len().checked_sub(8)?;
    read_at(&mut file, end, tail.as_flattened_mut()).ok()?;
    let len = u64::from(u32::from_le_bytes(tail[0]));
    (tail[1] == *MAGIC && len <= MOST_FOOTER_BYTES.min(end)).then_some(())?;
    let mut bytes = vec![0; len as usize];
    read_at(&mut file, end - len, &mut bytes).ok()?;
    Some((Value::parse(&mut &bytes[..])?, end - len))
}

pub fn read_at(file: &mut File, start: u64, bytes: &mut [u8]) -> Result<()> {
    match file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(bytes)) {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => intact(None),
        outcome => outcome.map_err(unreadable),
    }
}

pub fn unreadable(cause: std::io::Error) -> Error {
    Error::Invalid(cause.to_string())
}
