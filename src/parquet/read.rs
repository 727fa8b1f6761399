//! Reads a column of integers or text that is stored in dictionaries, straight into narrow cells.
//!
//! A survey reads only the pages that spell values out. It settles the narrow type, and the code of
//! each text, so that the row groups can then be decoded in any order, each into its final place.

use std::fs::File;
use std::ops::Range;

use arrow_array::{Array, StringArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::Pod;
use foldhash::HashMap;
use multiversion::multiversion;
use num_traits::AsPrimitive;
use rayon::prelude::*;

use super::footer::{Chunk, Files, Leaf};
use super::hybrid::{Index, SLACK, are_all_defined, decode};
use super::pages::{Kind, Loader, Page, list, open, room, sized};
use super::{intact, physical};
use crate::csv::MOST_CELL_BYTES;
use crate::error::require;
use crate::machine::{share_out, zeroed};
use crate::table::{self, MOST_BYTES, MOST_VALUES, code_type, integer_type, numbers};
use crate::{Result, Stop};

/// The threads look for new text in so many pages, before one of them enters it.
const ROUND: usize = 16;
/// The rows whose nulls one word marks, and how many of them are few.
const RUN: usize = 64;
const FEW_NULLS: u32 = 12;

pub struct Reader {
    leaf: Leaf,
    data_type: DataType,
    codes: HashMap<Box<[u8]>, u32>,
}

#[derive(Default)]
struct Scratch {
    loader: Loader,
    flags: Vec<u8>,
    short_indices: Vec<u8>,
    long_indices: Vec<u32>,
}

/// A page that is loaded.
#[derive(Clone, Copy)]
struct Loaded<'a> {
    /// For each row, 1 if it has a value, unless all have one.
    flags: Option<&'a [u8]>,
    count: usize,
    values: &'a [u8],
}

impl Reader {
    /// Gives `None` for a column that Polars is to read: one that spells out most of its cells, has
    /// too many or too long texts for codes, or is stored in another way than those known here.
    pub fn survey(files: &Files, column: usize, stop: &Stop) -> Result<Option<Self>> {
        let Some(Some(leaf)) = files.leaves.get(column) else { return Ok(None) };
        let spelling = |chunk| {
            stop.check()?;
            let pages = list(&mut open(chunk)?, chunk, leaf.is_optional)?;
            let spells = |page: Page| (page.kind != Kind::Indices).then_some((chunk, page));
            Ok(pages.map(|pages| pages.into_iter().filter_map(spells).collect()))
        };
        let found: Option<Vec<Vec<_>>> =
            leaf.chunks.par_iter().map(spelling).collect::<Result<_>>()?;
        let Some(found) = found else { return Ok(None) };
        let pages: Vec<(&Chunk, Page)> = found.into_iter().flatten().collect();
        let spelled: usize = pages.iter().map(|(_, page)| page.count).sum();
        if 2 * spelled > files.heights.iter().sum() {
            return Ok(None);
        }
        let mut reader =
            Self { leaf: leaf.clone(), data_type: DataType::Null, codes: <_>::default() };
        let data_type = match leaf.physical {
            physical::INT32 | physical::INT64 => Some(reader.measure(&pages, stop)?),
            physical::BYTE_ARRAY => reader.number(&pages, stop)?,
            _ => None,
        };
        Ok(data_type.map(|data_type| Self { data_type, ..reader }))
    }

    /// The narrowest type that holds all these integers.
    fn measure(&self, pages: &[(&Chunk, Page)], stop: &Stop) -> Result<DataType> {
        let magnitudes = self.each_page(pages, stop, |page| {
            let mut all = 0;
            self.for_each_number(page, |number| all |= number ^ (number as i64 >> 63) as u64)?;
            Some(all)
        })?;
        Ok(integer_type(magnitudes.iter().fold(0, |all, some| all | some)))
    }

    /// Gives each text a code, and gives their type unless there are too many.
    fn number(&mut self, pages: &[(&Chunk, Page)], stop: &Stop) -> Result<Option<DataType>> {
        let mut bytes = 0;
        for round in pages.chunks(ROUND) {
            let unknown = self.each_page(round, stop, |mut page| {
                let texts = (0..page.count).map(|_| sized(&mut page.values));
                let unknown = texts.filter(|text| text.is_none_or(|t| !self.codes.contains_key(t)));
                unknown.map(|text| text.map(Box::from)).collect::<Option<Vec<Box<[u8]>>>>()
            })?;
            for text in unknown.into_iter().flatten() {
                let (next, len) = (self.codes.len() as u32, text.len());
                bytes += len * usize::from(*self.codes.entry(text).or_insert(next) == next);
                if self.codes.len() > MOST_VALUES || bytes > MOST_BYTES || len > MOST_CELL_BYTES {
                    return Ok(None);
                }
            }
        }
        Ok(Some(code_type(self.codes.len())))
    }

    /// `look` gives `None` if the page is damaged.
    fn each_page<T: Send>(
        &self,
        pages: &[(&Chunk, Page)],
        stop: &Stop,
        look: impl Fn(Loaded) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let of_page = |scratch: &mut Scratch, (chunk, page): &(&Chunk, Page)| {
            stop.check()?;
            let Scratch { loader, flags, .. } = scratch;
            intact(look(self.load((loader, flags), &mut open(chunk)?, chunk, page)?))
        };
        pages.par_iter().map_init(Scratch::default, of_page).collect()
    }

    /// For text, that of each code. Some of them may be in no row.
    pub fn values(&self) -> Result<Option<ArrayData>> {
        let mut texts = vec![""; self.codes.len()];
        for (text, &code) in &self.codes {
            texts[code as usize] = intact(str::from_utf8(text).ok())?;
        }
        Ok((self.leaf.physical == physical::BYTE_ARRAY).then(|| StringArray::from(texts).to_data()))
    }

    /// The integers or codes of those row groups.
    pub fn read(&self, groups: Range<usize>, stop: &Stop) -> Result<ArrayData> {
        require(groups.start <= groups.end, "The row groups are not in order.")?;
        require(groups.end <= self.leaf.chunks.len(), "There is no such row group.")?;
        let chunks = &self.leaf.chunks[groups];
        match self.data_type.primitive_width() {
            Some(1) => self.read_as::<u8>(chunks, stop),
            Some(2) => self.read_as::<u16>(chunks, stop),
            Some(4) => self.read_as::<u32>(chunks, stop),
            _ => self.read_as::<u64>(chunks, stop),
        }
    }

    fn read_as<T: Pod + ArrowNativeType>(&self, chunks: &[Chunk], stop: &Stop) -> Result<ArrayData>
    where
        u64: AsPrimitive<T>,
    {
        let mut cells = zeroed::<T>(chunks.iter().map(|chunk| chunk.rows).sum())?;
        let (mut nulls, mut rest) = (NullBufferBuilder::new(cells.len()), &mut cells[..]);
        let mut found = vec![None; chunks.len()];
        let places = chunks.iter().map_while(|c| Some((c, rest.split_off_mut(..c.rows)?)));
        let start = || Ok(Default::default());
        share_out(places.zip(&mut found), stop, start, |scratch, ((chunk, place), nulls)| {
            self.read_chunk(scratch, chunk, place, stop).map(|own| *nulls = own)
        })?;
        for (own, chunk) in found.iter().zip(chunks) {
            match own {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(chunk.rows),
            }
        }
        numbers(self.data_type.clone(), Buffer::from_vec(cells), nulls.finish())
    }

    fn read_chunk<T: Pod>(
        &self,
        (scratch, dense): &mut (Scratch, Vec<T>),
        chunk: &Chunk,
        mut cells: &mut [T],
        stop: &Stop,
    ) -> Result<Option<NullBuffer>>
    where
        u64: AsPrimitive<T>,
    {
        let Scratch { loader, flags, short_indices, long_indices } = scratch;
        let (mut file, mut nulls) = (open(chunk)?, NullBufferBuilder::new(chunk.rows));
        let mut dictionary = Vec::<T>::new();
        for page in intact(list(&mut file, chunk, self.leaf.is_optional)?)? {
            stop.check()?;
            let loaded = self.load((loader, flags), &mut file, chunk, &page)?;
            if page.kind == Kind::Dictionary {
                intact(self.for_each_number(loaded, |number| dictionary.push(number.as_())))?;
                continue;
            }
            let Loaded { flags, count, values } = loaded;
            let rows = intact(cells.split_off_mut(..page.count))?;
            let filled =
                if flags.is_some() { &mut room(dense, count + 1)?[..count] } else { &mut *rows };
            intact(match (page.kind, values) {
                _ if count == 0 => Some(()),
                (Kind::Indices, [..=8, ..]) => look_up::<u8, T>(
                    values,
                    room(short_indices, count + SLACK)?,
                    &dictionary,
                    filled,
                ),
                (Kind::Indices, _) => look_up::<u32, T>(
                    values,
                    room(long_indices, count + SLACK)?,
                    &dictionary,
                    filled,
                ),
                _ => {
                    let mut filled = filled.iter_mut();
                    self.for_each_number(loaded, |n| {
                        filled.next().into_iter().for_each(|c| *c = n.as_())
                    })
                }
            })?;
            match flags {
                Some(flags) => {
                    let valid = table::from_flags(flags, 0);
                    spread(dense, &valid, rows);
                    nulls.append_buffer(&valid.into());
                }
                None => nulls.append_n_non_nulls(page.count),
            }
        }
        Ok(nulls.finish())
    }

    fn load<'a>(
        &self,
        (loader, flags): (&'a mut Loader, &'a mut Vec<u8>),
        file: &mut File,
        chunk: &Chunk,
        page: &Page,
    ) -> Result<Loaded<'a>> {
        let [levels, values] = loader.load(file, chunk, page)?;
        let has_levels = self.leaf.is_optional && page.kind != Kind::Dictionary;
        if !has_levels || are_all_defined(levels, page.count) {
            return Ok(Loaded { flags: None, count: page.count, values });
        }
        let flags = intact(decode(levels, 1, room(flags, page.count + SLACK)?))?;
        intact((flags.iter().fold(0, |all, flag| all | flag) <= 1).then_some(()))?;
        let count = flags.iter().map(|&flag| u32::from(flag)).sum::<u32>() as usize;
        Ok(Loaded { flags: (count < page.count).then_some(flags), count, values })
    }

    /// Calls `visit` with each integer, sign-extended, or code of a page that spells them out.
    #[inline]
    fn for_each_number(&self, page: Loaded, mut visit: impl FnMut(u64)) -> Option<()> {
        let Loaded { count, mut values, .. } = page;
        match self.leaf.physical {
            physical::INT32 => (values.as_chunks().0.get(..count)?.iter())
                .for_each(|&bytes| visit(i32::from_le_bytes(bytes) as u64)),
            physical::INT64 => (values.as_chunks().0.get(..count)?.iter())
                .for_each(|&bytes| visit(u64::from_le_bytes(bytes))),
            _ => {
                for _ in 0..count {
                    visit((*self.codes.get(sized(&mut values)?)?).into());
                }
            }
        }
        Some(())
    }
}

/// Fills `cells` with the entries of the dictionary that a page of indices names.
fn look_up<I: Index, T: Pod>(
    page: &[u8],
    room: &mut [I],
    dictionary: &[T],
    cells: &mut [T],
) -> Option<()>
where
    u64: AsPrimitive<I>,
{
    let (&width, packed) = page.split_first()?;
    let indices = decode(packed, width.into(), room)?;
    dictionary.get(indices.iter().copied().max()?.into() as usize)?;
    #[cfg(target_arch = "x86_64")]
    if size_of::<(I, T)>() == 2 && is_x86_feature_detected!("avx2") {
        use bytemuck::{cast_slice, cast_slice_mut};
        // SAFETY: the processor has AVX2.
        unsafe {
            look_up_bytes(cast_slice(indices), cast_slice(dictionary), cast_slice_mut(cells))
        };
        return Some(());
    }
    if size_of::<I>() == 1 {
        // With an entry for every byte, no index needs a check.
        let entries: [T; 256] =
            std::array::from_fn(|at| *dictionary.get(at).unwrap_or(&T::zeroed()));
        cells
            .iter_mut()
            .zip(indices)
            .for_each(|(cell, &at)| *cell = entries[at.into() as usize % 256]);
    } else {
        cells
            .iter_mut()
            .zip(indices)
            .for_each(|(cell, &at)| *cell = dictionary[at.into() as usize]);
    }
    Some(())
}

/// One instruction looks 32 indices up among 16 entries. Every index must be in the dictionary.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn look_up_bytes(indices: &[u8], dictionary: &[u8], cells: &mut [u8]) {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    let table =
        |some: &[u8]| cast(std::array::from_fn::<u8, 32, _>(|at| some[at % 16 % some.len()]));
    let tables: Vec<__m256i> = dictionary.chunks(16).take(16).map(table).collect();
    let ((runs, rest), (cells, last)) =
        (indices[..cells.len()].as_chunks::<32>(), cells.as_chunks_mut());
    for (cells, &run) in cells.iter_mut().zip(runs) {
        let (mut run, mut found) = (cast(run), _mm256_setzero_si256());
        for &table in &tables {
            // An index past this table gets the top bit, for which the instruction gives zero.
            let within = _mm256_adds_epu8(run, _mm256_set1_epi8(0x70));
            found = _mm256_or_si256(found, _mm256_shuffle_epi8(table, within));
            run = _mm256_sub_epi8(run, _mm256_set1_epi8(16));
        }
        *cells = cast::<_, [u8; 32]>(found);
    }
    last.iter_mut().zip(rest).for_each(|(cell, &at)| *cell = dictionary[usize::from(at)]);
}

/// Puts the values in the rows that have one. `dense` has at least one more, which nulls may get.
#[multiversion(targets("x86_64+avx2+bmi1+popcnt"))]
fn spread<T: Copy>(dense: &[T], valid: &BooleanBuffer, rows: &mut [T]) {
    let mut next = 0;
    for (first, mut valid) in (0..rows.len()).step_by(RUN).zip(valid.bit_chunks().iter_padded()) {
        let (rows, values) = (&mut rows[first..], &dense[next..]);
        next += valid.count_ones() as usize;
        if valid.count_zeros() > FEW_NULLS || rows.len() < 2 * RUN || values.len() < 2 * RUN {
            let mut at = 0;
            for row in rows.iter_mut().take(RUN) {
                (*row, at, valid) = (values[at], at + (valid & 1) as usize, valid >> 1);
            }
            continue;
        }
        // After each null, all that follows is copied again, one place later.
        rows[..RUN].copy_from_slice(&values[..RUN]);
        for nulls in 0..valid.count_zeros() as usize {
            let row = valid.trailing_ones() as usize;
            rows[row + 1..][..RUN].copy_from_slice(&values[row - nulls..][..RUN]);
            valid |= 1 << row;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::noise::Source;

    #[test]
    fn values_reach_their_rows_at_any_share_of_nulls() {
        let mut stream = Source::seeded(0).stream(0);
        for nulls_in_100 in (0..=100).cycle().take(1000) {
            let height = stream.below(600) as usize;
            let valid = BooleanBuffer::collect_bool(height, |_| stream.below(100) >= nulls_in_100);
            let (count, mut rows) = (valid.count_set_bits(), vec![0; height]);
            spread(&(0..count + 1 + height % 200).collect::<Vec<_>>(), &valid, &mut rows);
            assert!(valid.set_indices().map(|row| rows[row]).eq(0..count));
        }
    }
}
