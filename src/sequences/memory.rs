//! What a row knows of one column in the earlier rows of its run.

use super::{is_below, require_runs};
use crate::Result;
use crate::error::require;

/// The last code, the one before that, the first, the typical, the greatest and the least.
pub const MEMORIES: usize = 6;

/// The code `size` stands for none. The first `ordered` codes lie in order of value.
///
/// The typical code is the mean of those or, for categories, the leader of a majority vote (Boyer
/// and Moore 1991).
#[derive(Clone)]
pub(super) struct Memory {
    pub known: [u16; MEMORIES],
    size: u16,
    ordered: u16,
    sum: f32,
    count: f32,
}

impl Memory {
    #[inline]
    pub fn new(size: u16, ordered: u16) -> Self {
        Self { known: [size; MEMORIES], size, ordered, sum: 0.0, count: 0.0 }
    }

    #[inline(always)]
    pub fn push(&mut self, code: u16) {
        let [last, before_last, first, typical, greatest, least] = &mut self.known;
        (*before_last, *last) = (*last, code);
        *first = if *first == self.size { code } else { *first };
        if code < self.ordered {
            (self.sum, self.count) = (self.sum + f32::from(code), self.count + 1.0);
            *typical = ((self.sum / self.count + 0.5) as u16).min(self.ordered - 1);
            *greatest = if *greatest == self.size { code } else { code.max(*greatest) };
            *least = code.min(*least);
        } else if self.ordered == 0 && code < self.size {
            *typical = if self.count == 0.0 { code } else { *typical };
            self.count += if *typical == code { 1.0 } else { -1.0 };
        }
    }
}

/// For each row, that one of the [`MEMORIES`] of the `codes` before it in its run.
pub fn recall(
    codes: &[u16],
    runs: &[u32],
    (size, ordered): (u16, u16),
    memory: usize,
) -> Result<Vec<u16>> {
    require_runs(runs, codes.len())?;
    let sound = ordered <= size && memory < MEMORIES && is_below(codes, usize::from(size) + 1);
    require(sound, "The codes do not match their size.")?;
    let (mut recalled, mut rest) = (Vec::with_capacity(codes.len()), codes.iter());
    for &run in runs {
        let mut state = Memory::new(size, ordered);
        for &code in rest.by_ref().take(run as usize) {
            recalled.push(state.known[memory]);
            state.push(code);
        }
    }
    Ok(recalled)
}
