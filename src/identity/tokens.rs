//! Tokens: the first 16 bytes of an ID's HMAC-SHA-256, as 32 lower-case hexadecimal digits.
//!
//! The bytes are promised for good. `docs/reference/formats.md` publishes them, with test vectors.

use std::ops::Range;

use arrow_array::{Array, BinaryViewArray, Int64Array, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use hmac::KeyInit;
use hmac::block_api::HmacCore;
use hmac::digest::block_api::{self, FixedOutputCore, UpdateCore};
use sha2::Sha256;

use crate::machine::{pieces, share_out, zeroed};
use crate::{Result, Stop};

/// The library's block-level HMAC. Its buffered twin takes half as long again to clone and finish.
type Hmac = HmacCore<Sha256>;

const DIGITS: usize = 32;
/// A view's offset is a signed 32-bit number, so the text is cut into buffers of 1 GiB.
const TOKENS_A_BUFFER: usize = (1 << 30) / DIGITS;
const ROWS_A_TASK: usize = 8192;

/// One chunk of a column of IDs. An integer stands for its decimal digits.
pub enum Ids {
    Bytes(BinaryViewArray),
    Integers(Int64Array),
}

impl Ids {
    pub(super) fn len(&self) -> usize {
        match self {
            Ids::Bytes(ids) => ids.len(),
            Ids::Integers(ids) => ids.len(),
        }
    }

    /// The bytes of one ID. Those of a null are empty.
    #[inline(always)]
    pub(super) fn bytes<'a>(&'a self, row: usize, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Ids::Bytes(ids) if ids.is_valid(row) => ids.value(row),
            Ids::Integers(ids) if ids.is_valid(row) => digits.format(ids.value(row)).as_bytes(),
            _ => &[],
        }
    }
}

/// Consecutive rows of one chunk, and the part of the output that is theirs.
struct Task<'a> {
    ids: &'a Ids,
    rows: Range<usize>,
    /// The position of the first of `rows` in the whole column.
    first: usize,
    views: &'a mut [u128],
    text: &'a mut [[u8; DIGITS]],
}

/// HMAC with its key already absorbed, so that a short ID costs two compressions, not four.
pub struct Tokenizer(Hmac);

impl Tokenizer {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    /// The token of each ID, in order. A null or empty ID gives null.
    pub fn tokens(&self, chunks: &[Ids], stop: &Stop) -> Result<StringViewArray> {
        let len = chunks.iter().map(Ids::len).sum();
        let (mut views, mut text) = (zeroed::<u128>(len)?, zeroed::<u8>(len * DIGITS)?);
        let mut left = (views.as_mut_slice(), text.as_chunks_mut().0);
        let spans = chunks
            .iter()
            .flat_map(|ids| pieces(0..ids.len(), ROWS_A_TASK).map(move |rows| (ids, rows)));
        let tasks = spans.map_while(move |(ids, rows)| {
            let first = len - left.0.len();
            let views = left.0.split_off_mut(..rows.len())?;
            let text = left.1.split_off_mut(..rows.len())?;
            Some(Task { ids, rows, first, views, text })
        });
        let work = |missing: &mut bool, task| {
            *missing |= self.fill(task);
            Ok(())
        };
        let missing = share_out(tasks, stop, || Ok(false), work)?.contains(&true);

        let nulls = missing.then(|| BooleanBuffer::collect_bool(len, |row| views[row] != 0));
        let text = Buffer::from_vec(text);
        let buffers: Vec<_> = pieces(0..text.len(), TOKENS_A_BUFFER * DIGITS)
            .map(|bytes| text.slice_with_length(bytes.start, bytes.len()))
            .collect();
        // SAFETY: each view is empty, or covers its row's digits, which are ASCII.
        Ok(unsafe {
            StringViewArray::new_unchecked(views.into(), buffers.into(), nulls.map(NullBuffer::new))
        })
    }

    #[inline(always)]
    pub(super) fn tag(&self, id: &[u8]) -> [u8; 32] {
        let (mut hmac, mut rest) = (self.0.clone(), block_api::Buffer::<Hmac>::default());
        rest.digest_blocks(id, |blocks| hmac.update_blocks(blocks));
        let mut tag = [0; 32];
        hmac.finalize_fixed_core(&mut rest, (&mut tag).into());
        tag
    }

    /// Returns whether any ID was null or empty. Its view stays zero.
    fn fill(&self, task: Task) -> bool {
        let (mut digits, mut missing) = (itoa::Buffer::new(), false);
        for (at, row) in task.rows.enumerate() {
            let id = task.ids.bytes(row, &mut digits);
            if id.is_empty() {
                missing = true;
                continue;
            }
            let tag = self.tag(id);
            base16ct::lower::encode(&tag[..DIGITS / 2], &mut task.text[at])
                .expect("a byte has two digits");
            task.views[at] = view(&task.text[at], task.first + at);
        }
        missing
    }
}

/// Arrow's view of the token in `row`: its length, first four bytes, buffer and offset.
fn view(token: &[u8; DIGITS], row: usize) -> u128 {
    let prefix = u32::from_le_bytes([token[0], token[1], token[2], token[3]]);
    let (buffer, offset) = (row / TOKENS_A_BUFFER, row % TOKENS_A_BUFFER * DIGITS);
    DIGITS as u128 | u128::from(prefix) << 32 | (buffer as u128) << 64 | (offset as u128) << 96
}
