//! Fake values and replaced keys, as keyed functions of each cell alone.
//!
//! The results are promised for good. `docs/reference/fake.md` publishes the construction.

mod cycles;
mod draws;
mod form;
mod keys;
mod layout;

use arrow_array::{Array, Int64Array, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use self::cycles::{Cycles, Walker};
use self::draws::{Batch, Draws, Seeds};
pub use self::form::{Check, Form, Part, Words};
pub use self::keys::Keys;
pub use self::layout::Layout;
use super::{Ids, Key, Tokenizer};
use crate::machine::{pieces, share_out, zeroed};
use crate::{Error, Result, Stop};

/// Few fakes are longer. Room that is never written to takes no memory.
const USUAL_BYTES: usize = 64;
/// Arrow keeps a text of up to this many bytes in its view.
const INLINE: usize = 12;
/// Rows whose seeds are worked out together.
const BATCH: usize = 256;

/// The key of one kind and domain, as one key for each of its three uses.
struct Secrets {
    seeds: Seeds,
    cycles: Cycles,
}

impl Secrets {
    fn new(key: &Key) -> Self {
        let parent = Tokenizer::new(key);
        let cycles = Cycles::new(parent.tag(b"ff1"), parent.tag(b"shuffle"));
        Self { seeds: Seeds::new(&parent.tag(b"seed")), cycles }
    }
}

/// Small enough to keep every thread busy, and large enough for huge pages where rows are many.
fn rows_a_task(rows: usize) -> usize {
    (rows / (8 * rayon::current_num_threads())).clamp(4096, 1 << 19)
}

/// The text of each cell's fake. Null and empty cells stay so.
///
/// `write` puts whole UTF-8 at the start of a buffer of `room` bytes or more, and gives its length.
fn map_text(
    chunks: &[Ids],
    secrets: &Secrets,
    stop: &Stop,
    room: impl Fn(&[u8]) -> usize + Sync,
    write: impl Fn(&[u8], Draws, &mut Walker, &mut [u8]) -> Option<usize> + Sync,
) -> Result<StringViewArray> {
    let len = chunks.iter().map(Ids::len).sum();
    let mut views = zeroed::<u128>(len)?;
    let (mut left, step) = (views.as_mut_slice(), rows_a_task(len));
    let spans = chunks.iter().flat_map(|ids| pieces(0..ids.len(), step).map(move |r| (ids, r)));
    let tasks = spans.enumerate().map_while(move |(number, (ids, rows))| {
        Some((number as u32, ids, left.split_off_mut(..rows.len())?, rows))
    });
    let done = share_out(
        tasks,
        stop,
        || Ok(Vec::new()),
        |done, (number, ids, views, rows)| {
            let mut text = zeroed::<u8>(rows.len() * USUAL_BYTES)?;
            let (mut walker, mut batch) = (secrets.cycles.walker(), Batch::default());
            let (mut digits, mut end) = (itoa::Buffer::new(), 0);
            for (views, rows) in views.chunks_mut(BATCH).zip(pieces(rows, BATCH)) {
                stop.check()?;
                secrets.seeds.fill(ids, rows.clone(), &mut batch);
                for (at, (slot, row)) in views.iter_mut().zip(rows).enumerate() {
                    let value = ids.bytes(row, &mut digits);
                    if value.is_empty() {
                        continue;
                    }
                    if end + room(value) > text.len() {
                        text = enlarged(&text[..end], room(value))?;
                    }
                    let out = &mut text[end..];
                    let len =
                        write(value, batch.draws(at), &mut walker, out).ok_or_else(no_fake)?;
                    *slot = view(out, len, number, end);
                    end += if len > INLINE { len } else { 0 };
                }
            }
            text.truncate(end);
            done.push((number, text));
            Ok(())
        },
    )?;
    let mut texts: Vec<_> = done.into_iter().flatten().collect();
    texts.sort_unstable_by_key(|(number, _)| *number);
    let buffers: Vec<_> = texts.into_iter().map(|(_, text)| Buffer::from_vec(text)).collect();
    // SAFETY: each view is empty, or covers what `write` gave, in the buffer of its task.
    Ok(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls_of(chunks)) })
}

fn no_fake() -> Error {
    Error::Invalid("No fake could be made that differs from its value.".into())
}

fn enlarged(text: &[u8], more: usize) -> Result<Vec<u8>> {
    // The offset in a view is a signed 32-bit number.
    if text.len() + more > i32::MAX as usize {
        return Err(Error::Invalid("These values are too long to be keys.".into()));
    }
    let mut larger = zeroed(2 * text.len() + more)?;
    larger[..text.len()].copy_from_slice(text);
    Ok(larger)
}

/// Arrow's view of the first `len` bytes of `text`, which starts at `offset` in `buffer`.
#[inline(always)]
fn view(text: &[u8], len: usize, buffer: u32, offset: usize) -> u128 {
    let start = u128::from_le_bytes(*text.first_chunk().expect("there is more room than that"));
    let inline = start & ((1 << (8 * len.min(INLINE))) - 1);
    let outside = u128::from(start as u32) | u128::from(buffer) << 32 | (offset as u128) << 64;
    len as u128 | std::hint::select_unpredictable(len > INLINE, outside, inline) << 32
}

fn nulls_of(chunks: &[Ids]) -> Option<NullBuffer> {
    let arrays = chunks.iter().map(|ids| match ids {
        Ids::Bytes(cells) => cells as &dyn Array,
        Ids::Integers(cells) => cells,
    });
    let valid = arrays.clone().flat_map(|cells| (0..cells.len()).map(|row| cells.is_valid(row)));
    arrays
        .clone()
        .any(|cells| cells.null_count() > 0)
        .then(|| BooleanBuffer::from_iter(valid).into())
}

/// What `change` gives for each integer. The place of a null holds nothing of its input.
fn map_integers(
    chunks: &[Ids],
    cycles: &Cycles,
    stop: &Stop,
    change: impl Fn(i64, &mut Walker) -> Option<i64> + Sync,
) -> Result<Int64Array> {
    let len = chunks.iter().map(Ids::len).sum();
    let mut changed = zeroed::<i64>(len)?;
    let (mut left, step) = (changed.as_mut_slice(), rows_a_task(len));
    let spans = chunks.iter().flat_map(|ids| pieces(0..ids.len(), step).map(move |r| (ids, r)));
    let tasks =
        spans.map_while(move |(ids, rows)| Some((ids, left.split_off_mut(..rows.len())?, rows)));
    share_out(
        tasks,
        stop,
        || Ok(()),
        |(), (ids, slots, rows)| {
            let Ids::Integers(cells) = ids else {
                return Err(Error::Invalid("These keys are not integers.".into()));
            };
            let mut walker = cycles.walker();
            for (slot, row) in slots.iter_mut().zip(rows).filter(|(_, row)| cells.is_valid(*row)) {
                *slot = change(cells.value(row), &mut walker).ok_or_else(no_fake)?;
            }
            Ok(())
        },
    )?;
    Ok(Int64Array::new(changed.into(), nulls_of(chunks)))
}
