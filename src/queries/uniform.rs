//! Small uniform draws, at half a word each from bits that are made in bulk.

use crate::noise::Stream;

pub(super) struct UniformSampler {
    stream: Stream,
    halves: Vec<u32>,
}

impl UniformSampler {
    pub fn new(stream: Stream) -> Self {
        Self { stream, halves: Vec::new() }
    }

    /// Exactly uniform below `bound`, which must be positive (Lemire's method).
    #[inline(always)]
    pub fn below(&mut self, bound: u32) -> u32 {
        loop {
            let Some(half) = self.halves.pop() else {
                self.halves = self.stream.halves(1024);
                continue;
            };
            let product = u64::from(half) * u64::from(bound);
            if product as u32 >= bound || product as u32 >= bound.wrapping_neg() % bound {
                return (product >> 32) as u32;
            }
        }
    }
}
